//! Going back to the end of a turn: in the same session by a rewind, or in a new one by a fork.

use super::Draft;
use crate::{
    Accepted, Chosen, EndReason, Event, Fork, IfBusy, Origin, Refusal, Requester, Rewound,
    RunEnded, SessionRewound, TurnEnd, TurnId, limit,
};

impl Draft<'_> {
    /// `next_turn` is the session's when `to` was looked up. Its checkpoint is kept for as long as
    /// no other turn ends.
    pub(super) fn rewind(&mut self, to: TurnEnd, next_turn: TurnId) -> Result<Accepted, Refusal> {
        let session = self.session();
        session.check_open()?;
        if session.has_work() || session.next_turn != next_turn {
            return Err(Refusal::NotIdle);
        }
        if to.turn_id < session.first_turn {
            return Err(Refusal::NotKept(to.turn_id));
        }
        if session.rewinds.len() >= limit::REWINDS {
            return Err(Refusal::TooManyRewinds);
        }
        let files = session.settings.has_own_files();
        let rewound = Rewound {
            turn_id: to.turn_id,
            files,
            lost_jobs: if files {
                session.jobs_since_turn.clone()
            } else {
                Vec::new()
            },
            lost_turns: session.unsaved_turns.clone(),
        };

        // The run's agent remembers the later turns, and its next checkpoint would bring them back.
        if session.run.is_some() {
            self.end_run(RunEnded::because(EndReason::Stopped), None);
        }
        self.interrupt_goal("the session was rewound");
        self.emit(Event::SessionRewound(SessionRewound {
            turn_id: to.turn_id,
            sequence: to.seq,
            files,
            lost_jobs: rewound.lost_jobs.clone(),
            lost_turns: rewound.lost_turns.clone(),
            checkpoint: to.into_checkpoint(),
        }));
        Ok(Accepted::Rewound(rewound))
    }

    /// Like a create, it resumes the session if that is this fork already.
    pub(super) fn fork(&mut self, fork: Fork, requester: &Requester) -> Result<Accepted, Refusal> {
        let Fork {
            title,
            settings,
            forked,
            chosen,
            prompt,
        } = fork;
        let created = self.new_session(requester, title, settings, chosen.access)?;
        if let Some(session) = &self.log.state {
            session.check_is_fork_of(&forked.forked_from.session_id, &chosen)?;
            return self.create(created, &Chosen::default(), prompt);
        }
        if let Some(prompt) = &prompt {
            self.check_room(prompt.sender.as_ref())?;
        }
        self.create(created, &Chosen::default(), None)?;
        self.emit(Event::SessionForked(forked));
        let turn = match prompt {
            Some(prompt) => Some(self.submit(prompt, Origin::Prompt, IfBusy::Queue)?),
            None => None,
        };
        Ok(Accepted::Created {
            is_resume: false,
            turn,
        })
    }
}
