//! `daybook acp`: an ACP agent on stdio whose sessions are Daybook's, so that an editor can drive and watch them.

mod link;
mod session;
mod updates;

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use daybook_acp::{
    lines::{Line, Lines},
    message::{METHOD_NOT_FOUND, Message},
};
use daybook_api::{
    NoArg, SessionFilter, SessionView,
    action::{ListSessions, ReadSession},
};
use daybook_domain::{Seq, SessionId, limit};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::{link::Link, session::Input};
use crate::{args::absolute, remote::Remote, session_options::SessionOptions};

struct Editor {
    remote: Remote,
    options: SessionOptions,
    link: Arc<Link>,
    shows_forms: bool,
    sessions: HashMap<SessionId, mpsc::Sender<Input>>,
}

/// Returns at the end of input. Sessions go on without it.
pub async fn serve(remote: &Remote, options: SessionOptions) -> Result<()> {
    let mut editor = Editor {
        remote: remote.clone(),
        options,
        link: Arc::default(),
        shows_forms: false,
        sessions: HashMap::new(),
    };
    let mut lines = Lines::new(tokio::io::stdin());
    loop {
        let line = match lines.next().await {
            Line::Whole(line) => String::from_utf8_lossy(&line).into_owned(),
            Line::Oversized(_) => continue,
            Line::Endless | Line::End => return Ok(()),
        };
        let Some(Message {
            id,
            method,
            params,
            result,
            ..
        }) = Message::find(&line)
        else {
            continue;
        };
        let [params, result] = [params, result].map(|raw| {
            raw.and_then(|raw| serde_json::from_str(raw.get()).ok())
                .unwrap_or_default()
        });
        let id = id.map(|id| id.get().to_owned());
        match method {
            None => editor.link.answered(&id.unwrap_or_default(), result),
            Some(method) => {
                if let Err(error) = editor.handle(&method, id.as_deref(), params).await {
                    link::reply(id.as_deref(), Err(error));
                }
            }
        }
    }
}

impl Editor {
    /// What takes long is answered later, by its session's own task.
    async fn handle(&mut self, method: &str, id: Option<&str>, params: Value) -> Result<()> {
        let session = || {
            params["sessionId"]
                .as_str()
                .and_then(|id| id.parse::<SessionId>().ok())
                .context("no such session")
        };
        let result = match method {
            "initialize" => {
                self.shows_forms = params["clientCapabilities"]["elicitation"]["form"].is_object();
                json!({
                    "protocolVersion": 1,
                    "agentInfo": {"name": "daybook", "version": env!("CARGO_PKG_VERSION")},
                    "authMethods": [],
                    "agentCapabilities": {
                        "loadSession": true,
                        "promptCapabilities": {"image": true, "embeddedContext": true},
                        "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
                    },
                })
            }
            "session/new" => {
                let created = self
                    .options
                    .clone()
                    .with_default_directory(params["cwd"].as_str().map(Into::into))
                    .create(&self.remote.client, None)
                    .await?
                    .session;
                self.follow(&created, created.head, None);
                json!({"sessionId": created.id})
            }
            "session/load" | "session/resume" => {
                let known = self
                    .remote
                    .client
                    .call_on::<ReadSession>(&session()?, &NoArg {})
                    .await?;
                self.follow(
                    &known,
                    if method == "session/load" {
                        Seq(0)
                    } else {
                        known.head
                    },
                    id,
                );
                return Ok(());
            }
            "session/list" => self.list(&params).await?,
            "session/prompt" => {
                let input = serde_json::from_value(params["prompt"].clone())
                    .context("prompt must be content blocks")?;
                return self.tell(&session()?, Input::Prompt(id.map(String::from), input));
            }
            "session/cancel" => return self.tell(&session()?, Input::Cancel),
            "session/close" => {
                self.sessions.remove(&session()?);
                json!({})
            }
            _ => {
                link::refuse(id, METHOD_NOT_FOUND, "Method not found");
                return Ok(());
            }
        };
        link::reply(id, Ok(result));
        Ok(())
    }

    /// `opening` is the request to answer once the events up to now are shown.
    fn follow(&mut self, known: &SessionView, after: Seq, opening: Option<&str>) {
        let (inputs, received) = mpsc::channel(limit::QUEUED_TURNS);
        let client = self.remote.following_client();
        let session = session::Session::new(
            client,
            known.id.clone(),
            self.link.clone(),
            self.shows_forms,
        );
        tokio::spawn(session.serve(after, known.head, opening.map(String::from), received));
        self.sessions.insert(known.id.clone(), inputs);
    }

    fn tell(&self, session: &SessionId, input: Input) -> Result<()> {
        let open = self
            .sessions
            .get(session)
            .context("load the session first")?;
        open.try_send(input)
            .ok()
            .context("the session is busy, or its stream has ended; load it again")
    }

    /// An editor asks for the sessions of its project. Those that are in no directory, such as a clone's, fit any.
    async fn list(&self, params: &Value) -> Result<Value> {
        let filter = SessionFilter {
            cursor: params["cursor"].as_str().map(String::from),
            ..SessionFilter::default()
        };
        let (page, wanted) = (
            self.remote.client.call::<ListSessions>(&filter).await?,
            params["cwd"].as_str(),
        );
        let real = wanted.map(absolute).transpose()?;
        let fits = |session: &&SessionView| {
            session.metadata["cwd"].as_str().is_none_or(|own| {
                wanted.is_none() || [wanted, real.as_deref()].contains(&Some(own))
            })
        };
        let describe = |session: &SessionView| {
            let updated = chrono::DateTime::from_timestamp_millis(session.updated_at.0)
                .map(|time| time.to_rfc3339());
            let cwd = wanted.or(session.metadata["cwd"].as_str()).unwrap_or("/");
            json!({"sessionId": session.id, "cwd": cwd, "title": session.title, "updatedAt": updated})
        };
        Ok(
            json!({"sessions": page.items.iter().filter(fits).map(describe).collect::<Vec<_>>(), "nextCursor": page.cursor}),
        )
    }
}
