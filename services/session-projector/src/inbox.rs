//! What reaches the leader: commands, runners' messages, and its own ticks.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_nats::{Message, Subject, Subscriber};
use daybook_bus::{Bus, CommandRequest, FromRunner, subject};
use daybook_domain::PoolId;
use futures::{FutureExt, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use crate::condition::LEADER_TIMEOUT;

pub const TICK: Duration = Duration::from_millis(250);
const ROUND_MESSAGES: usize = 512;
const ROUND_BYTES: usize = 2 * 1024 * 1024;

pub enum Input {
    Command {
        reply: Subject,
        request: Box<CommandRequest>,
    },
    Runner {
        reply: Subject,
        pool: PoolId,
        message: Box<FromRunner>,
    },
    /// Ticks travel through NATS behind everything else. So time passes for a lease only while
    /// runners can be heard, and only once what they have sent is applied.
    Tick,
}

pub struct Inbox {
    messages: Subscriber,
    _ticker: AbortOnDropHandle<()>,
}

impl Inbox {
    pub async fn open(bus: &Bus) -> Result<Self> {
        let messages = bus.nats.subscribe(subject::LEADER).await?;
        let bus = bus.clone();
        let ticker = tokio::spawn(async move {
            loop {
                bus.send(subject::TICK, bytes::Bytes::new()).await;
                tokio::time::sleep(TICK).await;
            }
        });
        Ok(Self {
            messages,
            _ticker: AbortOnDropHandle::new(ticker),
        })
    }

    /// Waits for a message, and takes those behind it: what came during one commit shares the next.
    pub async fn take(&mut self) -> Result<Vec<Input>> {
        let Ok(Some(mut message)) =
            tokio::time::timeout(LEADER_TIMEOUT, self.messages.next()).await
        else {
            bail!("NATS has gone quiet");
        };
        let mut inputs = Vec::new();
        let mut bytes = 0;
        loop {
            bytes += message.payload.len();
            match read(&message) {
                Ok(input) => inputs.push(input),
                Err(error) => {
                    tracing::error!(subject = %message.subject, %error, "ignoring a message");
                }
            }
            if inputs.len() >= ROUND_MESSAGES || bytes >= ROUND_BYTES {
                return Ok(inputs);
            }
            match self.messages.next().now_or_never() {
                Some(Some(next)) => message = next,
                Some(None) | None => return Ok(inputs),
            }
        }
    }
}

fn read(message: &Message) -> Result<Input> {
    let reply = || message.reply.clone().context("it has no reply subject");
    Ok(match message.subject.as_str() {
        subject::TICK => Input::Tick,
        subject::COMMAND => Input::Command {
            reply: reply()?,
            request: serde_json::from_slice(&message.payload)?,
        },
        _ => {
            let pool = subject::sender(message).context("its reply subject is not its pool's")?;
            Input::Runner {
                reply: reply()?,
                pool,
                message: serde_json::from_slice(&message.payload)?,
            }
        }
    })
}
