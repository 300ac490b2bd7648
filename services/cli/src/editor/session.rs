//! One session that the editor has open. A single task handles its events and its prompts, so a prompt is answered
//! only after all of its updates, and is never taken for someone else's.

use std::{collections::HashMap, pin::pin, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use daybook_api::{
    CancelTurn, Code, NewPrompt, NoArg, Received,
    action::{CancelPrompt, ListPending, Respond, SubmitPrompt},
};
use daybook_client::Client;
use daybook_domain::{
    Conversation, Event, Fields, InteractionId, InteractionKind, Seq, SessionId, Step, TurnId,
    text_block,
};
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    link::{self, Link},
    updates,
};

pub enum Input {
    /// With the id of its request.
    Prompt(Option<String>, Vec<Fields>),
    Cancel,
}

pub struct Session {
    client: Client,
    id: SessionId,
    link: Arc<Link>,
    shows_forms: bool,
    /// The editor's own turns, each with its request.
    prompts: HashMap<TurnId, Option<String>>,
    conversation: Conversation,
    /// The request of each interaction that was put to the editor.
    asked: HashMap<InteractionId, Option<u64>>,
    answers: JoinSet<(InteractionId, Value)>,
}

impl Session {
    pub fn new(client: Client, id: SessionId, link: Arc<Link>, shows_forms: bool) -> Self {
        let (prompts, conversation, asked) = Default::default();
        Self {
            client,
            id,
            link,
            shows_forms,
            prompts,
            conversation,
            asked,
            answers: JoinSet::new(),
        }
    }

    /// Shows the events after `after`, and answers `opening` once those up to `head` are shown.
    pub async fn serve(
        mut self,
        after: Seq,
        head: Seq,
        mut opening: Option<String>,
        inputs: mpsc::Receiver<Input>,
    ) {
        let ended = self.follow(after, head, &mut opening, inputs).await;
        self.asked
            .values()
            .flatten()
            .for_each(|request| self.link.withdraw(*request));
        for request in self.prompts.into_values().chain([opening]) {
            let result = ended
                .as_ref()
                .map(|()| json!({"stopReason": "cancelled"}))
                .map_err(|error| anyhow!("{error:#}"));
            link::reply(request.as_deref(), result);
        }
    }

    async fn follow(
        &mut self,
        mut after: Seq,
        head: Seq,
        opening: &mut Option<String>,
        mut inputs: mpsc::Receiver<Input>,
    ) -> Result<()> {
        let mut events = pin!(self.client.events(&self.id, after));
        while after < head {
            let received = events.next().await.context("the stream ended")??;
            after = received.seq;
            self.show(&received)?;
        }
        link::reply(opening.take().as_deref(), Ok(json!({})));
        self.ask_what_is_open().await?;
        loop {
            tokio::select! {
                received = events.next() => {
                    let received = received.context("the stream ended")??;
                    self.show(&received)?;
                    if received.kind == "interaction.opened" {
                        self.ask_what_is_open().await?;
                    }
                }
                Some(Ok((id, result))) = self.answers.join_next() => self.respond(id, &result).await,
                input = inputs.recv() => match input {
                    Some(Input::Prompt(request, input)) => self.prompt(request, input).await,
                    Some(Input::Cancel) => self.cancel().await?,
                    // Closing a session cancels the editor's own work in it, and nobody else's.
                    None => return if self.prompts.is_empty() { Ok(()) } else { self.cancel().await },
                },
            }
        }
    }

    fn show(&mut self, received: &Received) -> Result<()> {
        let Some(event) = received.event() else {
            return Ok(());
        };
        match self.conversation.add(received.seq, event) {
            // The editor has already shown its own prompts.
            Step::Started {
                turn_id,
                prompt: Some(prompt),
            } if !self.prompts.contains_key(&turn_id) => {
                let blocks: Vec<Fields> = prompt.input.read().unwrap_or_default();
                for block in &blocks {
                    self.update(&updates::chunk("user_message_chunk", block));
                }
            }
            Step::Ended { ended, .. } => {
                let request = self.prompts.remove(&ended.turn_id).flatten();
                link::reply(request.as_deref(), updates::ending(&ended));
            }
            Step::Other(Event::InteractionResolved(resolved)) => {
                if let Some(Some(request)) = self.asked.remove(&resolved.id) {
                    self.link.withdraw(request);
                }
            }
            Step::Other(Event::SessionPurged(_)) => bail!("the session was purged"),
            step => {
                if let Some(update) = updates::of(step) {
                    self.update(&update);
                }
            }
        }
        Ok(())
    }

    /// It asks the server, since a policy or another person may have answered already.
    async fn ask_what_is_open(&mut self) -> Result<()> {
        for open in self
            .client
            .call_on::<ListPending>(&self.id, &NoArg {})
            .await?
        {
            if self.asked.contains_key(&open.id) {
                continue;
            }
            if open.kind == InteractionKind::Question && !self.shows_forms {
                self.say(&format!(
                    "{}\nTo answer: `daybook approve {} {} --answer JSON`, or use the console.",
                    open.title, self.id, open.id
                ));
                self.asked.insert(open.id, None);
                continue;
            }
            let (method, params) = updates::request(&open);
            let (request, result) = self.link.ask(method, &params);
            self.asked.insert(open.id.clone(), Some(request));
            self.answers
                .spawn(async { (open.id, result.await.unwrap_or_default()) });
        }
        Ok(())
    }

    async fn respond(&self, id: InteractionId, result: &Value) {
        if let Some(response) = updates::response(id, result)
            && let Err(error) = self.client.call_on::<Respond>(&self.id, &response).await
            && error.code() != Some(Code::AlreadyAnswered)
        {
            self.say(&format!("Daybook did not take that answer: {error}"));
        }
    }

    async fn prompt(&mut self, request: Option<String>, input: Vec<Fields>) {
        match self
            .client
            .call_on::<SubmitPrompt>(
                &self.id,
                &NewPrompt {
                    input,
                    if_busy: None,
                    wait_ms: None,
                },
            )
            .await
        {
            Ok(turn) => _ = self.prompts.insert(turn.turn_id, request),
            Err(error) => link::reply(request.as_deref(), Err(error.into())),
        }
    }

    /// The editor's own turns, or with none the one that it is watching.
    async fn cancel(&self) -> Result<()> {
        let watched = self.prompts.is_empty().then_some(None);
        for turn_id in self.prompts.keys().copied().map(Some).chain(watched) {
            self.client
                .call_on::<CancelPrompt>(&self.id, &CancelTurn { turn_id })
                .await?;
        }
        Ok(())
    }

    fn say(&self, text: &str) {
        self.update(&updates::chunk(
            "agent_message_chunk",
            &text_block(&format!("\n\n{text}\n\n")),
        ));
    }

    fn update(&self, update: &Fields) {
        link::notify(
            "session/update",
            &Fields::default()
                .with("sessionId", &self.id)
                .with("update", update),
        );
    }
}
