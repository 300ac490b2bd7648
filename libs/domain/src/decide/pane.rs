//! A pane is registered, moves from session to session, and is removed.

use crate::{Aggregate, Empty, Event, Millis, Pane, PaneCommand, PaneMoved, Refusal, SessionId};

pub fn command(
    log: &mut Aggregate<Pane>,
    command: PaneCommand,
    now: Millis,
) -> Result<(), Refusal> {
    match command {
        PaneCommand::Register(pane) => log.emit(now, Event::PaneRegistered(pane)),
        PaneCommand::Remove if log.state.is_none() => return Err(Refusal::NoPane),
        PaneCommand::Remove => log.emit(now, Event::PaneRemoved(Empty {})),
    }
    Ok(())
}

/// Moves the pane to `session`, unless it is there already.
pub fn hold(log: &mut Aggregate<Pane>, session: &SessionId, now: Millis) {
    if let Some(pane) = &log.state
        && !pane.holds(session)
    {
        log.emit(
            now,
            Event::PaneMoved(PaneMoved {
                session_id: session.clone(),
            }),
        );
    }
}
