//! Tells a gateway that is slow by right from one that will never answer.
//!
//! A frozen process keeps its connections open, and a call may rightly wait for many minutes. So
//! while one waits, the client asks `/healthz`. Behind a load balancer another gateway may answer
//! that, so each call also has a deadline.

use std::time::Duration;

use daybook_api::{
    Action,
    action::{
        ArchiveSession, CancelTask, DestroySession, DiffWorkspace, Info, ListFiles, PurgeSession,
        PurgeTask, PushWorkspace, RunShell, StopSession,
    },
};
use daybook_domain::Fields;
use reqwest::{RequestBuilder, Response};
use tokio::time::sleep;

use crate::{Client, Error, Result};

/// What any call may take, beside what it waits for: a leader, and some slow queries.
pub const ANSWER_TIME: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// The actions that wait without being asked to, and the longest that a gateway lets them.
const SLOW_ACTIONS: &[(Info, Duration)] = &[
    (RunShell::INFO, Duration::from_mins(35)),
    (PushWorkspace::INFO, Duration::from_mins(35)),
    (ListFiles::INFO, Duration::from_mins(35)),
    (DiffWorkspace::INFO, Duration::from_mins(2)),
    (StopSession::INFO, Duration::from_mins(2)),
    (ArchiveSession::INFO, Duration::from_mins(2)),
    (DestroySession::INFO, Duration::from_mins(3)),
    (PurgeSession::INFO, Duration::from_mins(5)),
    (CancelTask::INFO, Duration::from_mins(2)),
    (PurgeTask::INFO, Duration::from_mins(5)),
];

/// The longest that a gateway which works takes over this call.
pub fn answer_time(action: &Info, arg: &str) -> Duration {
    let slow = SLOW_ACTIONS
        .iter()
        .find(|(info, _)| info.name == action.name);
    if let Some((_, wait)) = slow {
        return ANSWER_TIME + *wait;
    }
    let arg: Fields = serde_json::from_str(arg).unwrap_or_default();
    let wait = Duration::from_millis(arg.get("waitMs").unwrap_or(0));
    ANSWER_TIME + wait.min(LONGEST_WAIT)
}

impl Client {
    /// Returns once the response begins, or it is clear that none will.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        timeout: Duration,
    ) -> Result<Response> {
        tokio::select! {
            biased;
            response = request.send() => response.map_err(|error| self.unreachable(&error)),
            () = self.until_frozen() => Err(self.silent_for(self.probe_timeout)),
            () = sleep(timeout) => Err(self.silent_for(timeout)),
        }
    }

    pub(crate) fn silent_for(&self, time: Duration) -> Error {
        Error::Unreachable {
            url: self.url.clone(),
            cause: format!("it has not answered for {time:?}"),
        }
    }

    /// Only silence counts. A gateway that shuts down refuses new connections while it finishes its
    /// calls, and a proxy may not pass `/healthz` on.
    async fn until_frozen(&self) {
        loop {
            sleep(self.probe_timeout / 2).await;
            let probe = self.http.get(format!("{}/healthz", self.url));
            if let Err(error) = probe.timeout(self.probe_timeout).send().await
                && error.is_timeout()
            {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use daybook_api::action::{GetTurn, ListSessions};

    use super::*;

    #[tokio::test]
    async fn a_call_ends_at_its_deadline_though_no_probe_has_failed() {
        let never_accepts = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", never_accepts.local_addr().unwrap());
        let client = Client::new(&url, "token").unwrap();

        let sent = client.send(client.post("/"), Duration::from_millis(50));

        let error = sent.await.unwrap_err().to_string();
        assert!(error.ends_with("has not answered for 50ms"), "{error}");
    }

    #[test]
    fn a_call_has_time_for_what_it_waits_for() {
        let minutes = |action, arg| answer_time(&action, arg).as_secs() / 60;
        assert_eq!(minutes(ListSessions::INFO, "{}"), 1);
        assert_eq!(minutes(GetTurn::INFO, r#"{"waitMs": 300000}"#), 6);
        assert_eq!(minutes(GetTurn::INFO, r#"{"waitMs": 99999999999}"#), 11);
        assert_eq!(minutes(RunShell::INFO, "{}"), 36);
    }
}
