//! Giving a new session its owner, and sharing it.

use std::sync::Arc;

use super::Draft;
use crate::{
    Accepted, Command, Event, Life, Refusal, Requester, Right, Session, SessionAccess,
    SessionCreated, SessionShared, Settings, limit, name_of,
};

/// A create cannot hide that its id is taken.
pub(super) fn permit(
    session: &Session,
    requester: &Requester,
    command: &Command,
) -> Result<(), Refusal> {
    if !matches!(command, Command::Create { .. } | Command::Fork(_)) {
        return session.permit(requester, command.right()).map(drop);
    }
    session.permit_reuse(requester, command.right())
}

impl Session {
    /// For a create with its id. That takes a destroyed session over, with its old events.
    pub fn permit_reuse(&self, requester: &Requester, right: Right) -> Result<(), Refusal> {
        let rights = match self.life {
            Life::Live => &[right][..],
            Life::Destroyed => &[Right::Change, Right::Destroy],
            Life::Purged => return Err(Refusal::Purged),
        };
        for right in rights {
            match self.permit(requester, *right) {
                Ok(_) => {}
                Err(Refusal::NoSession) => return Err(Refusal::IdInUse),
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// Its privacy decides the subject of a log's events, so that outlasts even a destroy.
    pub(super) fn new_session(
        &self,
        requester: &Requester,
        title: Option<String>,
        settings: Arc<Settings>,
        chosen: Option<SessionAccess>,
    ) -> Result<SessionCreated, Refusal> {
        let mut access = chosen.unwrap_or(SessionAccess::default_for(requester.principal.as_ref()));
        if let Some(session) = &self.log.state {
            if chosen.is_some() {
                check_same_privacy(session, access)?;
            } else if session.sharing.is_private() {
                access = SessionAccess::Private;
            }
        }
        Ok(SessionCreated {
            title,
            owner: requester.actor.name().into(),
            principal: requester.principal.clone(),
            access,
            settings,
        })
    }

    pub(super) fn share(&mut self, change: SessionShared) -> Result<Accepted, Refusal> {
        let session = self.session();
        if let Some(access) = change.access {
            check_same_privacy(session, access)?;
        }
        let mut sharing = session.sharing.clone();
        sharing.apply(&change);
        if sharing.people.len().max(change.people.len()) > limit::SHARES {
            return Err(Refusal::TooManyShares);
        }
        if sharing != session.sharing {
            self.emit(Event::SessionShared(change));
        }
        Ok(Accepted::Done)
    }
}

fn check_same_privacy(session: &Session, access: SessionAccess) -> Result<(), Refusal> {
    if session.sharing.is_private() == (access == SessionAccess::Private) {
        return Ok(());
    }
    Err(Refusal::PrivacyIsFixed(name_of(&session.sharing.access)))
}
