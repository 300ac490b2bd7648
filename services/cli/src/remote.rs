//! Finds the server that a command is for, calls it, and prints what it answers.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use daybook_api::{Action, Paging};
use daybook_client::Client;
use daybook_domain::{SessionId, to_json};
use serde::Serialize;
use serde_json::Value;

use crate::{
    context::{Contexts, DEV, Server},
    dev::Runtime,
    terminal,
};

/// For a single request. Long enough for a restart, and short enough for a person at a wrong URL.
const TIMEOUT: Duration = Duration::from_secs(5);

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

#[derive(Args)]
pub struct PageArgs {
    /// How many to list
    #[arg(long)]
    pub limit: Option<usize>,
    /// Go on from an earlier list
    #[arg(long)]
    pub cursor: Option<String>,
}

impl Connection {
    pub fn open(&self) -> Result<Remote> {
        let Server { url, token } = self.server()?;
        let mut client = Client::new(&url, &token)?.retry_timeout(TIMEOUT);
        if let Some(person) = &self.on_behalf_of {
            client = client.on_behalf_of(person);
        }
        Ok(Remote {
            client,
            json: self.json,
        })
    }

    pub fn server(&self) -> Result<Server> {
        let variable = |name| {
            if self.context.is_none() {
                crate::services::setting(name)
            } else {
                Ok(None)
            }
        };
        // A saved token never goes to a URL from elsewhere.
        if let Some(url) = variable("DAYBOOK_URL")? {
            return Ok(Server {
                url,
                token: variable("DAYBOOK_TOKEN")?
                    .context("DAYBOOK_URL is set, so set DAYBOOK_TOKEN too")?,
            });
        }
        let contexts = Contexts::load()?;
        let server = match contexts.find(
            self.context
                .as_deref()
                .or(contexts.current.as_deref())
                .unwrap_or(DEV),
        )? {
            Some(server) => server.clone(),
            None => {
                let runtime = Runtime::of_default_stack().context(
                    "no server is known; start one with `daybook dev`, or set DAYBOOK_URL and DAYBOOK_TOKEN",
                )?;
                Server {
                    url: runtime.url,
                    token: runtime.token,
                }
            }
        };
        Ok(Server {
            token: variable("DAYBOOK_TOKEN")?.unwrap_or(server.token),
            ..server
        })
    }
}

impl Remote {
    /// Calls a core action and prints its data: as a table with these columns, or with none field by field.
    pub async fn show<A: Action>(&self, arg: &A::Arg, columns: &[&str]) -> Result<()> {
        self.print(
            &self.client.call_raw(&A::INFO, "", to_json(arg)).await?,
            columns,
        );
        Ok(())
    }

    pub async fn show_on<A: Action>(
        &self,
        session: &SessionId,
        arg: &A::Arg,
        columns: &[&str],
    ) -> Result<()> {
        self.print(
            &self
                .client
                .call_raw(&A::INFO, session.as_str(), to_json(arg))
                .await?,
            columns,
        );
        Ok(())
    }

    pub fn print(&self, data: &impl Serialize, columns: &[&str]) {
        self.print_as(data, || {
            let data = serde_json::to_value(data).unwrap_or_default();
            let Some(rows) = data
                .as_array()
                .or(data["items"].as_array())
                .filter(|_| !columns.is_empty())
            else {
                return terminal::out(&terminal::fields(&data));
            };
            if rows.is_empty() {
                terminal::note("There are none.");
            } else {
                terminal::out(&terminal::table(rows, columns));
            }
            if let Value::String(cursor) = &data["cursor"] {
                terminal::note(&format!("There are more: add --cursor {cursor}"));
            }
        });
    }

    /// `for_people` prints it unless JSON was asked for.
    pub fn print_as(&self, data: &impl Serialize, for_people: impl FnOnce()) {
        if self.json {
            terminal::out(&(to_json(data) + "\n"));
        } else {
            for_people();
        }
    }
}

impl From<PageArgs> for Paging {
    fn from(PageArgs { limit, cursor }: PageArgs) -> Self {
        Self { cursor, limit }
    }
}

/// Reads an option that is spelled as on the wire, such as `allow-all`.
pub fn wire_name<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// Reads an option such as `90s` or `30days`, in milliseconds.
pub fn millis(text: &str) -> Result<u64, humantime_serde::re::humantime::DurationError> {
    Ok(humantime_serde::re::humantime::parse_duration(text)?
        .as_millis()
        .try_into()
        .unwrap_or(u64::MAX))
}
