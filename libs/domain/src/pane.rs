//! A pane: a run in a person's own terminal, which reports through hooks. Its log says which
//! session it holds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AdapterId, Event, LogState, Recorded, RunId, SessionId, WorkspaceId};

/// The one tool whose hooks say why a session began.
pub const CLAUDE: &str = "claude";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pane {
    pub run_id: RunId,
    pub workspace_id: WorkspaceId,
    pub lane: u32,
    pub tool: AdapterId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PaneMoved {
    pub session_id: SessionId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PaneCommand {
    /// Replaces a pane of the same name.
    Register(Pane),
    Remove,
}

/// What a hook says about where it comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookSource {
    pub session: SessionId,
    /// Whatever was in `DAYBOOK_RUN_ID`.
    pub run_id: Option<String>,
    pub tool: Option<AdapterId>,
    /// The `source`, if this is a `SessionStart`.
    pub started_by: Option<String>,
}

impl Pane {
    pub fn name(lane: u32, slot: Option<u32>) -> RunId {
        match slot {
            Some(slot) => RunId::known(format!("daybook-lane-{lane}-{slot}")),
            None => RunId::known(format!("daybook-lane-{lane}")),
        }
    }

    pub(crate) fn holds(&self, session: &SessionId) -> bool {
        self.session_id.as_ref() == Some(session)
    }
}

impl HookSource {
    /// Which of `panes` holds the hook's session once the hook is recorded. None does for a nested
    /// or a stray session.
    pub fn holder<'a>(&self, mut panes: impl Iterator<Item = &'a Pane>) -> Option<&'a Pane> {
        let pane = match &self.run_id {
            Some(name) => panes.find(|pane| pane.run_id.as_str() == name)?,
            None => panes.find(|pane| pane.holds(&self.session))?,
        };
        if pane.holds(&self.session) || pane.session_id.is_none() || self.moves(pane) {
            Some(pane)
        } else {
            None
        }
    }

    /// Whether a pane that holds another session follows the hook to this one.
    fn moves(&self, pane: &Pane) -> bool {
        let tool = self.tool.as_ref().unwrap_or(&pane.tool);
        tool.as_str() != CLAUDE || matches!(self.started_by.as_deref(), Some("clear" | "resume"))
    }
}

impl LogState for Pane {
    const SNAPSHOT_VERSION: i16 = 1;

    fn evolve(state: &mut Option<Self>, recorded: &Recorded) {
        match (&recorded.event, state.as_mut()) {
            (Event::PaneRegistered(pane), _) => *state = Some(pane.clone()),
            (Event::PaneMoved(moved), Some(pane)) => {
                pane.session_id = Some(moved.session_id.clone());
            }
            (Event::PaneRemoved(_), _) => *state = None,
            _ => {}
        }
    }
}
