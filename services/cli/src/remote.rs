//! Finds the server that a command is for, calls it, and prints what it answers.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use daybook_acp::parse_or_null;
use daybook_api::{Action, NoArg, action::CreateConsoleLink};
use daybook_client::Client;
use daybook_domain::{Json, SessionId, to_json};
use serde::Serialize;

use crate::{
    contexts::{Contexts, Server},
    environment,
    runtime_file::RuntimeFile,
    table, terminal,
};

/// For a single request. Long enough for a restart, and short enough for a person at a wrong URL.
const RETRY_TIMEOUT: Duration = Duration::from_secs(5);
/// Work goes on while the gateway is unavailable, so whoever follows it keeps trying for long.
const FOLLOWING_RETRY_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Connection {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The saved server to use, in place of DAYBOOK_URL and DAYBOOK_TOKEN or the current one
    #[arg(long, global = true, env = "DAYBOOK_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// Record this person as the actor (needs the scope `delegate`)
    #[arg(long, global = true, value_name = "PERSON")]
    on_behalf_of: Option<String>,
}

#[derive(Clone)]
pub struct Remote {
    pub client: Client,
    pub json: bool,
}

impl Connection {
    pub fn open(&self) -> Result<Remote> {
        let server = self.server()?;
        let mut remote = Remote::to(&server.url, &server.token, self.json)?;
        if let Some(person) = &self.on_behalf_of {
            remote.client = remote.client.on_behalf_of(person);
        }
        Ok(remote)
    }

    pub fn context_name<'a>(&'a self, contexts: &'a Contexts) -> &'a str {
        self.context.as_deref().unwrap_or(contexts.current_name())
    }

    /// The first that is set of `--context`, `DAYBOOK_URL`, the current context and the dev stack.
    pub fn server(&self) -> Result<Server> {
        if let Some(name) = &self.context {
            return server_named(name, &Contexts::load()?);
        }
        if let Some(url) = environment::optional(environment::URL)? {
            // A saved token never goes to a URL from elsewhere.
            let token = environment::optional(environment::TOKEN)?
                .context("DAYBOOK_URL is set, so set DAYBOOK_TOKEN too")?;
            return Ok(Server { url, token });
        }
        let contexts = Contexts::load()?;
        let mut server = server_named(contexts.current_name(), &contexts)?;
        if let Some(token) = environment::optional(environment::TOKEN)? {
            server.token = token;
        }
        Ok(server)
    }
}

impl Remote {
    pub fn to(url: &str, token: &str, json: bool) -> Result<Self> {
        let client = Client::new(url, token)?.retry_timeout(RETRY_TIMEOUT);
        Ok(Self { client, json })
    }

    /// For following a turn or a task through a restart of the gateway.
    pub fn following_client(&self) -> Client {
        self.client.clone().retry_timeout(FOLLOWING_RETRY_TIMEOUT)
    }

    /// A link that signs in to the console once.
    pub async fn console_link(&self) -> Result<String> {
        let path = self.client.call::<CreateConsoleLink>(&NoArg {}).await?;
        Ok(format!("{}{path}", self.client.url()))
    }

    /// Calls a core action, and prints its data field by field.
    pub async fn show<A: Action>(&self, arg: &A::Arg) -> Result<()> {
        self.print_fields(&self.call::<A>("", arg).await?);
        Ok(())
    }

    /// As [`Self::show`], for an action on a session.
    pub async fn show_on<A: Action>(&self, session: &SessionId, arg: &A::Arg) -> Result<()> {
        self.print_fields(&self.call::<A>(session.as_str(), arg).await?);
        Ok(())
    }

    /// Calls a core action, and prints the list that it gives as a table.
    pub async fn list<A: Action>(&self, arg: &A::Arg, columns: &[&str]) -> Result<()> {
        self.print_list(&self.call::<A>("", arg).await?, columns);
        Ok(())
    }

    /// As [`Self::list`], for an action on a session.
    pub async fn list_on<A: Action>(
        &self,
        session: &SessionId,
        arg: &A::Arg,
        columns: &[&str],
    ) -> Result<()> {
        self.print_list(&self.call::<A>(session.as_str(), arg).await?, columns);
        Ok(())
    }

    /// Prints the data as JSON if that was asked for, and otherwise calls `for_people`.
    pub fn print(&self, data: &impl Serialize, for_people: impl FnOnce()) {
        if self.json {
            terminal::line(to_json(data));
        } else {
            for_people();
        }
    }

    /// The data stays unread, so that `--json` shows the fields of a newer server too.
    async fn call<A: Action>(&self, session: &str, arg: &A::Arg) -> Result<Json> {
        Ok(self
            .client
            .call_raw(&A::INFO, session, to_json(arg))
            .await?)
    }

    fn print_fields(&self, data: &Json) {
        self.print(data, || terminal::out(&table::fields(data)));
    }

    /// The data is an array, or a page with `items`.
    fn print_list(&self, data: &Json, columns: &[&str]) {
        self.print(data, || {
            let data = parse_or_null(data.text());
            match data.as_array().or(data["items"].as_array()) {
                Some(items) if items.is_empty() => terminal::note("There are none."),
                Some(items) => terminal::out(&table::rows(items, columns)),
                None => terminal::out(&table::fields(&data)),
            }
            note_next_page(data["cursor"].as_str());
        });
    }
}

pub fn note_next_page(cursor: Option<&str>) {
    if let Some(cursor) = cursor {
        terminal::note(&format!("There are more: add --cursor {cursor}"));
    }
}

fn server_named(name: &str, contexts: &Contexts) -> Result<Server> {
    if let Some(server) = contexts.find(name)? {
        return Ok(server.clone());
    }
    let runtime = RuntimeFile::find().context(
        "no server is known; start one with `daybook dev`, run `daybook login URL`, \
         or set DAYBOOK_URL and DAYBOOK_TOKEN",
    )?;
    Ok(Server {
        url: runtime.url,
        token: runtime.token,
    })
}
