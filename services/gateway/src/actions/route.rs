//! From a path to its action's handler.

use bytes::Bytes;
use daybook_api::{
    Code, Level, MAIN_AGENT,
    action::{self, Access, Info},
    parse_argument,
};
use daybook_domain::{Json, Refusal, SessionId, limit};
use futures::{FutureExt, future::BoxFuture};

use super::call::{Call, Handle};
use crate::failure::{Result, require};

type Handler = for<'a> fn(&'a Call, Bytes) -> BoxFuture<'a, Result<Json>>;

macro_rules! handlers {
    ($($action:ident)*) => {
        /// In the order of [`action::ALL`].
        const HANDLERS: &[Handler] =
            &[$(|call, argument| handle::<action::$action>(call, argument).boxed(),)*];
    };
}
daybook_api::with_actions!(handlers);

/// An action, and the session that its path names.
pub struct Route {
    pub info: &'static Info,
    handler: Handler,
    session: Option<SessionId>,
}

impl Route {
    /// `segments` are those after `/api/v2/`.
    pub fn find(segments: &[&str]) -> Result<Self> {
        let (level, session, name) = match *segments {
            [name] => (Level::Core, None, name),
            ["session", id, name] => (Level::Session, Some(id), name),
            ["session", id, "agent", MAIN_AGENT, name] => (Level::Agent, Some(id), name),
            ["session", _, "agent", _, _] => {
                return Err(Code::NoSession
                    .because("no such agent; a session's own is `main`")
                    .into());
            }
            _ => {
                return Err(Code::Invalid
                    .because("no such path; see /api/openapi.json")
                    .into());
            }
        };
        let place = find_action(level, limit::first_chars(name, 100))?;
        let session = match session {
            Some(id) => Some(id.parse().map_err(|_| Refusal::NoSession)?),
            None => None,
        };
        Ok(Self {
            info: &action::ALL[place],
            handler: HANDLERS[place],
            session,
        })
    }

    pub async fn perform(
        self,
        mut call: Call,
        idempotency_key: Option<&[u8]>,
        argument: Bytes,
    ) -> Result<Json> {
        if self.info.access != Access::Reads {
            let path = self
                .info
                .path(self.session.as_ref().map_or("", SessionId::as_str));
            call = call.with_idempotency_key(idempotency_key, &[path.as_bytes(), &argument]);
        }
        call.session = self.session;
        (self.handler)(&call, argument).await
    }
}

/// Its place in [`action::ALL`].
fn find_action(level: Level, name: &str) -> Result<usize> {
    require(name.contains(':'), || {
        Code::Invalid.because(format!("{name:?} is not of the form RESOURCE:ACTION"))
    })?;
    if let Some(place) = action::ALL
        .iter()
        .position(|info| info.name == name && info.level == level)
    {
        return Ok(place);
    }
    let hint = match action::ALL.iter().find(|info| info.name == name) {
        Some(elsewhere) => format!("; it is at {}", elsewhere.path("ID")),
        None => String::new(),
    };
    Err(Code::Invalid
        .because(format!("unknown action {name:?}{hint}"))
        .into())
}

async fn handle<A: Handle>(call: &Call, argument: Bytes) -> Result<Json> {
    let parsed = match parse_argument(&argument) {
        Ok(parsed) => parsed,
        Err(invalid) => return call.refuse_unreadable::<A, _>(invalid).await,
    };
    // It can be large, and the action may wait for long.
    drop(argument);
    Ok(Json::of(&call.perform::<A>(parsed).await?))
}
