//! A pull request is asked for, pushed, opened and followed. Each round of feedback is one turn,
//! one push and one reply.

use std::time::Duration;

use super::Draft;
use crate::{
    Accepted, Author, Event, Fault, Feedback, FollowUp, ForgeReport, Job, JobQueued, Millis,
    OpenRequest, Origin, Outcome, Prompt, PullRequest, PullRequestChanged, PullRequestFailed,
    PullRequestOptions, PullRequestRequested, PullRequestReviewed, PullRequestState, PushAttempts,
    PushPurpose, Refusal, Requester, Right, RunStopping, Seq, Sighting, Stop, TurnEnded, TurnRef,
    limit,
};

/// How long a push that no caller waits for may wait for a runner.
const UNATTENDED_WAIT: Duration = Duration::from_hours(24);

impl Draft<'_> {
    /// `own_branch` is the session's default.
    pub(super) fn open_pull_request(
        &mut self,
        options: PullRequestOptions,
        own_branch: String,
        start_by: Millis,
        requester: &Requester,
    ) -> Result<Accepted, Refusal> {
        let current = self.session().open_pull_request();
        // It grants more rounds, whose words the agent acts on.
        if options.follow.or(current.map(|opened| opened.follow)) == Some(true) {
            self.session().permit(requester, Right::Prompt)?;
        }
        let current = current.map(|opened| opened.branch.clone());
        if let (Some(current), Some(named)) = (&current, &options.branch)
            && current != named
        {
            return Err(Refusal::OtherBranch(current.clone()));
        }
        let principal = requester.principal.as_ref();
        let person = principal.and_then(|principal| principal.person.clone());
        let asked = PullRequestRequested {
            branch: current.or(options.branch.clone()).unwrap_or(own_branch),
            options,
            asked_by: requester.actor.name().into(),
            sender: principal.cloned(),
            unattended: false,
        };
        self.request(asked, person.or(requester.actor.author()), start_by)
    }

    /// Asks for the role's pull request, if it has one. Returns whether the run is needed for that.
    pub(super) fn open_for_task(&mut self, ended: &TurnEnded) -> bool {
        let session = self.session();
        let Some(mut options) = session.settings.pull_request.clone() else {
            return false;
        };
        if ended.outcome != Outcome::Done {
            return false;
        }
        if options.body.is_none() {
            options.body = PullRequestRequested::body_of_task(&ended.final_text);
        }
        let current = session.open_pull_request();
        let current = current.map(|opened| opened.branch.clone());
        let asked = PullRequestRequested {
            branch: current.or(options.branch.clone()).unwrap_or_default(),
            options,
            asked_by: session.owner.clone(),
            sender: session.sharing.owner.clone(),
            unattended: true,
        };
        let Err(refusal) = self.request(asked, None, self.context.now.plus(UNATTENDED_WAIT)) else {
            return true;
        };
        let fault = Fault::new(Fault::PULL_REQUEST, refusal.to_string());
        self.emit(Event::Fault(fault.clone()));
        self.tell_task(fault);
        false
    }

    pub(super) fn forge_report(&mut self, report: ForgeReport) -> Result<Accepted, Refusal> {
        match report {
            ForgeReport::Opened {
                request,
                url,
                number,
            } => self.note_opened(request, url, number),
            ForgeReport::NotOpened { request, error } => {
                if self.request_at(request).is_some() {
                    self.give_up(PushPurpose::PullRequest, &error);
                }
            }
            ForgeReport::Reachable => self.repeat_failed_pushes(),
            ForgeReport::Seen(sighting) => self.note_sighting(sighting),
            ForgeReport::Feedback(feedback) => self.begin_round(feedback)?,
            ForgeReport::Answered(turn_id) => {
                let round = self.session().round_for_forge();
                if round.is_some_and(|round| round.turn_id == turn_id) {
                    self.emit(Event::PullRequestAnswered(TurnRef { turn_id }));
                }
            }
        }
        Ok(Accepted::Done)
    }

    /// For a push that nobody waits for. No limit on jobs refuses it, or a turn's work would not
    /// reach its pull request.
    pub(super) fn queue_own_push(&mut self, purpose: PushPurpose) {
        let session = self.session();
        let branch = match purpose {
            PushPurpose::PullRequest => self.open_request().map(|request| &request.asked.branch),
            PushPurpose::Review => session.open_pull_request().map(|opened| &opened.branch),
        };
        let Some(branch) = branch else { return };
        let job = Job::Push {
            branch: branch.clone(),
            message: None,
            author: None,
            contributors: session.contributors.clone(),
            purpose: Some(purpose),
        };
        self.emit(Event::JobQueued(JobQueued {
            job_id: session.next_job,
            job,
            start_by: self.context.now.plus(UNATTENDED_WAIT),
        }));
    }

    /// One that a caller waits for is not repeated.
    pub(super) fn after_failed_push(&mut self, purpose: PushPurpose, error: &str) {
        let is_awaited = purpose == PushPurpose::PullRequest
            && self
                .open_request()
                .is_some_and(|request| !request.asked.unattended);
        let attempts = self.push_attempts(purpose);
        if is_awaited || attempts.is_some_and(|push| push.failures >= limit::FAILED_PUSHES) {
            self.give_up(purpose, error);
        }
    }

    /// So that no push starts another run.
    pub(super) fn give_up_pushes(&mut self, why: &str) {
        for purpose in PushPurpose::ALL {
            if self.session().has_push_for(purpose) || self.awaits_repeat(purpose) {
                self.give_up(purpose, why);
            }
        }
    }

    pub(super) fn give_up(&mut self, purpose: PushPurpose, error: &str) {
        if self
            .push_attempts(purpose)
            .is_none_or(|push| push.is_given_up)
        {
            return;
        }
        let fault = Fault::new(Fault::PULL_REQUEST, error);
        let mut turn_id = None;
        if purpose == PushPurpose::Review {
            let progress = self.session().pull_request.as_ref();
            turn_id = progress.and_then(|progress| Some(progress.round.as_ref()?.turn_id));
        } else if self
            .open_request()
            .is_some_and(|request| request.asked.unattended)
        {
            self.tell_task(fault.clone());
        }
        self.emit(Event::PullRequestFailed(PullRequestFailed {
            turn_id,
            error: fault.reason,
        }));
    }

    /// An attempt's agent was kept for the push alone.
    pub(super) fn close_idle_attempt(&mut self) {
        let session = self.session();
        if session.settings.task_id.is_some() && session.has_idle_run() {
            self.emit(Event::RunStopping(RunStopping { files: Stop::Save }));
        }
    }

    fn request(
        &mut self,
        asked: PullRequestRequested,
        author: Option<Author>,
        start_by: Millis,
    ) -> Result<Accepted, Refusal> {
        self.check_open()?;
        let session = self.session();
        session.settings.files.forge_access()?;
        // A push that was given up may still be running.
        if self.open_request().is_some() || session.has_push_for(PushPurpose::PullRequest) {
            return Err(Refusal::PullRequestUnderWay);
        }
        let push = Job::Push {
            branch: asked.branch.clone(),
            message: None,
            author,
            contributors: Vec::new(),
            purpose: Some(PushPurpose::PullRequest),
        };
        let accepted = self.queue_job(push, start_by)?;
        self.emit(Event::PullRequestRequested(asked));
        Ok(accepted)
    }

    fn repeat_failed_pushes(&mut self) {
        for purpose in PushPurpose::ALL {
            if self.awaits_repeat(purpose) {
                self.queue_own_push(purpose);
            }
        }
    }

    fn awaits_repeat(&self, purpose: PushPurpose) -> bool {
        let attempts = self.push_attempts(purpose);
        attempts.is_some_and(PushAttempts::is_to_be_repeated)
            && !self.session().has_push_for(purpose)
    }

    fn push_attempts(&self, purpose: PushPurpose) -> Option<&PushAttempts> {
        self.session().pull_request.as_ref()?.attempts(purpose)
    }

    fn open_request(&self) -> Option<&OpenRequest> {
        self.session().pull_request.as_ref()?.request.as_ref()
    }

    fn request_at(&self, seq: Seq) -> Option<&OpenRequest> {
        let request = self.session().request_for_forge();
        request.filter(|request| request.seq == seq)
    }

    fn tell_task(&mut self, fault: Fault) {
        if let Some(task) = self.session().settings.task_id.clone() {
            self.log.follow_ups.push(FollowUp::AddFault(task, fault));
        }
    }

    fn note_opened(&mut self, request: Seq, mut url: String, number: u64) {
        let Some(OpenRequest { asked, .. }) = self.request_at(request) else {
            return;
        };
        let earlier = self.session().open_pull_request();
        let same = earlier.filter(|earlier| earlier.number == number);
        let follow = asked.options.follow.or(same.map(|same| same.follow));
        let max_rounds = asked
            .options
            .max_rounds
            .or(same.map(|same| same.max_rounds));
        limit::truncate(&mut url, limit::URL_BYTES);
        let pull_request = PullRequest {
            url,
            number,
            state: PullRequestState::Open,
            checks: same.map(|same| same.checks.clone()).unwrap_or_default(),
            branch: asked.branch.clone(),
            follow: follow.unwrap_or(false),
            rounds: 0,
            max_rounds: max_rounds.unwrap_or(limit::DEFAULT_REVIEW_ROUNDS),
            problem: None,
        };
        let changed = PullRequestChanged {
            pull_request,
            requested: true,
        };
        self.emit(match same {
            Some(_) => Event::PullRequestUpdated(changed),
            None => Event::PullRequestOpened(changed),
        });
    }

    fn note_sighting(&mut self, sighting: Sighting) {
        let known = self.session().open_pull_request();
        let Some(known) = known.filter(|known| known.number == sighting.number) else {
            return;
        };
        let pull_request = known.after(sighting);
        if pull_request == *known {
            return;
        }
        let is_over = pull_request.follow && pull_request.state != PullRequestState::Open;
        self.emit(Event::PullRequestUpdated(PullRequestChanged {
            pull_request,
            requested: false,
        }));
        if is_over {
            self.archive();
        }
    }

    fn begin_round(&mut self, mut feedback: Feedback) -> Result<(), Refusal> {
        let session = self.session();
        let (Some(progress), Some(opened)) = (session.listening(), session.pull_request()) else {
            return Ok(());
        };
        let Feedback {
            commit,
            comments,
            failures,
            ..
        } = &mut feedback;
        comments.retain(|comment| progress.is_new_comment(comment));
        failures.retain(|failure| progress.is_new_failure(commit, &failure.name));
        feedback.cut_to_fit();
        if feedback.is_empty() || feedback.number != opened.number {
            return Ok(());
        }
        if progress.has_heard_too_many() {
            return Err(Refusal::TooManyComments);
        }
        self.check_room(progress.sender.as_ref())?;

        let text = feedback.prompt(opened, progress);
        let prompt = Prompt::text_from(progress.sender.clone(), &text);
        let turn_id = self.queue(prompt, Origin::Review, false);
        let comments = feedback.comments.into_iter().map(|comment| comment.id);
        let checks = feedback.failures.into_iter().map(|failure| failure.name);
        self.emit(Event::PullRequestReviewed(PullRequestReviewed {
            turn_id,
            comments: comments.collect(),
            checks: checks.collect(),
            commit: feedback.commit,
        }));
        Ok(())
    }
}
