//! Gathers what a session has yet to hear of its pull request.

use std::collections::{HashMap, HashSet};

use daybook_domain::{CheckFailure, CheckState, Comment, Feedback, PullRequestProgress, limit};
use daybook_forge::{Error, Forge, Status};

/// The other failed checks are only named.
const LOGS_PER_ROUND: usize = 5;
/// How many polls in a row may find more, before what has come is taken as it is.
const MOST_POLLS: u32 = 10;

#[derive(Default)]
pub struct Listener {
    /// Why the last poll left a comment unheard whose author may be a writer.
    pub doubt: Option<String>,
    /// The ids of comments by people who could not write to the repository.
    passed_over: HashSet<String>,
    /// The ids and the names that the last poll found.
    found: Vec<String>,
    polls: u32,
    /// What it last gave, and for what. A session at its cap refuses that again and again.
    given: Option<(Vec<String>, Feedback)>,
}

impl Listener {
    pub fn has_heard_something(&self) -> bool {
        !self.found.is_empty()
    }

    /// It gives feedback once a second poll finds no more, so that what comes together is one
    /// prompt.
    pub async fn listen(
        &mut self,
        forge: &mut Forge,
        progress: &PullRequestProgress,
        number: u64,
        status: &Status,
    ) -> Result<Option<Feedback>, Error> {
        let comments = self.new_comments(forge, progress, number).await?;
        let mut failed: Vec<_> = status.checks.iter().collect();
        failed.retain(|run| {
            run.check.state == CheckState::Failed
                && progress.is_new_failure(&status.head, &run.check.name)
        });
        let ids = comments.iter().map(|comment| comment.id.clone());
        let names = failed.iter().map(|run| run.check.name.clone());
        let found: Vec<_> = ids.chain(names).collect();
        self.polls = if found.is_empty() { 0 } else { self.polls + 1 };
        let is_settled = found == self.found || self.polls > MOST_POLLS;
        self.found = found;
        if self.found.is_empty() || !is_settled {
            return Ok(None);
        }

        if let Some((found, given)) = &self.given
            && *found == self.found
            && given.commit == status.head
        {
            return Ok(Some(given.clone()));
        }
        let mut failures = Vec::new();
        for (place, run) in failed.into_iter().enumerate() {
            let mut log = String::new();
            if place < LOGS_PER_ROUND {
                log = forge.log_tail(run, limit::CHECK_LOG_BYTES).await?;
            }
            let name = run.check.name.clone();
            failures.push(CheckFailure { name, log });
        }
        let mut feedback = Feedback {
            number,
            commit: status.head.clone(),
            comments,
            failures,
        };
        feedback.cut_to_fit();
        self.polls = 0;
        self.given = Some((self.found.clone(), feedback.clone()));
        Ok(Some(feedback))
    }

    async fn new_comments(
        &mut self,
        forge: &mut Forge,
        progress: &PullRequestProgress,
        number: u64,
    ) -> Result<Vec<Comment>, Error> {
        let mut writers = HashMap::new();
        let mut heard = Vec::new();
        self.doubt = None;
        for comment in forge.comments(number).await? {
            if !progress.is_new_comment(&comment) || self.passed_over.contains(&comment.id) {
                continue;
            }
            if !writers.contains_key(&comment.author) {
                let is_writer = match forge.is_writer(&comment.author).await {
                    Ok(is_writer) => Some(is_writer),
                    Err(Error::Refused(why)) => {
                        self.doubt.get_or_insert(why);
                        None
                    }
                    Err(error) => return Err(error),
                };
                writers.insert(comment.author.clone(), is_writer);
            }
            match writers[&comment.author] {
                Some(true) => heard.push(comment),
                Some(false) => drop(self.passed_over.insert(comment.id)),
                None => {}
            }
        }
        Ok(heard)
    }
}
