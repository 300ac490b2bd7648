//! Stops the agent when its run ends, and still reports what it says meanwhile.

use std::time::Duration;

use daybook_acp::Incoming;
use daybook_domain::EndReason;
use tokio::time::timeout;

use super::MainLoop;
use crate::run::end::RunEnd;

/// How long each step may take: the cancel, `session/close`, the end of its input, and SIGTERM.
const STEP_TIMEOUT: Duration = Duration::from_secs(2);

impl MainLoop {
    /// A turn that is still open ends with the run, after the last checkpoint.
    pub(super) async fn stop_agent(&mut self, end: &mut RunEnd) {
        if !matches!(end.reason, EndReason::Exited | EndReason::StartFailed) {
            self.ask_agent_to_exit().await;
        }
        if let Some(agent) = &mut self.agent {
            agent.process.kill().await;
        }
        if let Some(turn) = self.close_turn() {
            turn.trace.fail("interrupted");
            end.steers_heard = self.steers_heard();
        }
        self.agent = None;
    }

    async fn ask_agent_to_exit(&mut self) {
        if self.turn.is_some() {
            self.cancel_turn();
            self.report_until(|message| matches!(message, Incoming::TurnEnd(_)))
                .await;
        }
        if let Some(agent) = &mut self.agent
            && let Some(request) = agent.acp.close_session()
        {
            self.report_until(
                |message| matches!(message, Incoming::Reply(id, _) if *id == request),
            )
            .await;
        }
        if let Some(agent) = &mut self.agent {
            agent.acp.close_stdin();
        }
        let has_exited = self.report_until_exit().await;
        if !has_exited && let Some(agent) = &self.agent {
            agent.process.terminate();
            self.report_until_exit().await;
        }
    }

    /// Returns whether the agent's output ended in time.
    async fn report_until_exit(&mut self) -> bool {
        self.report_until(|_| false).await
    }

    /// Returns whether the awaited message, or the end of the agent's output, came in time.
    async fn report_until(&mut self, is_awaited: impl Fn(&Incoming) -> bool) -> bool {
        let report_all = async {
            while let Some(agent) = &mut self.agent {
                self.run.outbox.wait_for_room().await;
                let message = agent.acp.next().await;
                if matches!(message, Incoming::Gone(_)) || is_awaited(&message) {
                    return;
                }
                self.report(message).await;
            }
        };
        timeout(STEP_TIMEOUT, report_all).await.is_ok()
    }
}
