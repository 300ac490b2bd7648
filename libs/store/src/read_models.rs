//! The rows that follow from a log's events. A commit and a rebuild both make them here.

use std::collections::HashMap;

use daybook_domain::{
    DailyUsage, Event, Life, Pane, Recorded, Seq, Session, Task, TurnId, WorkspaceId, to_json,
};
use serde::Serialize;
use serde_json::json;

use crate::{Log, LogKey, batch::Rows};

#[derive(Default)]
pub(crate) struct ReadModels {
    sessions: Rows,
    turns: HashMap<(LogKey, TurnId), TurnPlaces>,
    spending: Rows,
    tasks: Rows,
    panes: Rows,
}

#[derive(Serialize)]
struct TurnPlaces {
    log: LogKey,
    turn: TurnId,
    queued: Option<Seq>,
    started: Option<Seq>,
    ended: Option<Seq>,
}

impl ReadModels {
    /// Call it for each new event of a session.
    pub(crate) fn note(&mut self, log: LogKey, recorded: &Recorded) {
        let seq = Some(recorded.seq);
        match &recorded.event {
            Event::TurnQueued(queued) => self.turn(log, queued.turn_id).queued = seq,
            Event::TurnStarted(started) => self.turn(log, started.turn_id).started = seq,
            Event::TurnEnded(ended) => self.turn(log, ended.turn_id).ended = seq,
            _ => {}
        }
    }

    /// `counted` is its spending as the totals have it so far.
    pub(crate) fn add_session(&mut self, log: &Log, session: &Session, counted: &[DailyUsage]) {
        let (tenant, ..) = log.name.parts();
        let Session {
            owner, settings, ..
        } = session;
        self.sessions.push(&json!({
            "log": log.key,
            "tenant": tenant,
            "workspace": settings.workspace_id,
            "owner": owner,
            "status": session.status(),
            "hidden": session.archived || session.life != Life::Live,
            "purged": session.life == Life::Purged,
            "attached": session.run.is_some(),
            "active": session.agenda().is_some(),
            "updated_at": session.updated_at,
            "state": to_json(session),
        }));
        let same = counted
            .iter()
            .zip(&session.spending)
            .take_while(|(old, new)| old == new)
            .count();
        for (sign, days) in [(-1, &counted[same..]), (1, &session.spending[same..])] {
            for DailyUsage {
                day,
                adapter,
                workspace_id,
                owner,
                turns,
                usage,
            } in days
            {
                self.spending.push(&json!({
                    "sign": sign,
                    "tenant": tenant,
                    "day": day,
                    "adapter": adapter,
                    "workspace": workspace_id.as_ref().map_or("", WorkspaceId::as_str),
                    "owner": owner,
                    "turns": turns,
                    "input_tokens": usage.input_tokens,
                    "output_tokens": usage.output_tokens,
                    "cached_tokens": usage.cached_tokens,
                    "cost_usd": usage.cost_usd,
                }));
            }
        }
    }

    pub(crate) fn add_task(&mut self, log: &Log, task: &Task) {
        self.tasks.push(&json!({
            "log": log.key,
            "tenant": log.name.parts().0,
            "role": task.work.role,
            "status": Some(task.state).filter(|_| !task.purged),
            "updated_at": task.updated_at,
            "state": to_json(task),
        }));
    }

    pub(crate) fn add_pane(&mut self, log: &Log, pane: Option<&Pane>) {
        self.panes.push(&json!({
            "log": log.key,
            "tenant": log.name.parts().0,
            "workspace": pane.map(|pane| &pane.workspace_id),
            "session": pane.map(|pane| &pane.session_id),
            "state": pane.map(to_json),
        }));
    }

    /// The argument of `write_read_models`.
    pub(crate) fn finish(self) -> [Option<String>; 5] {
        let mut turns = Rows::default();
        self.turns.values().for_each(|turn| turns.push(turn));
        [self.sessions, turns, self.spending, self.tasks, self.panes].map(Rows::finish)
    }

    fn turn(&mut self, log: LogKey, turn: TurnId) -> &mut TurnPlaces {
        self.turns.entry((log, turn)).or_insert(TurnPlaces {
            log,
            turn,
            queued: None,
            started: None,
            ended: None,
        })
    }
}
