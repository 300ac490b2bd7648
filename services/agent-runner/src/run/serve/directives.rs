//! Carries out directives: announces turns, prompts them once, cancels them, and starts jobs.

use std::path::Path;

use anyhow::{Context, Result};
use daybook_bus::{BlobKind, DirectiveMessage};
use daybook_domain::{EndReason, Ending, Fields, OpenJob, Prompt, Report, Stage, TurnId, Usage};
use daybook_telemetry::trace::TurnTrace;
use tokio::time::Instant;

use super::{Flow, Server, Turn};
use crate::{
    goal_tool::DECLARATION_FILE,
    run::{
        Leaving,
        agent::{self},
        jobs,
        place::Place,
    },
};

/// A prompt as it goes to the agent.
pub(super) struct Input {
    blocks: Vec<Fields>,
    traceparent: Option<String>,
}

impl Server {
    /// Brings about what the newest directive states.
    pub(super) async fn obey(&mut self) -> Flow {
        let Some(DirectiveMessage { directive, prompt }) = self.order.clone() else {
            return Flow::Continue(());
        };
        if let Some(agent) = &mut self.agent {
            directive
                .answers
                .iter()
                .for_each(|(request, answer)| agent.acp.answer(*request, answer));
        }
        self.begun_jobs
            .retain(|id| directive.jobs.iter().any(|job| job.id == *id));
        for OpenJob {
            id, job, started, ..
        } in directive.jobs
        {
            if !started && self.drain_deadline.is_none() {
                self.place.outbox.push(Report::JobStarting(id));
            } else if started && self.begun_jobs.insert(id) {
                self.jobs.spawn(jobs::run(self.place.clone(), id, job));
            }
        }

        let announced = self
            .announced
            .take()
            .filter(|(id, _)| directive.turn.is_some_and(|(turn, _)| turn == *id));
        match (directive.turn, announced) {
            (Some((id, Stage::Offered(_))), announced) => {
                return self.announce(id, announced, prompt).await;
            }
            (Some((id, Stage::Started)), Some((_, input))) => self.prompt(id, input),
            // It was cancelled, or overtaken and then let start after all, when its prompt was no longer here.
            (Some((id, Stage::Started | Stage::Cancelling)), _) if self.answered != Some(id) => {
                self.answered = Some(id);
                let ending = Ending::Interrupted("it never reached the agent".into());
                self.place.outbox.push(Report::Finished {
                    turn: id,
                    ending,
                    usage: Usage::default(),
                });
            }
            (Some((id, Stage::Cancelling)), None) if self.output.turn == Some(id) => self.cancel(),
            (Some((_, Stage::Started | Stage::Cancelling)), _) | (None, _) => {}
        }
        Flow::Continue(())
    }

    /// Says that the turn could start. It is said again for each directive that still offers it, in case another
    /// turn was ahead of it when the first report arrived.
    async fn announce(
        &mut self,
        id: TurnId,
        announced: Option<(TurnId, Input)>,
        prompt: Option<Prompt>,
    ) -> Flow {
        if announced.is_none() && self.drain_deadline.is_some() {
            return Flow::Continue(());
        }
        if self.agent.is_none() {
            if self.starting.is_empty() {
                self.starting.spawn(agent::start(self.place.clone()));
            }
            return Flow::Continue(());
        }
        self.announced = match announced {
            Some(announced) => Some(announced),
            None => match read_prompt(&self.place, prompt).await {
                Ok(input) => Some((id, input)),
                Err(error) => {
                    return Flow::Break(Leaving::after(
                        EndReason::StartFailed,
                        format!("cannot read the prompt: {error:#}"),
                    ));
                }
            },
        };
        self.place.outbox.push(Report::Starting(id));
        Flow::Continue(())
    }

    fn prompt(
        &mut self,
        id: TurnId,
        Input {
            blocks,
            traceparent,
        }: Input,
    ) {
        let Some(agent) = &mut self.agent else { return };
        let (history, instructions) = agent.briefing.clone().unwrap_or_default();
        let has_caught_up = history.is_none();
        self.output.end_message();
        (self.output.turn, self.answered) = (Some(id), Some(id));
        self.place.inside.remove(Path::new(DECLARATION_FILE));
        agent.acp.prompt(
            &history
                .into_iter()
                .chain(blocks)
                .chain(instructions)
                .collect::<Vec<_>>(),
        );
        if has_caught_up {
            self.note_agent_session();
        }
        let now = Instant::now();
        let (adapter, session) = (
            &self.place.assignment.settings.adapter,
            &self.place.supplier.run.session.id,
        );
        let trace = TurnTrace::start(adapter, session, id, traceparent.as_deref());
        self.turn = Some(Turn {
            id,
            trace,
            last_output: now,
            last_checkpoint: now,
            said_something: false,
            cancelled_at: None,
        });
    }

    pub(super) fn cancel(&mut self) {
        if let Some((turn, agent)) = self
            .turn
            .as_mut()
            .filter(|turn| turn.cancelled_at.is_none())
            .zip(self.agent.as_mut())
        {
            turn.cancelled_at = Some(Instant::now());
            agent.acp.cancel();
        }
    }
}

async fn read_prompt(place: &Place, prompt: Option<Prompt>) -> Result<Input> {
    let Prompt {
        input,
        blob,
        traceparent,
    } = prompt.context("it did not come with its turn")?;
    let Some(blob) = blob else {
        return Ok(Input {
            blocks: serde_json::from_str(input.text())?,
            traceparent,
        });
    };
    let mut payload = Vec::new();
    place
        .supplier
        .download(BlobKind::Payload, &blob, &mut payload)
        .await?;
    Ok(Input {
        blocks: serde_json::from_slice::<Fields>(&payload)?
            .get("input")
            .context("its blob has no input")?,
        traceparent,
    })
}
