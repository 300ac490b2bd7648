//! The rows that follow from a log's events. A commit and a rebuild both make them here.

use std::collections::HashMap;

use daybook_domain::{
    Checkpoint, DailyUsage, Event, Life, LogState, Pane, PrincipalId, Recorded, Seq, Session, Task,
    TurnId, WorkspaceId, to_json,
};
use serde::Serialize;
use serde_json::json;

use crate::{Log, LogKey};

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
    sessions: JsonRows,
    turns: HashMap<(LogKey, TurnId), TurnRow>,
    spending: JsonRows,
    tasks: JsonRows,
    panes: JsonRows,
    checkpoints: JsonRows,
}

/// Rows as the JSON array that the SQL functions take.
#[derive(Default)]
pub(crate) struct JsonRows(String);

#[derive(Serialize)]
struct TurnRow {
    log: LogKey,
    turn: TurnId,
    queued: Option<Seq>,
    started: Option<Seq>,
    ended: Option<Seq>,
}

impl Projection for Session {
    const TABLE: &str = "sessions";

    fn add_row(models: &mut ReadModels, log: &Log, session: Option<&Self>) {
        let Some(session) = session else { return };
        models.sessions.push(&json!({
            "log": log.key,
            "tenant": log.name.tenant(),
            "workspace": session.settings.workspace_id,
            "owner": session.owner,
            "readers": session.sharing.readers(),
            "adapter": session.settings.adapter,
            "status": session.status(),
            "hidden": session.archived || session.life != Life::Live,
            "purged": session.life == Life::Purged,
            "attached": session.run.is_some(),
            "active": session.agenda().is_some(),
            "needs_forge": session.needs_forge(),
            "updated_at": session.updated_at,
            "state": to_json(session),
            "version": Self::SNAPSHOT_VERSION,
        }));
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
        models.tasks.push(&json!({
            "log": log.key,
            "tenant": log.name.tenant(),
            "role": task.work.role,
            "status": if task.purged { None } else { Some(task.state) },
            "updated_at": task.updated_at,
            "state": to_json(task),
            "version": Self::SNAPSHOT_VERSION,
        }));
    }
}

impl Projection for Pane {
    const TABLE: &str = "panes";

    fn add_row(models: &mut ReadModels, log: &Log, pane: Option<&Self>) {
        models.panes.push(&json!({
            "log": log.key,
            "tenant": log.name.tenant(),
            "workspace": pane.map(|pane| &pane.workspace_id),
            "session": pane.map(|pane| &pane.session_id),
            "state": pane.map(to_json),
            "version": Self::SNAPSHOT_VERSION,
        }));
    }
}

impl ReadModels {
    /// Call it for each new event.
    pub(crate) fn add_event(&mut self, log: LogKey, recorded: &Recorded) {
        let seq = Some(recorded.seq);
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
    pub(crate) fn finish(self) -> [Option<String>; 6] {
        let turns = JsonRows::from_iter(self.turns.values());
        [
            self.sessions,
            turns,
            self.spending,
            self.tasks,
            self.panes,
            self.checkpoints,
        ]
        .map(JsonRows::finish)
    }

    fn add_checkpoint(
        &mut self,
        log: LogKey,
        recorded: &Recorded,
        checkpoint: Option<&Checkpoint>,
    ) {
        let as_bytea = |root| format!("\\x{root}");
        let roots: Option<Vec<_>> =
            checkpoint.map(|checkpoint| checkpoint.roots().into_iter().map(as_bytea).collect());
        self.checkpoints.push(&json!({
            "log": log,
            "seq": recorded.seq,
            "roots": roots,
            "is_saved": matches!(recorded.event, Event::CheckpointSaved(_)),
        }));
    }

    fn add_spending(&mut self, log: &Log, entry: &DailyUsage, sign: i8) {
        self.spending.push(&json!({
            "sign": sign,
            "tenant": log.name.tenant(),
            "day": entry.day,
            "adapter": entry.adapter,
            "workspace": entry.workspace_id.as_ref().map_or("", WorkspaceId::as_str),
            "owner": entry.owner,
            "person": entry.person.as_ref().map_or("", PrincipalId::as_str),
            "turns": entry.turns,
            "input_tokens": entry.usage.input_tokens,
            "output_tokens": entry.usage.output_tokens,
            "cached_tokens": entry.usage.cached_tokens,
            "cost_usd": entry.usage.cost_usd,
        }));
    }

    fn turn(&mut self, log: LogKey, turn: TurnId) -> &mut TurnRow {
        self.turns.entry((log, turn)).or_insert(TurnRow {
            log,
            turn,
            queued: None,
            started: None,
            ended: None,
        })
    }
}

impl JsonRows {
    pub(crate) fn push(&mut self, row: &impl Serialize) {
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        self.0.push_str(&to_json(row));
    }

    /// `None` if there are no rows.
    pub(crate) fn finish(self) -> Option<String> {
        if self.0.is_empty() {
            None
        } else {
            Some(self.0 + "]")
        }
    }
}

impl<T: Serialize> FromIterator<T> for JsonRows {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut all = Self::default();
        for row in rows {
            all.push(&row);
        }
        all
    }
}
