//! Ids and counters. An id is checked when it is made, so it is safe in a subject, a path, a URL
//! and a column.

use std::{borrow::Cow, fmt, str::FromStr, sync::Arc, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::limit;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a valid id: use up to 128 letters, digits, `_` and `-`, starting with a letter \
     or a digit"
)]
pub struct InvalidId(String);

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// For ids that Daybook spells or mints itself.
            ///
            /// # Panics
            /// If `id` is not valid.
            pub fn known(id: impl AsRef<str>) -> Self {
                id.as_ref().parse().expect("an id made by Daybook is valid")
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(id: &str) -> Result<Self, InvalidId> {
                checked(id).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(id: String) -> Result<Self, InvalidId> {
                id.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                "Id".into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$"})
            }
        }
    )*};
}

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        pub struct $name(pub u64);

        impl $name {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    TenantId,
    SessionId,
    WorkspaceId,
    PoolId,
    AdapterId,
    /// Minted by the runner that claims it, or a pane's name.
    RunId,
    /// One start of one runner process.
    RunnerId,
    InteractionId,
    /// The SHA-256 of a payload, or the name that a runner gave a checkpoint's archive.
    BlobId,
    /// A fork's copy of the conversation before it, named after the command that made it.
    InheritanceId,
    SecretName,
    TokenId,
    /// A person's id, or a token's.
    PrincipalId,
    PluginId,
    TaskId,
    RoleName,
    WebhookName,
    ScheduleName,
}

counters! {
    /// An event's place in its log, from 1.
    Seq,
    /// From 0 in each session.
    TurnId,
    JobId,
    /// A report's place among those of its run, from 1.
    ReportNo,
    /// A run's own number for something that its agent asked.
    RequestNo,
}

/// A session's full name, since ids are unique only within a tenant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionRef {
    pub tenant: TenantId,
    pub id: SessionId,
}

impl SessionRef {
    pub fn new(tenant: &TenantId, id: &SessionId) -> Self {
        Self {
            tenant: tenant.clone(),
            id: id.clone(),
        }
    }

    pub fn log(&self) -> LogName {
        LogName::Session(self.clone())
    }
}

impl fmt::Display for SessionRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.tenant, self.id)
    }
}

/// What a log is the history of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LogName {
    Session(SessionRef),
    Task(TenantId, TaskId),
    Pane(TenantId, RunId),
}

impl LogName {
    pub fn tenant(&self) -> &TenantId {
        match self {
            Self::Session(session) => &session.tenant,
            Self::Task(tenant, _) | Self::Pane(tenant, _) => tenant,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Session(_) => "session",
            Self::Task(..) => "task",
            Self::Pane(..) => "pane",
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Session(session) => session.id.as_str(),
            Self::Task(_, id) => id.as_str(),
            Self::Pane(_, id) => id.as_str(),
        }
    }

    pub fn from_parts(tenant: &str, kind: &str, id: &str) -> Option<Self> {
        let tenant = tenant.parse().ok()?;
        match kind {
            "session" => Some(Self::Session(SessionRef {
                tenant,
                id: id.parse().ok()?,
            })),
            "task" => Some(Self::Task(tenant, id.parse().ok()?)),
            "pane" => Some(Self::Pane(tenant, id.parse().ok()?)),
            _ => None,
        }
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.tenant(), self.kind(), self.id())
    }
}

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[schemars(inline)]
pub struct Millis(pub i64);

impl Millis {
    const DAY: i64 = 86_400_000;

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    #[must_use]
    pub fn plus(self, span: Duration) -> Self {
        Self(
            self.0
                .saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }

    /// Midnight UTC before this moment.
    #[must_use]
    pub fn start_of_day(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(Self::DAY)))
    }
}

fn checked(id: &str) -> Result<Arc<str>, InvalidId> {
    let valid = id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
    if valid {
        Ok(id.into())
    } else {
        Err(InvalidId(limit::first_chars(id, 140).into()))
    }
}
