//! How events change the progress of a session's pull request.

use super::{OpenRequest, PullRequestChanged, PullRequestProgress, PushPurpose, ReviewRound};
use crate::{Event, Origin, PullRequestState, Recorded, Session, TurnId, WorkspacePushed, limit};

impl Session {
    /// It comes before the rest of the fold, which forgets the turn or the job that an event ends.
    pub(crate) fn evolve_pull_request(&mut self, recorded: &Recorded) {
        if let Event::PullRequestRequested(asked) = &recorded.event {
            self.pull_request.get_or_insert_default().request = Some(OpenRequest {
                seq: recorded.seq,
                since: recorded.time,
                asked: asked.clone(),
            });
        }
        let Some(mut progress) = self.pull_request.take() else {
            return;
        };
        let ended_job = recorded.event.ended_job();
        let ended_job = self.jobs.iter().find(|open| Some(open.id) == ended_job);
        let purpose = ended_job.and_then(|open| open.job.push_purpose());
        match &recorded.event {
            Event::SessionDestroyed(_) => return,
            Event::PullRequestOpened(changed) | Event::PullRequestUpdated(changed) => {
                progress.change(changed);
            }
            Event::PullRequestFailed(_) | Event::WorkspaceUnchanged(_) => {
                progress.request = None;
                progress.failed_pushes = 0;
            }
            Event::PullRequestReviewed(reviewed) => {
                progress.begin_round(reviewed.turn_id, &reviewed.commit);
                progress.heard_comments.extend(reviewed.comments.clone());
                progress.heard_checks.extend(reviewed.checks.clone());
            }
            Event::PullRequestAnswered(_) => progress.round = None,
            Event::TurnEnded(ended) if self.origin_of(ended.turn_id) == Some(Origin::Review) => {
                if let Some(round) = &mut progress.round {
                    round.outcome = Some(ended.outcome);
                    round.closing_text =
                        limit::first_chars(&ended.final_text, limit::REPLY_CHARS).into();
                }
            }
            Event::WorkspacePushed(pushed) => progress.note_push(pushed, purpose),
            Event::JobFailed(failed) if purpose.is_some() => {
                progress.failed_pushes += 1;
                if let Some(round) = &mut progress.round
                    && purpose == Some(PushPurpose::Review)
                {
                    round.push_error = Some(failed.error.clone());
                }
            }
            _ => {}
        }
        self.pull_request = Some(progress);
    }

    /// Of a turn that runs or waits.
    fn origin_of(&self, id: TurnId) -> Option<Origin> {
        if let Some(turn) = &self.turn
            && turn.id == id
        {
            return Some(turn.origin);
        }
        Some(self.queue.iter().find(|turn| turn.id == id)?.origin)
    }
}

impl PullRequestProgress {
    fn change(&mut self, changed: &PullRequestChanged) {
        let new = &changed.pull_request;
        if changed.requested
            && let Some(request) = self.request.take()
        {
            self.sender = request.asked.sender;
        }
        let old_number = self.opened.as_ref().map(|old| old.number);
        if old_number != Some(new.number) {
            self.heard_comments.clear();
            self.heard_checks.clear();
        }
        if new.state != PullRequestState::Open {
            self.round = None;
        }
        self.opened = Some(new.clone());
    }

    fn begin_round(&mut self, turn_id: TurnId, commit: &str) {
        self.round = Some(ReviewRound {
            turn_id,
            outcome: None,
            closing_text: String::new(),
            pushed: None,
            push_error: None,
        });
        self.failed_pushes = 0;
        if self.commit_of_heard_checks != commit {
            self.commit_of_heard_checks = commit.into();
            self.heard_checks.clear();
        }
        if let Some(opened) = &mut self.opened {
            opened.rounds += 1;
        }
    }

    fn note_push(&mut self, pushed: &WorkspacePushed, purpose: Option<PushPurpose>) {
        let own_branch = self.opened.as_ref().map(|opened| &opened.branch);
        if purpose.is_none() && own_branch != Some(&pushed.branch) {
            return;
        }
        let earlier = self.commit.replace(pushed.commit.clone());
        self.base.clone_from(&pushed.base);
        self.failed_pushes = 0;
        if let Some(round) = &mut self.round {
            round.push_error = None;
            if earlier != self.commit {
                round.pushed.clone_from(&self.commit);
            }
        }
    }
}
