//! A session's lifecycle: create, rename, stop, archive, destroy and purge.

use super::Draft;
use crate::{
    Accepted, Checkpoint, Chosen, DailyUsage, Empty, EndReason, Ending, Event, Fault, FollowUp,
    IfBusy, Life, Millis, Notes, Origin, Outcome, Prompt, PushPurpose, Refusal, RunEnded,
    RunStopping, SessionCreated, SessionPurged, SessionUpdated, Stop, Usage, limit, text_of,
    title_of,
};

impl Draft<'_> {
    pub(super) fn create(
        &mut self,
        created: SessionCreated,
        chosen: &Chosen,
        prompt: Option<Prompt>,
    ) -> Result<Accepted, Refusal> {
        let existing = self
            .log
            .state
            .as_ref()
            .filter(|session| session.life == Life::Live);
        let is_resume = existing.is_some();
        if let Some(session) = existing {
            session.check_resumable(chosen)?;
            if prompt.is_some() && session.settings.in_terminal() {
                return Err(Refusal::InTerminal);
            }
        }
        if let Some(prompt) = &prompt {
            self.check_room(prompt.sender.as_ref())?;
            if !is_resume {
                created.settings.check_cap(0.0)?;
            }
        }
        if is_resume {
            self.unarchive();
        } else {
            let title = created.title.as_deref().map(clean_title);
            self.emit(Event::SessionCreated(SessionCreated { title, ..created }));
        }
        let turn = match prompt {
            Some(prompt) => Some(self.submit(prompt, Origin::Prompt, IfBusy::Queue)?),
            None => None,
        };
        Ok(Accepted::Created { is_resume, turn })
    }

    pub(super) fn set_title(&mut self, title: &str) -> Accepted {
        self.emit(Event::SessionUpdated(SessionUpdated {
            title: Some(clean_title(title)),
            ..SessionUpdated::default()
        }));
        Accepted::Done
    }

    /// A session with no title takes the start of its first prompt.
    pub(super) fn set_default_title(&mut self, prompt: &Prompt) {
        if self.session().title.is_none()
            && let Some(title) = title_of(&text_of(&prompt.input))
        {
            self.set_title(title);
        }
    }

    /// A session that has never run has nothing to save, and its checkpoint says just that.
    pub(super) fn stop_and_save(&mut self) -> Accepted {
        let stopping = self.stop(Stop::Save);
        let session = self.session();
        let never_ran =
            session.run.is_none() && session.checkpoint.is_none() && !session.has_history;
        if never_ran && self.check_open().is_ok() {
            self.emit(Event::CheckpointSaved(Checkpoint::empty(&Notes::default())));
        }
        stopping
    }

    pub(super) fn stop(&mut self, files: Stop) -> Accepted {
        self.interrupt_goal("the session was stopped");
        self.end_queued(|_| true, Outcome::Cancelled, None);
        self.give_up_pushes("the session was stopped");
        self.fail_jobs(|job| !job.started, "the session was stopped");
        if self.session().settings.in_terminal() {
            self.close_terminal_turn("the session was stopped");
        }
        self.cancel_running();
        let Some(run) = self.session().run.clone() else {
            return Accepted::Stopping(None);
        };
        if run.stop != Some(files) && run.stop != Some(Stop::Discard) {
            self.emit(Event::RunStopping(RunStopping { files }));
        }
        Accepted::Stopping(Some(run.id))
    }

    pub(super) fn archive(&mut self) -> Accepted {
        let stopping = self.stop(Stop::Save);
        if !self.session().archived {
            self.emit(Event::SessionArchived(Empty {}));
        }
        stopping
    }

    pub(super) fn unarchive(&mut self) -> Accepted {
        if self.session().archived {
            self.emit(Event::SessionUpdated(SessionUpdated {
                archived: Some(false),
                ..SessionUpdated::default()
            }));
        }
        Accepted::Done
    }

    pub(super) fn destroy(&mut self) -> Accepted {
        let stopping = self.stop(Stop::Discard);
        if self.session().life == Life::Live {
            self.remove_goal();
            self.give_up(PushPurpose::PullRequest, "the session was destroyed");
            self.emit(Event::SessionDestroyed(Empty {}));
        }
        stopping
    }

    pub(super) fn recover(&mut self) -> Accepted {
        self.emit(Event::Fault(Fault::new("recover", super::RESTORED)));
        self.interrupt_goal(super::RESTORED);
        self.give_up_pushes(super::RESTORED);
        self.fail_jobs(|_| true, super::RESTORED);
        self.finish(
            Ending::Interrupted(super::RESTORED.into()),
            Usage::default(),
            None,
        );
        self.end_queued(|_| true, Outcome::Interrupted, Some(super::RESTORED.into()));
        if self.session().run.is_some() {
            self.end_run(RunEnded::because(EndReason::Lost), None);
        }
        Accepted::Done
    }

    pub(super) fn expire(&mut self, unchanged_since: Millis) -> Result<Accepted, Refusal> {
        let session = self.session();
        if session.has_work() || session.updated_at > unchanged_since {
            return Err(Refusal::Busy);
        }
        Ok(self.purge())
    }

    /// An attempt's task has the same text, and so have that task's other attempts.
    pub(super) fn purge_with_task(&mut self) -> Accepted {
        if let Some(task) = self.session().settings.task_id.clone() {
            self.log.follow_ups.push(FollowUp::PurgeTask(task));
        }
        self.purge()
    }

    /// The tombstone replaces the whole state, so whatever still runs loses its lease with it.
    fn purge(&mut self) -> Accepted {
        self.destroy();
        if self.session().run.is_some() {
            self.end_run(RunEnded::because(EndReason::Stopped), None);
        }
        let session = self.session();
        self.emit(Event::SessionPurged(SessionPurged {
            adapter: session.settings.adapter.clone(),
            pool: session.settings.pool.clone(),
            workspace_id: session.settings.workspace_id.clone(),
            owner: session.owner.clone(),
            spending: DailyUsage::fitted(&session.spending),
        }));
        Accepted::Done
    }
}

fn clean_title(title: &str) -> String {
    limit::first_chars(title.trim(), limit::TITLE_CHARS).replace(char::is_control, " ")
}
