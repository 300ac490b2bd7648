//! One session that the editor has open. A single task handles its events and its prompts, so a
//! prompt is answered only after all of its updates, and is never taken for someone else's.

use std::{collections::HashMap, sync::Arc, time::Duration};

use agent_client_protocol_schema::v1::{CLIENT_METHOD_NAMES, PromptResponse, StopReason};
use anyhow::{Context, Result, bail};
use daybook_api::{
    CancelTurn, Code, InteractionResponse, NewPrompt, NoArg, PendingInteraction, Received,
    SessionChange, SessionView, TurnState,
    action::{CancelPrompt, ConfigureSession, GetBlob, ListPending, Respond, SubmitPrompt},
};
use daybook_client::Client;
use daybook_domain::{
    Conversation, Event, Fields, IfBusy, InteractionId, InteractionKind, Json, Seq, SessionId,
    Step, TurnEnded, TurnId, TurnQueued, text_block, text_of,
};
use futures::{StreamExt, stream::BoxStream};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    messages::{self, InteractionRequest, UpdateNotification},
    options::Offered,
    rpc::{self, Requests, Responder},
};
use crate::{losses::Losses, terminal::blob_hint};

/// The options of an agent that starts more slowly follow as updates.
const OPTIONS_TIMEOUT: Duration = Duration::from_secs(10);

type Events = BoxStream<'static, daybook_client::Result<Received>>;

/// What the editor tells a session.
pub enum Input {
    Prompt {
        blocks: Vec<Fields>,
        responder: Responder,
    },
    Steer {
        blocks: Vec<Fields>,
        responder: Responder,
    },
    Configure {
        change: SessionChange,
        responder: Responder,
    },
    Cancel,
}

/// The history that is shown before the editor's request to open the session is answered.
pub struct Replay {
    pub after: Seq,
    /// It ends at this one's head, and leaves out what was rewound.
    pub session: SessionView,
    pub responder: Responder,
}

pub struct Session {
    client: Client,
    id: SessionId,
    requests: Arc<Requests>,
    editor_shows_forms: bool,
    conversation: Conversation,
    losses: Losses,
    /// The turns that the editor started, each with its `session/prompt` to answer.
    own_turns: HashMap<TurnId, Responder>,
    /// The text of its steers that the log has yet to show. The editor has shown them itself.
    own_steers: Vec<String>,
    /// What the editor was last told that it can choose.
    offered: Option<Offered>,
    /// The open interactions that the editor has been shown.
    asked: HashMap<InteractionId, Asked>,
    answers: JoinSet<Option<InteractionResponse>>,
}

enum Asked {
    ByRequest {
        id: u64,
    },
    /// A question, to an editor that has no forms.
    InText,
}

impl Session {
    pub fn new(
        client: Client,
        id: SessionId,
        requests: Arc<Requests>,
        editor_shows_forms: bool,
    ) -> Self {
        Self {
            client,
            id,
            requests,
            editor_shows_forms,
            conversation: Conversation::default(),
            losses: Losses::default(),
            own_turns: HashMap::new(),
            own_steers: Vec::new(),
            offered: None,
            asked: HashMap::new(),
            answers: JoinSet::new(),
        }
    }

    /// Runs until the editor closes the session, or its stream fails.
    pub async fn serve(mut self, replay: Replay, inputs: mpsc::Receiver<Input>) {
        let mut events = self.client.events(&self.id, replay.after).boxed();
        if let Err(error) = self.replay(&mut events, &replay).await {
            replay.responder.fail(&error);
            return;
        }
        // An agent that cannot start says why at the first prompt.
        let read = tokio::time::timeout(OPTIONS_TIMEOUT, Offered::read(&self.client, &self.id));
        self.offered = read.await.ok().and_then(Result::ok);
        let offered = self.offered.as_ref();
        // A new session, a loaded one and a resumed one all take this reply.
        let reply = offered.map(Offered::reply).unwrap_or_default();
        replay.responder.reply(&reply.with("sessionId", &self.id));
        if let Some(update) = offered.and_then(Offered::commands_update) {
            self.send_update(update);
        }
        let result = self.follow(events, inputs).await;
        self.close(&result);
    }

    async fn replay(&mut self, events: &mut Events, replay: &Replay) -> Result<()> {
        if replay.after == Seq(0) {
            let mut inherited = self.client.inherited_events(&replay.session).boxed();
            while let Some(received) = inherited.next().await {
                self.show(&received?).await?;
            }
        }
        let mut shown = replay.after;
        while shown < replay.session.head {
            let received = events.next().await.context("the stream ended")??;
            shown = received.seq;
            let rewound = &replay.session.rewound_ranges;
            if !rewound.iter().any(|range| range.contains(shown)) {
                self.show(&received).await?;
            }
        }
        Ok(())
    }

    async fn follow(
        &mut self,
        mut events: Events,
        mut inputs: mpsc::Receiver<Input>,
    ) -> Result<()> {
        self.ask_what_is_open().await?;
        loop {
            tokio::select! {
                received = events.next() => {
                    let received = received.context("the stream ended")??;
                    self.show(&received).await?;
                    if received.event().is_some_and(|event| event.changes_options()) {
                        self.offer_anew().await;
                    }
                    if received.kind == "interaction.opened" {
                        self.ask_what_is_open().await?;
                    }
                }
                Some(answer) = self.answers.join_next() => {
                    if let Ok(Some(response)) = answer {
                        self.respond(&response).await;
                    }
                }
                input = inputs.recv() => match input {
                    Some(Input::Prompt { blocks, responder }) => {
                        self.prompt(blocks, responder).await;
                    }
                    Some(Input::Steer { blocks, responder }) => {
                        responder.answer(self.steer(blocks).await);
                    }
                    Some(Input::Configure { change, responder }) => {
                        responder.answer(self.configure(&change).await);
                    }
                    Some(Input::Cancel) => self.cancel().await?,
                    // Closing a session cancels the editor's own work in it, and nobody else's.
                    None => return self.cancel_own_turns().await,
                },
            }
        }
    }

    /// Leaves no request open, in either direction.
    fn close(self, result: &Result<()>) {
        for asked in self.asked.values() {
            if let Asked::ByRequest { id } = asked {
                self.requests.cancel(*id);
            }
        }
        for responder in self.own_turns.into_values() {
            match result {
                Ok(()) => responder.reply(&PromptResponse::new(StopReason::Cancelled)),
                Err(error) => responder.fail(error),
            }
        }
    }

    async fn show(&mut self, received: &Received) -> Result<()> {
        let Some(event) = received.event() else {
            return Ok(());
        };
        let step = self.conversation.add(received.seq, event);
        let step = self.with_whole_media(step).await;
        for line in self.losses.add(&step) {
            self.say(&format!("Daybook: {line}"));
        }
        match step {
            Step::Started { turn_id, prompt } => {
                // The editor has already shown its own prompts.
                if let Some(prompt) = prompt
                    && !self.own_turns.contains_key(&turn_id)
                {
                    self.show_prompt(&prompt);
                }
            }
            Step::Steered(words) => self.show_prompt(&words),
            Step::Other(Event::ModelRetrying(retry)) => {
                self.say(&format!("Daybook: retrying, as {}", retry.detail));
            }
            Step::Ended { ended, .. } => self.answer_prompt(&ended),
            Step::Other(Event::InteractionResolved(resolved)) => {
                if let Some(Asked::ByRequest { id }) = self.asked.remove(&resolved.id) {
                    self.requests.cancel(id);
                }
            }
            Step::Other(Event::SessionRewound(rewound)) => self.say(&format!(
                "The session was rewound to the end of turn {}.",
                rewound.turn_id
            )),
            Step::Other(Event::SessionPurged(_)) => bail!("the session was purged"),
            step => {
                if let Some(update) = messages::update_of(step) {
                    self.send_update(update);
                }
            }
        }
        Ok(())
    }

    fn show_prompt(&mut self, prompt: &TurnQueued) {
        let text = text_of(&prompt.input);
        if let Some(place) = self.own_steers.iter().position(|own| *own == text) {
            self.own_steers.remove(place);
            return;
        }
        for update in messages::user_message(prompt) {
            self.send_update(update);
        }
    }

    /// A large image is in a blob, of which an editor knows nothing.
    async fn with_whole_media(&self, mut step: Step) -> Step {
        if let Step::Media { block, .. } = &mut step
            && let Some(id) = block.get("blob")
        {
            let update = self.client.call_on::<GetBlob>(&self.id, &id).await.ok();
            let update: Option<Fields> = update.and_then(|update| update.read());
            let content = update.and_then(|update| update.get("content"));
            *block = content.unwrap_or_else(|| text_block(&blob_hint(&id)));
        }
        step
    }

    async fn offer_anew(&mut self) {
        if let Ok(offered) = Offered::read(&self.client, &self.id).await {
            for update in offered.updates(self.offered.as_ref()) {
                self.send_update(update);
            }
            self.offered = Some(offered);
        }
    }

    async fn configure(&mut self, change: &SessionChange) -> Result<Fields> {
        let client = &self.client;
        client.call_on::<ConfigureSession>(&self.id, change).await?;
        self.offer_anew().await;
        Ok(self
            .offered
            .as_ref()
            .map(Offered::reply)
            .unwrap_or_default())
    }

    /// Words that no running turn takes are a turn of their own, which the editor then watches.
    async fn steer(&mut self, blocks: Vec<Fields>) -> Result<Fields> {
        let prompt = NewPrompt {
            input: blocks,
            if_busy: Some(IfBusy::Steer),
            wait_ms: None,
        };
        let client = &self.client;
        let turn = client.call_on::<SubmitPrompt>(&self.id, &prompt).await?;
        self.own_steers.push(text_of(&Json::of(&prompt.input)));
        let outcome = match turn.state {
            TurnState::Queued => "startedNewTurn",
            TurnState::Running | TurnState::Ended => "injected",
        };
        Ok(Fields::default().with("outcome", &outcome))
    }

    fn answer_prompt(&mut self, ended: &TurnEnded) {
        let Some(responder) = self.own_turns.remove(&ended.turn_id) else {
            return;
        };
        match messages::prompt_response(ended) {
            Ok(response) => responder.reply(&response),
            Err(error) => responder.fail(&error),
        }
    }

    /// Goes by the server's list and not by events, since a policy or another person may have
    /// answered already.
    async fn ask_what_is_open(&mut self) -> Result<()> {
        let pending = self
            .client
            .call_on::<ListPending>(&self.id, &NoArg {})
            .await?;
        for open in pending {
            if !self.asked.contains_key(&open.id) {
                let id = open.id.clone();
                let asked = self.ask(open);
                self.asked.insert(id, asked);
            }
        }
        Ok(())
    }

    fn ask(&mut self, open: PendingInteraction) -> Asked {
        if open.kind == InteractionKind::Question && !self.editor_shows_forms {
            self.say(&format!(
                "{}\nTo answer: `daybook approve {} {} --answer JSON`, or use the console.",
                open.title, self.id, open.id
            ));
            return Asked::InText;
        }
        let request = InteractionRequest::new(&open);
        let sent = self.requests.send(request.method(), &request);
        self.answers.spawn(async move {
            let result = sent.result.await.ok()?;
            messages::interaction_response(open, &result)
        });
        Asked::ByRequest { id: sent.id }
    }

    async fn respond(&self, response: &InteractionResponse) {
        if let Err(error) = self.client.call_on::<Respond>(&self.id, response).await
            && error.code() != Some(Code::AlreadyAnswered)
        {
            self.say(&format!("Daybook did not take that answer: {error}"));
        }
    }

    async fn prompt(&mut self, blocks: Vec<Fields>, responder: Responder) {
        let prompt = NewPrompt {
            input: blocks,
            if_busy: None,
            wait_ms: None,
        };
        match self.client.call_on::<SubmitPrompt>(&self.id, &prompt).await {
            Ok(turn) => {
                self.own_turns.insert(turn.turn_id, responder);
            }
            Err(error) => responder.fail(&error.into()),
        }
    }

    /// Cancels the editor's own turns, or with none the running one that it is watching.
    async fn cancel(&self) -> Result<()> {
        if self.own_turns.is_empty() {
            self.cancel_turn(None).await
        } else {
            self.cancel_own_turns().await
        }
    }

    async fn cancel_own_turns(&self) -> Result<()> {
        for turn_id in self.own_turns.keys() {
            self.cancel_turn(Some(*turn_id)).await?;
        }
        Ok(())
    }

    async fn cancel_turn(&self, turn_id: Option<TurnId>) -> Result<()> {
        let cancel = CancelTurn { turn_id };
        self.client
            .call_on::<CancelPrompt>(&self.id, &cancel)
            .await?;
        Ok(())
    }

    /// Shows Daybook's own words, as a paragraph of the agent's message.
    fn say(&self, text: &str) {
        self.send_update(messages::agent_message(format!("\n\n{text}\n\n")));
    }

    fn send_update(&self, update: Json) {
        let notification = UpdateNotification {
            session_id: &self.id,
            update,
        };
        rpc::notify(CLIENT_METHOD_NAMES.session_update, &notification);
    }
}
