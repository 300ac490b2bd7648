//! A pane: a run in a person's own terminal, which reports through hooks. Its log says which session it holds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdapterId, Empty, Event, Fold, Ledger, Millis, Recorded, Refusal, RunId, SessionId, WorkspaceId,
};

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
pub struct Sighting {
    pub session: SessionId,
    /// Whatever was in `DAYBOOK_RUN_ID`.
    pub run_id: Option<String>,
    pub tool: Option<AdapterId>,
    /// The `source`, if this is a `SessionStart`.
    pub started_by: Option<String>,
}

impl Pane {
    pub fn name(lane: u32, slot: Option<u32>) -> RunId {
        RunId::known(slot.map_or(format!("daybook-lane-{lane}"), |slot| {
            format!("daybook-lane-{lane}-{slot}")
        }))
    }
}

impl Sighting {
    /// Which of `panes` holds the hook's session once it is heard. None does for a nested or a stray session.
    pub fn holder<'a>(&self, mut panes: impl Iterator<Item = &'a Pane>) -> Option<&'a Pane> {
        let holds = |pane: &Pane| pane.session_id.as_ref() == Some(&self.session);
        let pane = panes.find(|pane| {
            self.run_id
                .as_ref()
                .map_or(holds(pane), |id| pane.run_id.as_str() == id)
        })?;
        let follows = self.tool.as_ref().unwrap_or(&pane.tool).as_str() != CLAUDE
            || matches!(self.started_by.as_deref(), Some("clear" | "resume"));
        (holds(pane) || pane.session_id.is_none() || follows).then_some(pane)
    }
}

impl Ledger<Pane> {
    pub fn command(&mut self, command: PaneCommand, now: Millis) -> Result<(), Refusal> {
        match command {
            PaneCommand::Register(pane) => self.emit(now, Event::PaneRegistered(pane)),
            PaneCommand::Remove if self.state.is_none() => return Err(Refusal::NoPane),
            PaneCommand::Remove => self.emit(now, Event::PaneRemoved(Empty {})),
        }
        Ok(())
    }

    pub fn hold(&mut self, session: &SessionId, now: Millis) {
        if self
            .state
            .as_ref()
            .is_some_and(|pane| pane.session_id.as_ref() != Some(session))
        {
            self.emit(
                now,
                Event::PaneMoved(PaneMoved {
                    session_id: session.clone(),
                }),
            );
        }
    }
}

impl Fold for Pane {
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
