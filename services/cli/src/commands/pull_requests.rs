//! `daybook pr`: opens a session's pull request, and shows how it stands.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use daybook_api::{
    NoArg,
    action::{OpenPullRequest, ReadSession},
};
use daybook_domain::{PullRequest, PullRequestOptions, SessionId, name_of};

use crate::{
    remote::Remote,
    table,
    terminal::{self, one_line},
};

#[derive(Subcommand)]
pub enum PullRequests {
    /// Push a session's changes and open a pull request, or update the one that it has
    Open {
        session: SessionId,
        /// [default: the session's]
        #[arg(long, short)]
        title: Option<String>,
        /// A link to the session is added
        #[arg(long, short)]
        body: Option<String>,
        /// [default: daybook/SESSION]
        #[arg(long)]
        branch: Option<String>,
        #[command(flatten)]
        handling: Handling,
    },
    /// Show its state and its checks
    Show { session: SessionId },
}

/// What a role takes too.
#[derive(Args)]
#[group(id = "handling", multiple = true)]
pub struct Handling {
    /// The branch to merge into [default: the one that the session began from]
    #[arg(long)]
    base: Option<String>,
    /// Mark the pull request as a draft
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    draft: Option<bool>,
    /// Give review comments and failed checks to the agent, and archive the session at a merge
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    follow: Option<bool>,
    /// How many prompts those may become [default: 10]
    #[arg(long, value_name = "N")]
    max_rounds: Option<u32>,
}

impl From<Handling> for PullRequestOptions {
    fn from(handling: Handling) -> Self {
        Self {
            base: handling.base,
            draft: handling.draft,
            follow: handling.follow,
            max_rounds: handling.max_rounds,
            ..Self::default()
        }
    }
}

impl PullRequests {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Open {
                session,
                title,
                body,
                branch,
                handling,
            } => {
                let options = PullRequestOptions {
                    title,
                    body,
                    branch,
                    ..handling.into()
                };
                let client = remote.following_client();
                let opened = client
                    .call_on::<OpenPullRequest>(&session, &options)
                    .await?;
                remote.print(&opened, || terminal::line(one_line(&opened.url)));
            }
            Self::Show { session } => {
                let read = remote.client.call_on::<ReadSession>(&session, &NoArg {});
                let opened = read.await?.pull_request.with_context(|| {
                    format!("the session has no pull request; run `daybook pr open {session}`")
                })?;
                remote.print(&opened, || show(&opened));
            }
        }
        Ok(())
    }
}

fn show(opened: &PullRequest) {
    terminal::line(one_line(&opened.url));
    let mut state = format!("{}, from {}", name_of(&opened.state), opened.branch);
    if opened.follow {
        let (rounds, most) = (opened.rounds, opened.max_rounds);
        state += &format!("; followed, with {rounds} of {most} rounds used");
    }
    terminal::line(one_line(&state));
    if !opened.checks.is_empty() {
        terminal::out(&table::rows(&opened.checks, &["name", "state", "url?"]));
    }
    if let Some(problem) = &opened.problem {
        terminal::notice(&one_line(problem));
    }
}
