//! Turns a run's reports into events. One that makes no sense becomes a fault, so that the reports
//! behind it still count.

use super::Draft;
use crate::{
    Checkpoint, Delta, Event, Fault, Fields, JobRef, ModelRetrying, Ready, Report, RunReady,
    TurnId, TurnRef, UpdateKind, limit,
};

impl Draft<'_> {
    pub(super) fn report(&mut self, mut report: Report) {
        report.cut_to_fit();
        match report {
            Report::Ready(ready) => self.ready(ready),
            Report::Starting(_) | Report::JobStarting(_) if self.run_has_wrong_network() => {
                self.replace_run();
            }
            Report::Starting(_) | Report::CannotStart(..) if self.run_has_wrong_rules() => {
                self.replace_run();
            }
            Report::Starting(offer) => self.start(offer),
            Report::CannotStart(offer, error) => {
                if self.session().still_offers(offer) {
                    self.fail_queued(offer.turn, error);
                }
            }
            Report::Retrying(turn, detail) => self.note_retry(turn, detail),
            Report::Text(delta) => self.emit_text(Event::Text, delta),
            Report::Reasoning(delta) => self.emit_text(Event::Reasoning, delta),
            Report::Update { turn, kind, fields } => self.update(turn, kind, fields),
            Report::Asked {
                request,
                outstanding,
                ask,
            } => self.open_interaction(request, outstanding, ask),
            Report::Withdrawn(request) => self.close_interactions(|open| open.request == request),
            Report::Declared(declaration) => self.declare_goal(&declaration),
            Report::ModelCalled(mut call) => {
                call.turn_id = self.running(call.turn_id);
                self.emit(Event::ModelCalled(call));
            }
            Report::NetworkRefused(mut refused) => {
                refused.turn_id = self.running(refused.turn_id);
                self.emit(Event::NetworkRefused(refused));
            }
            Report::Finished {
                turn,
                ending,
                usage,
                saved,
                steers_heard,
            } => match self.running(Some(turn)) {
                Some(_) => self.finish_saved(ending, usage, saved, Some(steers_heard)),
                None => self.invalid_report(format!(
                    "turn {turn} was reported finished, but is not running"
                )),
            },
            Report::Checkpointed(checkpoint) => self.save_checkpoint(checkpoint),
            Report::JobStarting(job) => self.start_job(job),
            Report::ShellRan(ran) => match ran.job_id {
                Some(job) => self.end_job(job, Event::ShellRan(ran)),
                None => self.emit(Event::ShellRan(ran)),
            },
            Report::Pushed(pushed) => self.end_job(pushed.job_id, Event::WorkspacePushed(pushed)),
            Report::NothingToPush(job_id) => {
                self.end_job(job_id, Event::WorkspaceUnchanged(JobRef { job_id }));
            }
            Report::FilesOpened(job_id) => {
                self.end_job(job_id, Event::FilesOpened(JobRef { job_id }));
            }
            Report::FileWritten(written) => {
                self.end_job(written.job_id, Event::FileWritten(written));
            }
            Report::JobFailed(failed) => self.end_job(failed.job_id, Event::JobFailed(failed)),
            Report::Fault(fault) => self.emit(Event::Fault(fault)),
            Report::Ended {
                ended,
                steers_heard,
            } => self.end_run(ended, Some(steers_heard)),
        }
    }

    fn ready(&mut self, ready: Ready) {
        let session = self.session();
        let Some(run) = &session.run else { return };
        let mut lost_turns = session.unsaved_turns.clone();
        // A turn that first had to ask about the project has started before its agent.
        lost_turns.retain(|turn| !ready.kept_folder && Some(*turn) != session.running_turn_id());
        self.emit(Event::RunReady(RunReady {
            runner: run.runner.clone(),
            restored: ready.restored,
            reason: ready.reason,
            lost_turns,
            missing: ready.missing,
            sandbox: ready.sandbox,
            can_steer: ready.can_steer,
            made_to_ask: ready.made_to_ask,
            folders: ready.folders,
            options: Some(ready.options),
            job_id: session.job_that_lists_options(),
        }));
    }

    fn note_retry(&mut self, turn_id: TurnId, detail: Option<String>) {
        let running = self.session().turn.as_ref();
        let Some(turn) = running.filter(|turn| turn.id == turn_id) else {
            return;
        };
        if detail != turn.retry.as_ref().and_then(|retry| retry.detail.clone()) {
            self.emit(match detail {
                Some(detail) => Event::ModelRetrying(ModelRetrying { turn_id, detail }),
                None => Event::ModelRecovered(TurnRef { turn_id }),
            });
        }
    }

    pub(super) fn save_checkpoint(&mut self, checkpoint: Checkpoint) {
        let bytes = checkpoint.data.text().len();
        if bytes > limit::CHECKPOINT_NOTES_BYTES {
            self.invalid_report(format!("a checkpoint's data has {bytes} bytes"));
        } else if !self.session().is_discarding_files() {
            self.emit(Event::CheckpointSaved(checkpoint));
        }
    }

    pub(super) fn invalid_report(&mut self, reason: String) {
        self.emit(Event::Fault(Fault::new("report", reason)));
    }

    /// In as many events as it needs.
    pub(super) fn emit_text(&mut self, event: fn(Delta) -> Event, mut delta: Delta) {
        delta.turn_id = self.running(delta.turn_id);
        // Nearly every delta fits, and goes on without a copy.
        if delta.text.len() <= limit::DELTA_BYTES {
            self.emit(event(delta));
            return;
        }
        for piece in delta.pieces() {
            self.emit(event(piece));
        }
    }

    /// `turn`, if that is the one running.
    fn running(&self, turn: Option<TurnId>) -> Option<TurnId> {
        self.session()
            .running_turn_id()
            .filter(|id| Some(*id) == turn)
    }

    pub(super) fn update(&mut self, turn: Option<TurnId>, kind: UpdateKind, mut fields: Fields) {
        // These names are Daybook's own: an agent must not pass for another turn or for a caller.
        fields.remove("turn_id");
        fields.remove("actor");
        if let Some(id) = self.running(turn) {
            fields = fields.with("turn_id", &id);
        }
        self.emit(match kind {
            UpdateKind::ToolCall => Event::ToolCalled(fields),
            UpdateKind::ToolUpdate => Event::ToolUpdated(fields),
            UpdateKind::Plan => Event::PlanUpdated(fields),
            UpdateKind::Usage => Event::UsageUpdated(fields),
            UpdateKind::Other => Event::AgentUpdate(fields),
        });
    }
}
