//! The rows that follow from a log's events. A commit and a rebuild both make them here.

use std::collections::HashMap;

use daybook_domain::{
    Checkpoint, DailyUsage, Event, Life, LogState, Pane, PrincipalId, Recorded, Session, Task,
    TurnId, WorkspaceId, name_of, to_json,
};

use crate::{
    Log, LogKey,
    columns::bigint,
    rows::{CheckpointRow, ModelRows, PaneRow, SessionRow, SpendingRow, TaskRow, TurnRow},
};

/// How one kind of log is kept in a table of its own: a snapshot, beside the columns to list it by.
pub trait Projection: LogState + Send + Sync {
    const TABLE: &str;

    fn add_row(models: &mut ReadModels, log: &Log, state: Option<&Self>);

    fn checkpoint(&self) -> Option<&Checkpoint> {
        None
    }

    fn is_private(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct ReadModels {
    rows: ModelRows,
    turns: HashMap<(LogKey, TurnId), TurnRow>,
}

impl Projection for Session {
    const TABLE: &str = "sessions";

    fn add_row(models: &mut ReadModels, log: &Log, session: Option<&Self>) {
        let Some(session) = session else { return };
        let settings = &session.settings;
        let readers = session.sharing.readers();
        models.rows.sessions.push(SessionRow {
            log: log.key.0,
            tenant: log.name.tenant().to_string(),
            workspace: settings.workspace_id.as_ref().map(ToString::to_string),
            owner: session.owner.clone(),
            readers: readers.map(|readers| readers.into_iter().map(String::from).collect()),
            adapter: settings.adapter.to_string(),
            status: name_of(&session.status()),
            hidden: session.archived || session.life != Life::Live,
            purged: session.life == Life::Purged,
            attached: session.run.is_some(),
            active: session.agenda().is_some(),
            needs_forge: session.needs_forge(),
            updated_at: session.updated_at.0,
            state: to_json(session),
            version: Self::SNAPSHOT_VERSION,
        });
    }

    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    fn is_private(&self) -> bool {
        self.sharing.is_private()
    }
}

impl Projection for Task {
    const TABLE: &str = "tasks";

    fn add_row(models: &mut ReadModels, log: &Log, task: Option<&Self>) {
        let Some(task) = task else { return };
        models.rows.tasks.push(TaskRow {
            log: log.key.0,
            tenant: log.name.tenant().to_string(),
            role: task.work.role.to_string(),
            status: (!task.purged).then(|| name_of(&task.state)),
            updated_at: task.updated_at.0,
            state: to_json(task),
            version: Self::SNAPSHOT_VERSION,
        });
    }
}

impl Projection for Pane {
    const TABLE: &str = "panes";

    fn add_row(models: &mut ReadModels, log: &Log, pane: Option<&Self>) {
        models.rows.panes.push(PaneRow {
            log: log.key.0,
            tenant: log.name.tenant().to_string(),
            workspace: pane.map(|pane| pane.workspace_id.to_string()),
            session: pane.and_then(|pane| Some(pane.session_id.as_ref()?.to_string())),
            state: pane.map(to_json),
            version: Self::SNAPSHOT_VERSION,
        });
    }
}

impl ReadModels {
    /// Call it for each new event.
    pub(crate) fn add_event(&mut self, log: LogKey, recorded: &Recorded) {
        let seq = Some(bigint(recorded.seq.0));
        match &recorded.event {
            Event::TurnQueued(queued) | Event::TurnEdited(queued) => {
                self.turn(log, queued.turn_id).queued = seq;
            }
            Event::TurnStarted(started) => self.turn(log, started.turn_id).started = seq,
            Event::TurnEnded(ended) => self.turn(log, ended.turn_id).ended = seq,
            Event::SessionDestroyed(_) => self.add_checkpoint(log, recorded, None),
            _ => {}
        }
        if let Some(checkpoint) = recorded.event.checkpoint() {
            self.add_checkpoint(log, recorded, Some(checkpoint));
        }
    }

    /// `counted` is the log's spending as the totals have it so far.
    pub(crate) fn add_state<T: Projection>(
        &mut self,
        log: &Log,
        state: Option<&T>,
        counted: &[DailyUsage],
    ) {
        T::add_row(self, log, state);
        let current = state.map(T::spending).unwrap_or_default();
        let unchanged = counted
            .iter()
            .zip(current)
            .take_while(|(old, new)| old == new)
            .count();
        for old in &counted[unchanged..] {
            self.add_spending(log, old, -1);
        }
        for new in &current[unchanged..] {
            self.add_spending(log, new, 1);
        }
    }

    /// The argument of `write_read_models`.
    pub(crate) fn finish(self) -> ModelRows {
        ModelRows {
            turns: self.turns.into_values().collect(),
            ..self.rows
        }
    }

    fn add_checkpoint(
        &mut self,
        log: LogKey,
        recorded: &Recorded,
        checkpoint: Option<&Checkpoint>,
    ) {
        let roots = checkpoint.map(Checkpoint::roots);
        self.rows.checkpoints.push(CheckpointRow {
            log: log.0,
            seq: bigint(recorded.seq.0),
            roots: roots.map(|roots| roots.iter().map(|root| root.0.to_vec()).collect()),
            is_saved: matches!(recorded.event, Event::CheckpointSaved(_)),
        });
    }

    fn add_spending(&mut self, log: &Log, entry: &DailyUsage, sign: i32) {
        let usage = &entry.usage;
        let workspace = entry.workspace_id.as_ref();
        self.rows.spending.push(SpendingRow {
            sign,
            tenant: log.name.tenant().to_string(),
            day: entry.day.0,
            adapter: entry.adapter.to_string(),
            workspace: workspace.map_or("", WorkspaceId::as_str).into(),
            owner: entry.owner.clone(),
            person: entry.person.as_ref().map_or("", PrincipalId::as_str).into(),
            turns: bigint(entry.turns),
            input_tokens: usage.input_tokens.as_ref().map(to_json),
            output_tokens: usage.output_tokens.as_ref().map(to_json),
            cached_tokens: usage.cached_tokens.as_ref().map(to_json),
            cost_usd: usage
                .cost_usd
                .filter(|usd| usd.is_finite())
                .as_ref()
                .map(to_json),
        });
    }

    fn turn(&mut self, log: LogKey, turn: TurnId) -> &mut TurnRow {
        self.turns.entry((log, turn)).or_insert(TurnRow {
            log: log.0,
            turn: bigint(turn.0),
            queued: None,
            started: None,
            ended: None,
        })
    }
}
