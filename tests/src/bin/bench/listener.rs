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
pub struct Heard {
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

    /// Listens until stamp number `count - 1` arrives, or nothing does for `patience`. One that comes twice or out of
    /// order is a failure.
    pub async fn hear(&mut self, count: usize, patience: Duration) -> Heard {
        let (mut heard, mut next) = (Heard::default(), 0);
        while next < count
            && let Ok(Ok(Some(piece))) = tokio::time::timeout(patience, self.stream.chunk()).await
        {
            let now = monotonic_nanos();
            self.unfinished_line.extend_from_slice(&piece);
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &self.unfinished_line) {
                let line = &self.unfinished_line[std::mem::replace(&mut start, end + 1)..end];
                if self.turn_ended.find(&line[..line.len().min(300)]).is_some() {
                    continue;
                }
                for (number, made_at) in
                    memchr::memchr_iter(b'<', line).filter_map(|at| read_stamp(&line[at + 1..]))
                {
                    assert!(number >= next, "stamp {number} came after {}", next - 1);
                    (next, heard.count, heard.last_at) = (number + 1, heard.count + 1, now);
                    heard.delays.0.push(Duration::from_nanos(now - made_at));
                }
            }
            self.unfinished_line.drain(..start);
        }
        heard
    }
}

fn read_stamp(text: &[u8]) -> Option<(usize, u64)> {
    let (number, made_at) = str::from_utf8(&text[..memchr::memchr(b'>', text)?])
        .ok()?
        .split_once(':')?;
    Some((number.parse().ok()?, made_at.parse().ok()?))
}

impl std::iter::Sum for Heard {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, heard| {
            sum.delays.0.extend(heard.delays.0);
            Self {
                count: sum.count + heard.count,
                last_at: sum.last_at.max(heard.last_at),
                ..sum
            }
        })
    }
}
