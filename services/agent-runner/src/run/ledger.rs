//! Holds a run's calls to models to its caps, reports what each used, and knows when they fail.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_acp::Retry;
use daybook_domain::{AdapterId, Allowance, ModelCalled, Price, Report, ReportNo, TurnId, Usage};
use daybook_proxy::{CallEnded, Receipt};
use tokio::{sync::Notify, time::timeout};

use crate::{
    host::Host,
    sync::lock,
    uplink::{Outbox, RunStore},
};

/// How long a turn that was cut short waits for its agent to hang up on the model.
const HANG_UP_TIMEOUT: Duration = Duration::from_millis(500);

/// Claude would go on for half an hour. One refusal can be a login that is about to be refreshed.
const REFUSALS_OF_A_KEY: u32 = 3;

pub struct Ledger {
    host: Arc<Host>,
    adapter: AdapterId,
    store: RunStore,
    outbox: Outbox,
    state: Mutex<State>,
    call_ended: Notify,
    /// The open turn has been refused a call.
    pub stopped: Notify,
}

#[derive(Default)]
struct State {
    turn: Option<TurnId>,
    account: TurnAccount,
    calls_under_way: usize,
    last_report: ReportNo,
}

#[derive(Default)]
pub struct TurnAccount {
    /// `None` if the proxy saw no call of the turn.
    pub metered: Option<Usage>,
    /// Why a call was refused, which fails the turn.
    pub refusal: Option<String>,
    /// Why the last call failed, unless the model has answered since.
    failure: Option<String>,
    refusals_of_key: u32,
}

impl Ledger {
    pub fn new(host: Arc<Host>, adapter: AdapterId, store: RunStore, outbox: Outbox) -> Self {
        Self {
            host,
            adapter,
            store,
            outbox,
            state: Mutex::default(),
            call_ended: Notify::new(),
            stopped: Notify::new(),
        }
    }

    pub fn turn(&self) -> Option<TurnId> {
        lock(&self.state).turn
    }

    pub fn begin_turn(&self, turn: TurnId) {
        lock(&self.state).turn = Some(turn);
    }

    pub fn has_refused(&self) -> bool {
        lock(&self.state).account.refusal.is_some()
    }

    /// Why the turn's last call failed, unless the model has answered since.
    pub fn failure(&self) -> Option<String> {
        lock(&self.state).account.failure.clone()
    }

    pub fn note_answered(&self) {
        let account = &mut lock(&self.state).account;
        account.failure = None;
        account.refusals_of_key = 0;
    }

    /// For what the agent says of its calls. Where the proxy sees them, it knows better.
    pub fn note_agents_retry(&self, retry: Retry) {
        let is_told = {
            let account = &lock(&self.state).account;
            account.metered.is_some() && account.failure.is_some()
        };
        if !is_told {
            self.note_failed_call(retry);
        }
    }

    pub fn note_failed_call(&self, retry: Retry) {
        let mut state = lock(&self.state);
        if state.turn.is_none() {
            return;
        }
        // An agent also calls a small model on the side, whose key may be another.
        let is_only_call = state.calls_under_way == 0;
        let account = &mut state.account;
        account.refusals_of_key += u32::from(retry.is_key_refused && is_only_call);
        if account.refusals_of_key >= REFUSALS_OF_A_KEY {
            account.refusal = Some(format!(
                "the model's key is refused: {}. Log in to the agent, or give it a key (`pass_env` \
                 names them).",
                retry.detail
            ));
            self.stopped.notify_one();
        }
        account.failure = Some(retry.detail);
    }

    pub fn end_turn(&self) -> TurnAccount {
        let mut state = lock(&self.state);
        state.turn = None;
        std::mem::take(&mut state.account)
    }

    /// So that a call which was cut with its turn is counted in that turn.
    pub async fn wait_for_calls(&self) {
        let all_ended = async {
            loop {
                let ended = self.call_ended.notified();
                if lock(&self.state).calls_under_way == 0 {
                    return;
                }
                ended.await;
            }
        };
        timeout(HANG_UP_TIMEOUT, all_ended).await.ok();
    }

    /// `names` are one model's, the most exact first.
    pub fn price(&self, names: &[&str], prompt_tokens: u64) -> Option<Price> {
        let now = daybook_telemetry::now();
        self.host
            .prices
            .find(names, &self.adapter, prompt_tokens, now)
    }

    /// With all of this run's earlier calls counted.
    pub async fn allowance(&self) -> Result<Allowance, String> {
        let last_report = lock(&self.state).last_report;
        self.outbox.wait_for_commit(last_report).await;
        self.store
            .allowance()
            .await
            .map_err(|error| error.to_string())
    }

    pub async fn begin_call(self: &Arc<Self>, model: Option<&str>) -> Result<Receipt, String> {
        let refusal = match (self.allowance().await?, model) {
            (Allowance::Unlimited, _) => None,
            (Allowance::Spent(refusal), _) => Some(refusal.to_string()),
            (Allowance::Capped, None) => Some(UNCOUNTABLE.into()),
            (Allowance::Capped, Some(model)) => self
                .price(&[model], 0)
                .is_none()
                .then(|| has_no_price(model)),
        };
        let mut state = lock(&self.state);
        let turn = state.turn;
        if let Some(refusal) = refusal {
            if turn.is_some() {
                state.account.refusal = Some(refusal.clone());
                self.stopped.notify_one();
            }
            return Err(refusal);
        }
        if turn.is_some() {
            state.account.metered.get_or_insert_default();
        }
        state.calls_under_way += 1;
        let ledger = self.clone();
        Ok(Box::new(move |call| ledger.end_call(turn, call)))
    }

    fn end_call(&self, turn_id: Option<TurnId>, call: CallEnded) {
        let failure = failure_of(&call);
        let is_answered = call.tokens.is_some();
        let model = call.answering_model.unwrap_or(call.asked_model.clone());
        let mut usage = Usage::default();
        if let Some(tokens) = call.tokens {
            let price = self.price(&[&model, &call.asked_model], tokens.prompt());
            usage = tokens.priced(price.as_ref());
        }
        let mut state = lock(&self.state);
        if turn_id == state.turn
            && let Some(metered) = &mut state.account.metered
        {
            *metered += usage;
        }
        state.last_report = self.outbox.push(Report::ModelCalled(ModelCalled {
            turn_id,
            host: call.host,
            model,
            status: call.status,
            usage,
            estimated: call.is_estimate,
        }));
        state.calls_under_way -= 1;
        drop(state);
        if is_answered {
            self.note_answered();
        } else if let Some(failure) = failure {
            self.note_failed_call(failure);
        }
        self.call_ended.notify_waiters();
    }
}

/// `None` for a call that was wrong in itself, which no agent repeats.
fn failure_of(call: &CallEnded) -> Option<Retry> {
    let what = match call.status {
        200..300 => "the call was refused inside the answer",
        401 | 403 => "the key is wrong or lacks the right",
        429 => "a rate limit or a quota",
        408 | 500.. => "an outage or an overload",
        _ => return None,
    };
    Some(Retry {
        detail: format!("{} answered {}: {what}", call.host, call.status),
        is_key_refused: matches!(call.status, 401 | 403),
    })
}

const UNCOUNTABLE: &str = "under a spending cap, a call must name its model in plain JSON, and \
                           cannot run in the background or reshape its answer, or its cost could \
                           not be counted";

fn has_no_price(model: &str) -> String {
    format!(
        "the model {model} has no price, which a spending cap needs; add [prices.{model:?}] with \
         `input` and `output` to the runners' configuration"
    )
}
