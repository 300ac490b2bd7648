//! Forking and rewinding.

use daybook_domain::{AdapterId, Json, SessionAccess, SessionId, TurnId};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::CreatedSession;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFork {
    /// The default is the last turn of the conversation that has ended.
    pub turn_id: Option<TurnId>,
    pub id: Option<SessionId>,
    pub title: Option<String>,
    /// Another one gets the files and a transcript, and its own default model and mode.
    pub adapter: Option<AdapterId>,
    /// As for a new session. A private session's forks are private.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<SessionAccess>,
    /// A first prompt: text, or ACP content blocks.
    pub prompt: Option<Json>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ForkedSession {
    #[serde(flatten)]
    pub created: CreatedSession,
    /// False in a directory workspace, where the fork shares the files as they are now.
    pub files: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RewindTo {
    pub turn_id: TurnId,
    /// How long to wait for the session to be idle. The default is 30 s, and the most ten minutes.
    #[serde(rename = "waitMs")]
    pub wait_ms: Option<u64>,
}

/// By hand, as for [`CreatedSession`].
impl<'de> Deserialize<'de> for ForkedSession {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rest {
            files: bool,
        }
        let json = Json::deserialize(deserializer)?;
        let rest: Rest = serde_json::from_str(json.text()).map_err(de::Error::custom)?;
        Ok(Self {
            created: serde_json::from_str(json.text()).map_err(de::Error::custom)?,
            files: rest.files,
        })
    }
}
