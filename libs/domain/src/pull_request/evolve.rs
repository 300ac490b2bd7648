//! How events change the progress of a session's pull request.

use super::{
    OpenRequest, PullRequestChanged, PullRequestProgress, PushAttempts, PushPurpose, ReviewRound,
};
use crate::{
    Event, Millis, Origin, PullRequestState, Recorded, Session, TurnId, WorkspacePushed, limit,
};

impl Session {
    /// It comes before the rest of the fold, which forgets the turn or the job that an event ends.
    pub(crate) fn evolve_pull_request(&mut self, recorded: &Recorded) {
        if let Event::PullRequestRequested(asked) = &recorded.event {
            self.pull_request.get_or_insert_default().request = Some(OpenRequest {
                seq: recorded.seq,
                since: recorded.time,
                asked: asked.clone(),
                push: PushAttempts::default(),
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
            Event::SessionRewound(_) => progress.may_have_diverged = true,
            Event::PullRequestFailed(failed) if failed.turn_id.is_some() => {
                if let Some(round) = &mut progress.round {
                    round.push.error = Some(failed.error.clone());
                    round.push.is_given_up = true;
                }
            }
            Event::PullRequestFailed(_) | Event::WorkspaceUnchanged(_) => progress.request = None,
            Event::PullRequestReviewed(reviewed) => {
                progress.begin_round(reviewed.turn_id, &reviewed.commit, recorded.time);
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
            Event::JobFailed(failed) => {
                progress.may_have_diverged |= purpose.is_some();
                if let Some(attempts) = progress.attempts_mut(purpose) {
                    attempts.failures += 1;
                    attempts.error = Some(failed.error.clone());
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

    fn begin_round(&mut self, turn_id: TurnId, commit: &str, now: Millis) {
        self.round = Some(ReviewRound {
            turn_id,
            since: now,
            outcome: None,
            closing_text: String::new(),
            pushed: None,
            push: PushAttempts::default(),
        });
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
        self.may_have_diverged = false;
        if let Some(attempts) = self.attempts_mut(purpose) {
            attempts.error = None;
        }
        if let Some(round) = &mut self.round
            && earlier != self.commit
        {
            round.pushed.clone_from(&self.commit);
        }
    }

    fn attempts_mut(&mut self, purpose: Option<PushPurpose>) -> Option<&mut PushAttempts> {
        match purpose? {
            PushPurpose::PullRequest => self.request.as_mut().map(|request| &mut request.push),
            PushPurpose::Review => self.round.as_mut().map(|round| &mut round.push),
        }
    }
}
