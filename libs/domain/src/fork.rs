//! Forking: a new session that begins where a turn of another ended.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdapterId, BlobId, Checkpoint, Chosen, Fields, InheritanceId, Json, Life, Notes, Prompt,
    Refusal, RunningCost, Seq, Session, SessionAccess, SessionId, Settings, Stored, TurnEnd,
    TurnId, TurnRef, limit,
};

const TITLE_SUFFIX: &str = " (fork)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ForkedFrom {
    #[serde(rename = "sessionId")]
    pub session_id: SessionId,
    pub turn_id: TurnId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionForked {
    pub forked_from: ForkedFrom,
    /// False in a directory workspace, where the fork shares the files as they are now.
    pub files: bool,
    /// The id of its first own turn. Inherited turns keep theirs, which are lower.
    pub next_turn: TurnId,
    /// Names its copy of the conversation.
    pub inheritance: InheritanceId,
    /// How many events that copy has.
    pub inherited_head: Seq,
    pub checkpoint: Checkpoint,
}

/// What a fork's state keeps of its `session.forked`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heritage {
    pub forked_from: ForkedFrom,
    pub inheritance: InheritanceId,
    pub inherited_head: Seq,
    /// Where that event is.
    pub seq: Seq,
}

/// The command that makes a fork. Its conversation is copied before it is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub title: Option<String>,
    pub settings: Arc<Settings>,
    pub forked: SessionForked,
    pub chosen: ForkChosen,
    pub prompt: Option<Prompt>,
}

/// What a caller named, as in [`Chosen`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForkChosen {
    pub turn_id: Option<TurnId>,
    pub adapter: Option<AdapterId>,
    pub access: Option<SessionAccess>,
}

impl Session {
    /// A session can be forked while it is busy or archived.
    pub fn check_forkable(&self) -> Result<(), Refusal> {
        match self.life {
            Life::Live if self.settings.in_terminal() => Err(Refusal::InTerminal),
            Life::Live => Ok(()),
            Life::Destroyed => Err(Refusal::Destroyed),
            Life::Purged => Err(Refusal::NoSession),
        }
    }

    /// Whether this session, which has the id that a fork asks for, is that very fork.
    pub fn check_is_fork_of(&self, parent: &SessionId, chosen: &ForkChosen) -> Result<(), Refusal> {
        if self.life == Life::Purged {
            return Err(Refusal::Purged);
        }
        let is_same = self.forked_from().is_some_and(|from| {
            from.session_id == *parent && chosen.turn_id.is_none_or(|turn| turn == from.turn_id)
        });
        if !is_same || self.life == Life::Destroyed {
            return Err(Refusal::IdInUse);
        }
        self.check_resumable(&Chosen {
            adapter: chosen.adapter.clone(),
            access: chosen.access,
            ..Chosen::default()
        })
    }

    /// A private session's forks are private.
    pub fn access_of_fork(
        &self,
        chosen: Option<SessionAccess>,
    ) -> Result<Option<SessionAccess>, Refusal> {
        match chosen {
            _ if !self.sharing.is_private() => Ok(chosen),
            Some(SessionAccess::Private) | None => Ok(Some(SessionAccess::Private)),
            Some(_) => Err(Refusal::PrivacyIsFixed("private".into())),
        }
    }

    pub fn forked_from(&self) -> Option<&ForkedFrom> {
        self.heritage.as_ref().map(|heritage| &heritage.forked_from)
    }

    /// A fork is no attempt at a task, and another agent has other models and modes.
    pub fn settings_of_fork(&self, adapter: Option<AdapterId>) -> Settings {
        let mut settings = Settings::clone(&self.settings);
        settings.task_id = None;
        settings.pull_request = None;
        if let Some(adapter) = adapter
            && adapter != settings.adapter
        {
            settings.adapter = adapter;
            settings.model = None;
            settings.mode = None;
        }
        settings
    }

    pub fn title_of_fork(&self) -> Option<String> {
        let title = self.title.as_deref()?;
        let title = title.strip_suffix(TITLE_SUFFIX).unwrap_or(title);
        let start = limit::first_chars(title, limit::TITLE_CHARS - TITLE_SUFFIX.len());
        Some(format!("{start}{TITLE_SUFFIX}"))
    }

    /// One of its checkpoints, for a fork on `adapter`. An agent that loads its state counts its
    /// cost on from the figure in the notes, so that stays with the state and is not spent again.
    pub fn checkpoint_of_fork(&self, at: TurnEnd, adapter: &AdapterId) -> Checkpoint {
        let checkpoint = at.into_checkpoint();
        if *adapter == self.settings.adapter {
            return checkpoint;
        }
        let notes = Notes {
            session_id: None,
            cwd: None,
            cost: RunningCost::default(),
            ..checkpoint.notes()
        };
        Checkpoint {
            data: Json::of(&notes),
            ..checkpoint
        }
    }
}

impl Stored {
    /// Whether a fork inherits this event, which comes after the start of `turn` and before the
    /// next.
    pub fn is_inherited_with(&self, turn: TurnId) -> bool {
        match &*self.kind {
            "turn.steered"
            | "text.delta"
            | "reasoning.delta"
            | "tool.called"
            | "tool.updated"
            | "plan.updated"
            | "interaction.opened"
            | "interaction.resolved"
            | "shell.ran" => true,
            // An image, or what a subagent said.
            "agent.update" => self.data.contains(r#""agent_message_chunk""#),
            // A turn can end in the queue while another runs.
            "turn.ended" => {
                serde_json::from_str::<TurnRef>(&self.data).is_ok_and(|ended| ended.turn_id == turn)
            }
            _ => false,
        }
    }

    /// The blob that has what was too large for it.
    pub fn blob(&self) -> Option<BlobId> {
        if !self.data.contains(r#""blob""#) {
            return None;
        }
        serde_json::from_str::<Fields>(&self.data).ok()?.get("blob")
    }
}
