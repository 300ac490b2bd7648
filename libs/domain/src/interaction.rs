//! Approvals and questions, and how a policy or a person's response becomes an answer for the
//! agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Blob, BlobId, Fields, InteractionId, Json, Millis, Refusal, RequestNo, Rule, RuleLevel, Seq,
    Settings, ToolRequest, TurnId, limit,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InteractionKind {
    Approval,
    Question,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Approved,
    Rejected,
    /// Nobody answered: the turn or the run ended first.
    Cancelled,
}

/// One of the agent's own choices for an approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    #[serde(default)]
    pub name: String,
    /// `allow_once`, `allow_always`, `reject_once` or `reject_always`.
    #[serde(default)]
    pub kind: String,
}

/// What a run itself asks leave for. An approval of it holds for the rest of the session.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grant {
    /// To connect to this host and port.
    Host(String),
    /// To open a project whose settings, which have this hash, start programs.
    Project(String),
}

/// What an agent or its run asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub kind: InteractionKind,
    pub title: String,
    pub options: Vec<PermissionOption>,
    /// For an approval, the ACP tool call.
    pub tool_call: Option<Fields>,
    /// For a question, the JSON Schema of its answer.
    pub schema: Option<Fields>,
    pub grant: Option<Grant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InteractionOpened {
    pub id: InteractionId,
    pub kind: InteractionKind,
    pub title: String,
    #[serde(rename = "turn_id", skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<PermissionOption>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<Fields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Fields>,
    /// Holds the tool call or the schema, if that was too large.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// The `deny` or `ask` rule because of which a person is asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The rules that an approval with `remember: true` would add.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<Rule>,
    pub request: RequestNo,
    /// The run's earlier requests whose answers it has yet to receive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outstanding: Vec<RequestNo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InteractionResolved {
    pub id: InteractionId,
    pub decision: Decision,
    /// Who answered, or `rule`, `policy`, `deadline` or `system`.
    pub by: String,
    /// The rule that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// Whose rule that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<RuleLevel>,
    /// Why a person refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub option_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Json>,
}

/// What a person says to an interaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Response {
    Approve,
    Reject,
    Option(String),
    Answer(Json),
}

/// What a person adds to a response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remarks {
    pub remember: Option<Remember>,
    /// For the agent, with a refusal.
    pub reason: Option<String>,
}

/// The rule that an answer adds to the session: `allow` if it approves, and `deny` if not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remember {
    /// For just what was asked.
    Narrowest,
    Rule(Rule),
}

/// What the agent is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub decision: Decision,
    pub option_id: Option<String>,
    pub content: Option<Json>,
}

/// An interaction that is open, or whose answer the run may not have yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interaction {
    pub id: InteractionId,
    pub kind: InteractionKind,
    pub request: RequestNo,
    /// Where its `interaction.opened` is.
    pub seq: Seq,
    pub options: Vec<PermissionOption>,
    /// ACP's, such as `read`, by which a policy judges it.
    pub tool_kind: String,
    /// What rules judge, for as long as it is open.
    #[serde(default)]
    pub tool_request: ToolRequest,
    pub deadline: Option<Millis>,
    pub grant: Option<Grant>,
    pub answer: Option<Answer>,
}

impl Ask {
    /// `tool_kind` is ACP's, by which a policy judges it, and `details` show as its input.
    pub fn for_grant(grant: Grant, title: String, tool_kind: &str, details: &Fields) -> Self {
        let option = |kind: &str, name: &str| PermissionOption {
            option_id: kind.into(),
            name: name.into(),
            kind: kind.into(),
        };
        let tool_call = Fields::default()
            .with("title", &title)
            .with("kind", &tool_kind)
            .with("rawInput", details);
        Self {
            kind: InteractionKind::Approval,
            title,
            options: vec![
                option("allow_once", "Allow for this session"),
                option("reject_once", "Reject"),
            ],
            tool_call: Some(tool_call),
            schema: None,
            grant: Some(grant),
        }
    }
    /// Cuts the title and the options' labels, and drops options that are too many or too long.
    pub fn cut_labels(&mut self) {
        const OPTION_ID_AND_KIND_BYTES: usize = 500;
        limit::truncate(&mut self.title, limit::PREVIEW_CHARS);
        self.options.retain(|option| {
            option.option_id.len() + option.kind.len() <= OPTION_ID_AND_KIND_BYTES
        });
        self.options.truncate(limit::OPTIONS);
        for option in &mut self.options {
            limit::truncate(&mut option.name, limit::NAME_CHARS);
        }
    }

    pub(crate) fn cut_to_fit(&mut self) {
        self.cut_labels();
        if let Some(Grant::Host(text) | Grant::Project(text)) = &mut self.grant {
            limit::truncate(text, limit::HOST_CHARS);
        }
        match self.kind {
            InteractionKind::Approval => self.schema = None,
            InteractionKind::Question => self.tool_call = None,
        }
        if let Some(details) = self.tool_call.as_mut().or(self.schema.as_mut()) {
            details.cut_to_fit();
        }
    }

    /// Moves an oversized tool call or schema to a blob.
    pub fn spill(&mut self) -> Option<Blob> {
        self.tool_call.as_mut().or(self.schema.as_mut())?.spill()
    }
}

impl InteractionOpened {
    pub(crate) fn tool_request(&self, settings: &Settings) -> ToolRequest {
        // There the person answers, and Daybook only watches.
        if settings.in_terminal() {
            return ToolRequest::Other;
        }
        ToolRequest::of(
            self.tool_call.as_ref(),
            self.grant.as_ref(),
            &settings.mcp_servers,
        )
    }

    pub(crate) fn tool_kind(&self) -> String {
        let kind = self.tool_call.as_ref().and_then(|call| call.get("kind"));
        let mut kind = kind.unwrap_or_default();
        limit::truncate(&mut kind, limit::NAME_CHARS);
        kind
    }
}

impl Answer {
    pub const CANCELLED: Self = Self {
        decision: Decision::Cancelled,
        option_id: None,
        content: None,
    };

    pub(crate) fn into_event(self, id: InteractionId, by: &str) -> InteractionResolved {
        InteractionResolved {
            id,
            decision: self.decision,
            by: by.into(),
            rule: None,
            level: None,
            reason: None,
            option_id: self.option_id,
            answer: self.content,
        }
    }
}

impl PermissionOption {
    /// Whether the agent would go on to act without asking, where no rule could see it.
    pub(crate) fn stops_asking(&self) -> bool {
        self.kind == "allow_always"
    }
}

impl Interaction {
    pub(crate) fn by_person(&self, response: Response) -> Result<Answer, Refusal> {
        let answer = match self.kind {
            InteractionKind::Approval => self.answer_approval(response),
            InteractionKind::Question => self.answer_question(response),
        };
        answer.map_err(Refusal::InvalidResponse)
    }

    fn answer_approval(&self, response: Response) -> Result<Answer, String> {
        let ids: Vec<_> = self
            .options
            .iter()
            .map(|option| option.option_id.as_str())
            .collect();
        let ids = ids.join(", ");
        match response {
            Response::Reject => Ok(self.rejection()),
            Response::Approve => self.approval().ok_or_else(|| {
                format!("the agent offers no one-time approval; pass one optionId of: {ids}")
            }),
            Response::Option(id) => {
                let Some(option) = self.options.iter().find(|option| option.option_id == id) else {
                    return Err(format!("optionId must be one of: {ids}"));
                };
                let decision = if option.kind.starts_with("reject") {
                    Decision::Rejected
                } else {
                    Decision::Approved
                };
                Ok(Answer {
                    decision,
                    option_id: Some(id),
                    content: None,
                })
            }
            Response::Answer(_) => Err("an approval takes decision or optionId, not answer".into()),
        }
    }

    fn answer_question(&self, response: Response) -> Result<Answer, String> {
        match response {
            Response::Reject => Ok(self.rejection()),
            Response::Answer(content) => Ok(Answer {
                decision: Decision::Approved,
                option_id: None,
                content: Some(content),
            }),
            Response::Approve | Response::Option(_) => {
                Err("a question takes answer, or the decision \"rejected\"".into())
            }
        }
    }

    /// With no one-time option the agent is told "cancelled": only a person may pick an `always`
    /// option.
    pub(crate) fn rejection(&self) -> Answer {
        Answer {
            decision: Decision::Rejected,
            option_id: self.option("reject_once"),
            content: None,
        }
    }

    pub(crate) fn approval(&self) -> Option<Answer> {
        Some(Answer {
            decision: Decision::Approved,
            option_id: Some(self.option("allow_once")?),
            content: None,
        })
    }

    fn option(&self, kind: &str) -> Option<String> {
        self.options
            .iter()
            .find(|option| option.kind == kind)
            .map(|option| option.option_id.clone())
    }
}
