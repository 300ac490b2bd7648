//! What Daybook writes on a forge, and what it tells an agent of what others wrote there. Their
//! words go in blocks of code, where they mention nobody and close nothing.

use super::{Feedback, PullRequest, PullRequestProgress, PullRequestRequested, ReviewRound};
use crate::{Comment, Outcome, SessionId, limit};

/// It ends each of Daybook's comments. The account does not tell them apart, since a person may
/// lend their own token.
const MARK: &str = "<!-- daybook:";

impl PullRequestRequested {
    pub fn description(&self, link: &str) -> String {
        let asked_by = inline_code(&self.asked_by);
        let footer = format!("Made in [a Daybook session]({link}), at the request of {asked_by}.");
        match &self.options.body {
            Some(body) => format!("{}\n\n---\n\n{footer}", body.trim_end()),
            None => footer,
        }
    }

    /// The body for a task whose role gives none.
    pub(crate) fn body_of_task(closing_text: &str) -> Option<String> {
        let text = limit::first_chars(closing_text.trim(), limit::REPLY_CHARS);
        (!text.is_empty()).then(|| fenced(text))
    }
}

impl Feedback {
    pub(crate) fn prompt(&self, opened: &PullRequest, progress: &PullRequestProgress) -> String {
        let PullRequest { url, branch, .. } = opened;
        let mut parts = vec![format!(
            "The pull request {url} has feedback. Make the changes that it calls for. They are \
             pushed for you when your turn ends, and your last message is posted as the reply. Do \
             not amend or rebase a commit that has been pushed."
        )];
        if progress.may_have_diverged || progress.commit.as_ref() != Some(&self.commit) {
            parts.push(format!(
                "Its branch may have commits that you lack. First commit your work, and run \
                 `git pull --no-rebase origin {branch}`."
            ));
        }
        for comment in &self.comments {
            let place = match (&comment.path, comment.line) {
                (Some(path), Some(line)) => {
                    format!(" on {}", inline_code(&format!("{path}:{line}")))
                }
                (Some(path), None) => format!(" on {}", inline_code(path)),
                (None, _) => String::new(),
            };
            let author = inline_code(&comment.author);
            parts.push(format!("{author} wrote{place}:\n{}", fenced(&comment.body)));
        }
        for failure in &self.failures {
            let mut part = format!("The check {} failed.", inline_code(&failure.name));
            if !failure.log.trim().is_empty() {
                part += &format!(" The end of its log:\n{}", fenced(&failure.log));
            }
            parts.push(part);
        }
        parts.join("\n\n")
    }
}

impl ReviewRound {
    pub fn reply(&self, opened: &PullRequest, session: &SessionId, link: &str) -> String {
        let result = match (self.outcome, &self.push.error, &self.pushed) {
            (Some(Outcome::Done), Some(error), _) => {
                format!("could not push its changes:\n{}", fenced(error))
            }
            (Some(Outcome::Done), None, Some(commit)) => format!("pushed {commit}."),
            (Some(Outcome::Done), None, None) => "changed nothing.".into(),
            (Some(Outcome::Cancelled), ..) => "was stopped, and pushed nothing.".into(),
            (Some(Outcome::Failed | Outcome::Interrupted) | None, ..) => {
                "could not finish its turn, and pushed nothing.".into()
            }
        };
        let mut parts = vec![format!("[The Daybook session]({link}) {result}")];
        if !self.closing_text.trim().is_empty() {
            parts.push(fenced(&self.closing_text));
        }
        if opened.rounds >= opened.max_rounds {
            parts.push(format!(
                "That was its last round of {}. To give it more, run `daybook pr open {session}`.",
                opened.max_rounds
            ));
        }
        parts.push(self.mark(session));
        parts.join("\n\n")
    }

    pub fn is_answered_by(&self, comment: &Comment, session: &SessionId) -> bool {
        comment.last_line() == self.mark(session)
    }

    /// Nobody can tell it in advance, and a restore from backup does not bring it round again.
    fn mark(&self, session: &SessionId) -> String {
        format!("{MARK}{session}:{} -->", self.since.0)
    }
}

impl Comment {
    pub(super) fn is_daybooks(&self) -> bool {
        self.last_line().starts_with(MARK)
    }

    fn last_line(&self) -> &str {
        self.body.trim_end().lines().last().unwrap_or_default()
    }
}

/// The fence is longer than any that the text could close it with.
fn fenced(text: &str) -> String {
    const LONGEST_RUN: usize = 16;
    let too_long = "`".repeat(LONGEST_RUN);
    let text = text.replace(&too_long, &"'".repeat(LONGEST_RUN));
    let runs = text.split(|character| character != '`');
    let longest = runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

pub(crate) fn inline_code(text: &str) -> String {
    let line = text.replace(char::is_control, " ").replace('`', "'");
    format!("`{}`", line.trim())
}
