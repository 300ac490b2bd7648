//! `daybook login`, `logout` and `whoami`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use daybook_api::LoginPoll;
use daybook_client::Client;
use daybook_domain::Label;
use serde_json::json;
use url::{Position, Url};

use crate::{
    contexts::{Contexts, DEV, Server},
    environment,
    remote::{Connection, Remote},
    table, terminal,
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Login {
    /// Such as https://daybook.example.com
    url: String,
    /// The name of the context to save [default: the URL's host]
    #[arg(long)]
    name: Option<String>,
    /// Only print the link, to open on another device
    #[arg(long)]
    no_browser: bool,
}

impl Login {
    pub async fn run(self, as_json: bool) -> Result<()> {
        let url = if self.url.contains("://") {
            self.url
        } else {
            format!("https://{}", self.url)
        };
        let stranger = Remote::to(&url, "", as_json)?.client;
        let url = stranger.url();
        let host = Url::parse(url)?[Position::BeforeHost..Position::AfterPort].to_owned();
        let name = self.name.unwrap_or(host);
        ensure!(
            name != DEV,
            "`{DEV}` always means `daybook dev`; choose another name with --name"
        );
        // A file that cannot be read should fail before the person has done their part.
        Contexts::load()?;

        let token = get_token(stranger.clone(), !self.no_browser).await?;
        let remote = Remote::to(url, &token, as_json)?;
        let mut contexts = Contexts::load()?;
        let url = url.into();
        let replaced = contexts.servers.insert(name.clone(), Server { url, token });
        contexts.current = Some(name.clone());
        contexts.save()?;
        // No `logout` could end it later.
        if let Some(old) = replaced
            && old.url == remote.client.url()
        {
            Remote::to(&old.url, &old.token, as_json)?
                .client
                .logout()
                .await?;
        }

        terminal::note(&format!("Signed in, and saved as the context {name}."));
        if environment::optional(environment::URL)?.is_some() {
            terminal::notice("DAYBOOK_URL is set, and comes before it: unset that.");
        }
        whoami(&remote).await
    }
}

pub async fn logout(connection: &Connection) -> Result<()> {
    let mut contexts = Contexts::load()?;
    let name = connection.context_name(&contexts).to_owned();
    let server = contexts
        .find(&name)?
        .context("you are not signed in to a saved server")?;
    let client = Remote::to(&server.url, &server.token, connection.json)?.client;
    let has_ended = client.logout().await.with_context(|| {
        format!("the token still works; `daybook context remove {name}` would only forget it")
    })?;
    contexts.remove(&name);
    contexts.save()?;
    terminal::note(&if has_ended {
        format!("Signed out of {name}.")
    } else {
        format!("Forgot {name}. Its token is not a person's, and works until it is revoked.")
    });
    Ok(())
}

pub async fn whoami(remote: &Remote) -> Result<()> {
    let me = remote.client.me().await?;
    let person = me.person.as_ref();
    let shown = json!({
        "id": me.id,
        "name": person.map_or(&me.name, |person| &person.name),
        "email": person.and_then(|person| person.email.as_ref()),
        "tenant": me.tenant.id,
        "scopes": me.scopes,
        "url": remote.client.url(),
    });
    remote.print(&shown, || terminal::out(&table::fields(&shown)));
    Ok(())
}

/// The gateway ends the wait when the code expires.
async fn get_token(client: Client, opens_browser: bool) -> Result<String> {
    let started = client.start_login().await?;
    // Anything else could lead the link to another host.
    ensure!(
        started.path.starts_with('/'),
        "the server's answer is not understood"
    );
    let link = format!("{}{}", client.url(), started.path);
    terminal::notice(&format!("Your code is {}", started.code));
    terminal::notice(&format!(
        "Confirm it in a browser, here or on another device: {link}"
    ));
    if opens_browser {
        open::that_detached(&link).ok();
    }
    let poll = LoginPoll {
        secret: started.secret,
        machine: Label::lossy(&whoami::hostname().unwrap_or_default()),
    };
    let client = client.retry_timeout(Duration::from_mins(1));
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Some(token) = client.poll_login(&poll).await? {
            return Ok(token);
        }
    }
}
