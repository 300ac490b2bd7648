//! Sessions and their history.

use std::collections::BTreeMap;

use daybook_domain::{
    AdapterId, Decision, Email, Fields, ForkedFrom, InteractionId, InteractionKind,
    InteractionOpened, Json, Label, Millis, Network, OnInterrupt, PermissionOption, Permissions,
    PrincipalId, PullRequest, RewoundRange, Right, Rule, Rules, RunnerId, SandboxKind, Seq,
    SessionAccess, SessionId, Share, Skipped, Status, TaskId, TurnId, Usage, Waiting, WorkspaceId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::RememberArg;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSession {
    pub id: Option<SessionId>,
    pub title: Option<String>,
    /// What the rest of the tenant may do. The default is `view` for a person, and `edit` for a
    /// token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<SessionAccess>,
    pub workspace_id: Option<WorkspaceId>,
    /// For a git workspace: the branch, tag or commit to start from.
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    /// Kept as it is. `cwd` creates or touches the workspace of that directory.
    pub metadata: Option<Fields>,
    pub adapter: Option<AdapterId>,
    pub sandbox: Option<SandboxKind>,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub instructions: Option<String>,
    pub permissions: Option<Permissions>,
    /// Beside the workspace's and the tenant's. An `allow` rule needs `approve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// An approval or question still open after this long is refused.
    pub approval_timeout_ms: Option<u64>,
    /// Within the tenant's. The default is the workspace's, or else the tenant's.
    pub network: Option<Network>,
    /// No call to a model starts once the session has spent this much.
    pub max_usd: Option<f64>,
    /// As ACP spells them.
    pub mcp_servers: Option<Vec<Fields>>,
    pub on_interrupt: Option<OnInterrupt>,
    /// A first prompt: text, or ACP content blocks.
    pub prompt: Option<Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    pub id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    pub adapter: AdapterId,
    pub owner: String,
    /// The person's id or the token's. A session of 0.1.0 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<PrincipalId>,
    pub access: SessionAccess,
    /// Those that it is shared with, by email.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub people: BTreeMap<Email, Share>,
    /// What its access lets the caller do. Each action needs its scope too.
    pub rights: Vec<Right>,
    /// The one that was chosen, as `mode` is. `session:options` has those in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    pub permissions: Permissions,
    /// Its own. The next two are as they were when it began.
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub role_rules: Rules,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub workspace_rules: Rules,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<f64>,
    /// The task that it is an attempt at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<ForkedFrom>,
    /// For a fork: the sequence of the last event that it has inherited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_head: Option<Seq>,
    /// The parts of its log that rewinds have taken out of the conversation, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewound_ranges: Vec<RewoundRange>,
    /// Its last turns, if they were not saved. What they did is lost if it moves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsaved_turns: Vec<TurnId>,
    /// Whether it runs in a person's terminal, and so takes no prompts or answers here.
    pub terminal: bool,
    pub metadata: Fields,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// Whether a run holds it.
    pub attached: bool,
    /// That run's runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<RunnerId>,
    pub archived: bool,
    pub destroyed: bool,
    /// The sequence of its last event.
    pub head: Seq,
    pub usage: Usage,
    pub created_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreatedSession {
    #[serde(flatten)]
    pub session: SessionView,
    pub is_resume: bool,
    /// The turn of `prompt`.
    #[serde(rename = "turn_id", skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Purged {
    /// The sessions that still have a copy of some of what was erased: its forks, and theirs.
    pub forks: Vec<SessionId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionFilter {
    pub workspace_id: Option<WorkspaceId>,
    pub status: Option<Status>,
    pub owner: Option<Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<AdapterId>,
    /// Words that must all be in its id, title, prompts, answers, commands or paths.
    /// `sessions:search` needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// Also lists destroyed sessions.
    pub include_archived: Option<bool>,
    /// Also lists other people's private sessions. It needs `admin`, and is audited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include_private: Option<bool>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

/// Of the sessions that the caller may see: the first 1,000 of each, in order.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FilterValues {
    pub owners: Vec<String>,
    pub adapters: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    pub session_id: SessionId,
    pub title: Option<String>,
    /// The turn that the snippet is from. Absent for a title, an id or a caller's own command.
    #[serde(rename = "turn_id", skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    /// One line of plain text.
    pub snippet: String,
    pub updated_at: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    #[default]
    #[serde(alias = "md")]
    Markdown,
    Jsonl,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileQuery {
    /// A directory, from the working directory. The default is that itself.
    pub path: Option<String>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventQuery {
    /// List the events that a fork has inherited, in place of its own. They are numbered from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited: Option<bool>,
    pub after: Option<Seq>,
    pub cursor: Option<String>,
    /// The default and the most is 1,000. A page also ends at 1 MiB.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HistoryQuery {
    pub newest_first: Option<bool>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingInteraction {
    pub session_id: SessionId,
    pub id: InteractionId,
    pub kind: InteractionKind,
    #[serde(rename = "turn_id")]
    pub turn_id: Option<TurnId>,
    pub title: String,
    pub options: Vec<PermissionOption>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<Fields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Fields>,
    /// The tool call or the schema was too large, and has only a `preview` and its `blob`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The `deny` or `ask` rule because of which a person is asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The rules that an approval with `remember: true` would add.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<Rule>,
    pub opened_at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
}

/// Give exactly one of `decision`, `optionId` and `answer`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InteractionResponse {
    pub id: InteractionId,
    pub decision: Option<Decision>,
    pub option_id: Option<String>,
    pub answer: Option<Fields>,
    /// Adds to the session's `allow` rules, or with a refusal to its `deny` rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remember: Option<RememberArg>,
    /// With a refusal: words for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointView {
    /// Always `resume-session`.
    pub r#type: String,
    pub harness_id: AdapterId,
    /// Always `harness-v1`.
    pub specification_version: String,
    pub data: Json,
    /// What it could not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// What the files were last restored without, until an agent has been told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Skipped>,
}

/// By hand, because serde cannot read unread JSON, as in `metadata`, through `flatten`.
impl<'de> Deserialize<'de> for CreatedSession {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rest {
            #[serde(rename = "isResume")]
            is_resume: bool,
            turn_id: Option<TurnId>,
        }
        let json = Json::deserialize(deserializer)?;
        let rest: Rest = serde_json::from_str(json.text()).map_err(de::Error::custom)?;
        Ok(Self {
            session: serde_json::from_str(json.text()).map_err(de::Error::custom)?,
            is_resume: rest.is_resume,
            turn_id: rest.turn_id,
        })
    }
}

impl PendingInteraction {
    pub fn new(session_id: SessionId, opened: InteractionOpened, opened_at: Millis) -> Self {
        let details = opened.tool_call.as_ref().or(opened.schema.as_ref());
        Self {
            truncated: details.is_some_and(Fields::is_preview),
            session_id,
            id: opened.id,
            kind: opened.kind,
            turn_id: opened.turn_id,
            title: opened.title,
            options: opened.options,
            tool_call: opened.tool_call,
            schema: opened.schema,
            rule: opened.rule,
            remember: opened.remember,
            opened_at,
            deadline: opened.deadline,
        }
    }
}

impl InteractionResponse {
    pub fn decide(id: InteractionId, decision: Decision) -> Self {
        Self {
            id,
            decision: Some(decision),
            option_id: None,
            answer: None,
            remember: None,
            reason: None,
        }
    }

    pub fn choose(id: InteractionId, option_id: String) -> Self {
        Self {
            id,
            decision: None,
            option_id: Some(option_id),
            answer: None,
            remember: None,
            reason: None,
        }
    }

    pub fn answer(id: InteractionId, answer: Fields) -> Self {
        Self {
            id,
            decision: None,
            option_id: None,
            answer: Some(answer),
            remember: None,
            reason: None,
        }
    }
}
