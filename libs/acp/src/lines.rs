//! Splits a stream into lines, in bounded memory.

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const MAX_LINE_BYTES: usize = 32 * 1024 * 1024;
/// A line that passes this length is taken never to end.
pub const ENDLESS_LINE_BYTES: usize = 4 * MAX_LINE_BYTES;
const SMALL_READ: usize = 4 * 1024;
const LARGE_READ: usize = 64 * 1024;

pub struct Lines<R> {
    reader: R,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break.
    searched: usize,
    /// How much of an oversized line has been thrown away.
    skipped: usize,
    read_size: usize,
    ended: bool,
}

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(BytesMut),
    /// A line of this many bytes was dropped.
    Oversized(usize),
    Endless,
    End,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: BytesMut::new(),
            searched: 0,
            skipped: 0,
            read_size: SMALL_READ,
            ended: false,
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Line {
        loop {
            if let Some(line) = self.buffered() {
                return line;
            }
            self.fill().await;
        }
    }

    /// The next line, if it has been read already.
    pub fn buffered(&mut self) -> Option<Line> {
        if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            return Some(self.take_line(self.searched + at + 1));
        }
        if self.ended && !self.buffer.is_empty() {
            return Some(self.take_line(self.buffer.len()));
        }
        if self.skipped + self.buffer.len() > MAX_LINE_BYTES {
            self.skipped += self.buffer.len();
            self.buffer.advance(self.buffer.len());
        }
        self.searched = self.buffer.len();
        if self.skipped > ENDLESS_LINE_BYTES {
            Some(Line::Endless)
        } else if self.ended {
            Some(Line::End)
        } else {
            None
        }
    }

    /// Takes the first `end` bytes of the buffer, which end a line.
    fn take_line(&mut self, end: usize) -> Line {
        let line = self.buffer.split_to(end);
        let length = self.skipped + end;
        self.searched = 0;
        self.skipped = 0;
        if end > LARGE_READ {
            // Lets go of the large allocation.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        if length > MAX_LINE_BYTES {
            Line::Oversized(length)
        } else {
            Line::Whole(line)
        }
    }

    /// Cancel-safe. Most agents trickle, so the buffer grows only for one that fills it.
    pub async fn fill(&mut self) {
        self.buffer.reserve(self.read_size);
        let read = self.reader.read_buf(&mut self.buffer).await.unwrap_or(0);
        self.read_size = if read >= SMALL_READ {
            LARGE_READ
        } else {
            SMALL_READ
        };
        self.ended = read == 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1024 * 1024;

    async fn first_line(bytes: usize, ending: &[u8]) -> Line {
        let text = vec![b'x'; bytes];
        Lines::new(AsyncReadExt::chain(text.as_slice(), ending))
            .next()
            .await
    }

    #[tokio::test]
    async fn a_line_is_dropped_past_32_mib_and_given_up_past_128() {
        assert!(matches!(
            first_line(32 * MIB - 1, b"\n").await,
            Line::Whole(_)
        ));
        assert!(first_line(32 * MIB, b"\n").await == Line::Oversized(32 * MIB + 1));
        assert!(first_line(128 * MIB, b"\n").await == Line::Oversized(128 * MIB + 1));
        assert!(first_line(128 * MIB + 1, b"\n").await == Line::Endless);
    }
}
