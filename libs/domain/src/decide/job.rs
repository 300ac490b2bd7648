//! A job is queued, started at most once, and ended once.

use super::Draft;
use crate::{
    Accepted, Event, Files, Job, JobFailed, JobId, JobQueued, JobRef, Millis, OpenJob, PushPurpose,
    Refusal, limit,
};

impl Draft<'_> {
    pub(super) fn queue_job(
        &mut self,
        mut job: Job,
        start_by: Millis,
    ) -> Result<Accepted, Refusal> {
        self.check_open()?;
        let session = self.session();
        if matches!(job, Job::ListOptions {}) && session.options.choices_at.is_some() {
            return Ok(Accepted::Done);
        }
        let since = self.log.head;
        // One serves any number of readers.
        if matches!(job, Job::OpenFiles {} | Job::ListOptions {})
            && let Some(open) = session.jobs.iter().find(|open| open.job == job)
        {
            return Ok(Accepted::Job { id: open.id, since });
        }
        if session.jobs.len() >= limit::OPEN_JOBS {
            return Err(Refusal::TooManyJobs);
        }
        if let Job::Push {
            branch,
            contributors,
            ..
        } = &mut job
        {
            contributors.clone_from(&session.contributors);
            let Files::Clone(clone) = &session.settings.files else {
                return Err(Refusal::NotAClone);
            };
            clone.check_push(branch, None)?;
        }
        let id = session.next_job;
        self.emit(Event::JobQueued(JobQueued {
            job_id: id,
            job,
            start_by,
        }));
        Ok(Accepted::Job { id, since })
    }

    pub(super) fn start_job(&mut self, job_id: JobId) {
        let session = self.session();
        let is_waiting = session
            .jobs
            .iter()
            .any(|job| job.id == job_id && !job.started);
        if is_waiting && !session.is_stopping() {
            self.emit(Event::JobStarted(JobRef { job_id }));
        }
    }

    pub(super) fn end_job(&mut self, id: JobId, result: Event) {
        let mut jobs = self.session().jobs.iter();
        let Some(open) = jobs.find(|job| job.id == id && job.started) else {
            self.invalid_report(format!(
                "job {id} was reported finished, but is not running"
            ));
            return;
        };
        let purpose = open.job.push_purpose();
        self.record_job_end(result, purpose);
        if purpose.is_some() {
            self.close_idle_attempt();
        }
    }

    pub(super) fn expire_jobs(&mut self) {
        let now = self.context.now;
        self.fail_jobs(
            |job| !job.started && job.start_by <= now,
            "no runner started it in time, so it did not run",
        );
    }

    pub(super) fn fail_jobs(&mut self, which: impl Fn(&OpenJob) -> bool, error: &str) {
        let jobs = self.session().jobs.iter().filter(|job| which(job));
        let failing: Vec<_> = jobs
            .map(|open| (open.id, open.job.push_purpose()))
            .collect();
        for (job_id, purpose) in failing {
            let error = error.into();
            self.record_job_end(Event::JobFailed(JobFailed { job_id, error }), purpose);
        }
    }

    fn record_job_end(&mut self, result: Event, purpose: Option<PushPurpose>) {
        let error = match &result {
            Event::JobFailed(failed) => Some(failed.error.clone()),
            _ => None,
        };
        self.emit(result);
        if let Some(error) = error
            && let Some(purpose) = purpose
        {
            self.after_failed_push(purpose, &error);
        }
    }
}
