//! What each action does, a file for each resource, and how a path finds its action.

mod account;
mod create;
mod goals;
mod history;
mod interactions;
mod jobs;
mod life;
mod panes;
mod plugins;
mod prompts;
mod sessions;
mod tasks;
mod workspaces;

use std::{str::FromStr, time::Duration};

use daybook_api::{
    Code, Level, MAIN_AGENT,
    action::{self, Access, Info},
    parse_argument,
};
use daybook_domain::{Json, Millis, Refusal, SessionId, limit, to_json};
use daybook_store::LogKey;
use futures::{FutureExt, future::BoxFuture};

pub use self::{panes::record_hook, sessions::of_lane};
use crate::{
    call::{Call, Handle},
    failure::{Result, require},
};

const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// A page of history ends early once it is this large.
const PAGE_BYTES: usize = 4 * 1024 * 1024;

type Handler = for<'a> fn(&'a Call, &'a [u8]) -> BoxFuture<'a, Result<Json>>;

macro_rules! handlers {
    ($($action:ident)*) => {
        /// In the order of [`action::ALL`].
        const HANDLERS: &[Handler] = &[$(|call, argument| handle::<action::$action>(call, argument).boxed(),)*];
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
        let name = limit::first_chars(name, 100);
        require(name.contains(':'), || {
            Code::Invalid.because(format!("{name:?} is not of the form RESOURCE:ACTION"))
        })?;
        let mut named = action::ALL
            .iter()
            .zip(HANDLERS)
            .filter(|(info, _)| info.name == name);
        let Some((info, handler)) = named.clone().find(|(info, _)| info.level == level) else {
            let hint = named
                .next()
                .map(|(info, _)| format!("; it is at {}", info.path("ID")))
                .unwrap_or_default();
            return Err(Code::Invalid
                .because(format!("unknown action {name:?}{hint}"))
                .into());
        };
        let session = session
            .map(|id| id.parse().map_err(|_| Refusal::NoSession))
            .transpose()?;
        Ok(Self {
            info,
            handler: *handler,
            session,
        })
    }

    pub async fn perform(
        self,
        call: Call,
        idempotency_key: Option<&[u8]>,
        argument: &[u8],
    ) -> Result<Json> {
        let key = idempotency_key.filter(|_| self.info.access == Access::Writes);
        let path = self
            .info
            .path(self.session.as_ref().map_or("", SessionId::as_str));
        let call = Call {
            session: self.session,
            ..call
        }
        .keyed(key, &[path.as_bytes(), argument]);
        (self.handler)(&call, argument).await
    }
}

async fn handle<A: Handle>(call: &Call, argument: &[u8]) -> Result<Json> {
    call.permit::<A>()?;
    Ok(Json::of(
        &call.perform::<A>(parse_argument(argument)?).await?,
    ))
}

fn page_size(limit: Option<usize>) -> Result<usize> {
    require(limit != Some(0), || {
        Code::Invalid.at("limit", "must be at least 1")
    })?;
    Ok(limit.unwrap_or(100).min(1_000))
}

fn read_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let read = cursor.map(|cursor| {
        cursor
            .parse()
            .map_err(|_| Code::Invalid.at("cursor", "is not one that this list gave"))
    });
    Ok(read.transpose()?)
}

/// A cursor of two numbers.
struct Pair<A, B>(A, B);

impl<A: FromStr, B: FromStr> FromStr for Pair<A, B> {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        text.split_once('.')
            .and_then(|(a, b)| Some(Self(a.parse().ok()?, b.parse().ok()?)))
            .ok_or(())
    }
}

/// A cursor in a list that is ordered by last update.
fn position(cursor: Option<&str>) -> Result<Option<(Millis, LogKey)>> {
    Ok(read_cursor(cursor)?.map(|Pair(time, log)| (Millis(time), LogKey(log))))
}

/// A cursor in a list that is ordered by id.
fn after_id(cursor: Option<String>) -> Result<String> {
    Ok(read_cursor::<SessionId>(cursor.as_deref())?
        .map(|id| id.to_string())
        .unwrap_or_default())
}

pub fn wait_for(wait_ms: Option<u64>) -> Duration {
    Duration::from_millis(wait_ms.unwrap_or(0)).min(LONGEST_WAIT)
}

/// For text that is kept in a session's state, or goes into a command line.
fn check_text(path: &str, text: &str) -> Result<()> {
    require(!text.trim().is_empty(), || {
        Code::Invalid.at(path, "must not be empty")
    })?;
    require(!text.contains('\0'), || {
        Code::Invalid.at(path, "must not contain NUL")
    })?;
    check_size(path, &text, limit::ARGUMENT_BYTES)
}

fn check_size(path: &str, value: &impl serde::Serialize, bytes: usize) -> Result<()> {
    require(to_json(value).len() <= bytes, || {
        Code::TooLarge.at(path, format!("is over {} KiB", bytes / 1024))
    })
}
