//! One client's stream of a log: every event after its cursor, in order and once each. Live events
//! come from the feed, and whatever that skips from Postgres.

use std::time::Duration;

use bytes::Bytes;
use daybook_api::cloud_event;
use daybook_domain::Seq;
use daybook_store::{Log, PAGE_EVENTS};
use daybook_telemetry::metrics;
use futures::{Stream, StreamExt, stream};
use tokio::{
    sync::broadcast::error::RecvError,
    time::{Instant, sleep},
};

use crate::{
    actions::Call,
    auth::RECHECK,
    feed::{Follower, Update, write_frame},
};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// Between reads, while Postgres is unavailable.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Viewer {
    call: Call,
    follower: Follower,
    /// Its head is the newest event that is known to be committed.
    log: Log,
    /// The last event that was sent.
    cursor: Seq,
    token_checked_at: Instant,
    sent_at: Instant,
    _counted: metrics::Viewer,
}

enum Step {
    Send(Bytes),
    Again,
    End,
}

impl Viewer {
    pub fn new(call: Call, follower: Follower, log: Log, cursor: Seq) -> Self {
        Self {
            call,
            follower,
            log,
            cursor,
            token_checked_at: Instant::now(),
            sent_at: Instant::now(),
            _counted: metrics::Viewer::arrive(),
        }
    }

    /// SSE frames. They end at shutdown, or with the caller's token or access.
    pub fn into_frames(self) -> impl Stream<Item = Bytes> {
        let opening = Bytes::from_static(b"retry: 500\n\n");
        let frames = stream::unfold(self, |mut viewer| async {
            let frames = viewer.next_frames().await?;
            Some((frames, viewer))
        });
        stream::iter([opening]).chain(frames)
    }

    async fn next_frames(&mut self) -> Option<Bytes> {
        while self.may_go_on().await {
            let step = if self.cursor < self.log.head {
                self.read_stored().await
            } else {
                self.read_live().await
            };
            match step {
                Step::Send(frames) => {
                    self.sent_at = Instant::now();
                    return Some(frames);
                }
                Step::Again => {}
                Step::End => break,
            }
        }
        None
    }

    async fn may_go_on(&mut self) -> bool {
        if self.call.gateway.shutdown.is_cancelled() {
            return false;
        }
        if self.token_checked_at.elapsed() < RECHECK {
            return true;
        }
        self.token_checked_at = Instant::now();
        self.call.check_still_admitted().await.is_ok()
    }

    async fn read_stored(&mut self) -> Step {
        let log = &self.log;
        let events = match self
            .call
            .gateway
            .store
            .events(log.key, self.cursor, log.head, PAGE_EVENTS)
            .await
        {
            Ok(events) => events,
            Err(error) if error.is_transient() => {
                sleep(POLL_INTERVAL).await;
                return Step::Again;
            }
            Err(error) => {
                tracing::error!(%error, "a stream cannot go on");
                return Step::End;
            }
        };
        self.cursor = events.last().map_or(log.head, |last| last.seq);
        let mut frames = Vec::new();
        for event in &events {
            write_frame(
                &mut frames,
                event.seq,
                cloud_event(&log.name, event).as_bytes(),
            );
        }
        Step::Send(frames.into())
    }

    async fn read_live(&mut self) -> Step {
        let committed = match self.follower.next().await {
            Ok(Update::Events { live, frames }) if live.first == self.cursor.next() => {
                self.cursor = live.last;
                return Step::Send(frames);
            }
            Ok(Update::Events { live, .. }) => live.last,
            Ok(Update::Head(head)) => head,
            Err(RecvError::Lagged(_)) => return Step::Again,
            Err(RecvError::Closed) => return Step::End,
        };
        self.log.head = self.log.head.max(committed);
        if self.sent_at.elapsed() < KEEP_ALIVE_INTERVAL {
            return Step::Again;
        }
        Step::Send(Bytes::from_static(b":\n\n"))
    }
}
