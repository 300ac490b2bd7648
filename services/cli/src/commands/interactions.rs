//! `daybook pending` and `daybook approve`: lists and answers what agents ask.

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use daybook_api::{
    InteractionResponse, NoArg, RememberArg,
    action::{ListAllPending, ListPending, Respond},
};
use daybook_client::Client;
use daybook_domain::{Decision, InteractionId, SessionId};

use crate::{args::PageArgs, remote::Remote, terminal};

#[derive(Subcommand)]
pub enum Interactions {
    /// List the approvals and questions that wait for a person
    Pending {
        session: Option<SessionId>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Answer an approval or a question
    Approve(Approve),
}

#[derive(Args)]
pub struct Approve {
    session: SessionId,
    /// Needed only if several are open
    id: Option<InteractionId>,
    /// Refuse it
    #[arg(long, group = "how")]
    reject: bool,
    /// Pick one of the agent's own options
    #[arg(long, group = "how", value_name = "OPTION_ID")]
    option: Option<String>,
    /// Answer a question with this object
    #[arg(long, group = "how", value_name = "JSON")]
    answer: Option<String>,
    /// Answer the same from now on, by a rule for just this, or by --remember=RULE
    #[arg(long, value_name = "RULE", num_args = 0..=1, require_equals = true)]
    remember: Option<Option<String>>,
    /// Tell the agent why it is refused
    #[arg(long, requires = "how")]
    reason: Option<String>,
}

impl Interactions {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Pending { session, page } => pending(remote, session, page).await,
            Self::Approve(approve) => approve.run(remote).await,
        }
    }
}

impl Approve {
    async fn run(self, remote: &Remote) -> Result<()> {
        let client = &remote.client;
        let id = match self.id {
            Some(id) => id,
            None => only_open_interaction(client, &self.session).await?,
        };
        let mut response = if let Some(option) = self.option {
            InteractionResponse::choose(id, option)
        } else if let Some(answer) = self.answer {
            let answer = serde_json::from_str(&answer).context("--answer is not a JSON object")?;
            InteractionResponse::answer(id, answer)
        } else if self.reject {
            InteractionResponse::decide(id, Decision::Rejected)
        } else {
            InteractionResponse::decide(id, Decision::Approved)
        };
        response.remember = self
            .remember
            .map(|rule| rule.map_or(RememberArg::Whether(true), RememberArg::Rule));
        response.reason = self.reason;
        client.call_on::<Respond>(&self.session, &response).await?;
        remote.print(&response, || {
            terminal::note(&format!("Answered {}.", response.id));
        });
        Ok(())
    }
}

async fn pending(remote: &Remote, session: Option<SessionId>, page: PageArgs) -> Result<()> {
    let columns = &["sessionId", "id", "kind", "openedAt", "title", "remember?"];
    match session {
        Some(id) => remote.list_on::<ListPending>(&id, &NoArg {}, columns).await,
        None => remote.list::<ListAllPending>(&page.into(), columns).await,
    }
}

async fn only_open_interaction(client: &Client, session: &SessionId) -> Result<InteractionId> {
    let open = client.call_on::<ListPending>(session, &NoArg {}).await?;
    match &open[..] {
        [only] => Ok(only.id.clone()),
        [] => bail!("nothing in this session waits for an answer"),
        _ => bail!("several are open; name one from `daybook pending {session}`"),
    }
}
