//! Finds the scripted agent's stamps in an SSE stream, whatever the host wraps them in.

use std::time::Duration;

use daybook_tests::monotonic_nanos;
use memchr::memmem::Finder;

use crate::table::Delays;

pub struct Listener {
    stream: reqwest::Response,
    unfinished_line: Vec<u8>,
    /// The end of a turn repeats its text.
    turn_ended: Finder<'static>,
}

#[derive(Default)]
pub struct Received {
    pub count: usize,
    /// When the last one arrived, by the monotonic clock.
    pub last_at: u64,
    /// Each one's time on the way.
    pub delays: Delays,
}

impl Listener {
    pub async fn open(request: reqwest::RequestBuilder) -> Self {
        let stream = request
            .header("accept", "text/event-stream")
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        Self {
            stream,
            unfinished_line: Vec::new(),
            turn_ended: Finder::new("daybook.turn.ended"),
        }
    }

    pub async fn discard(&mut self) {
        while self.stream.chunk().await.is_ok_and(|piece| piece.is_some()) {}
    }

    /// Listens until stamp number `count - 1` arrives, or nothing does for `timeout`. One that
    /// comes twice or out of order is a failure.
    pub async fn receive(&mut self, count: usize, timeout: Duration) -> Received {
        let mut received = Received::default();
        let mut next = 0;
        while next < count
            && let Ok(Ok(Some(piece))) = tokio::time::timeout(timeout, self.stream.chunk()).await
        {
            let now = monotonic_nanos();
            self.unfinished_line.extend_from_slice(&piece);
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &self.unfinished_line) {
                let line = &self.unfinished_line[start..end];
                start = end + 1;
                if self.turn_ended.find(&line[..line.len().min(300)]).is_some() {
                    continue;
                }
                for opening in memchr::memchr_iter(b'<', line) {
                    let Some(Stamp { number, made_at }) = Stamp::read(&line[opening + 1..]) else {
                        continue;
                    };
                    assert!(number >= next, "stamp {number} came after {}", next - 1);
                    next = number + 1;
                    received.count += 1;
                    received.last_at = now;
                    received.delays.push_nanos(now - made_at);
                }
            }
            self.unfinished_line.drain(..start);
        }
        received
    }
}

pub struct Stamp {
    number: usize,
    /// By the monotonic clock.
    pub made_at: u64,
}

impl Stamp {
    /// `text` begins after the `<` of `<NUMBER:NANOS>`.
    pub fn read(text: &[u8]) -> Option<Self> {
        let end = memchr::memchr(b'>', text)?;
        let (number, made_at) = str::from_utf8(&text[..end]).ok()?.split_once(':')?;
        Some(Self {
            number: number.parse().ok()?,
            made_at: made_at.parse().ok()?,
        })
    }
}

impl std::iter::Sum for Received {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        for received in all {
            sum.count += received.count;
            sum.last_at = sum.last_at.max(received.last_at);
            sum.delays.extend(received.delays);
        }
        sum
    }
}
