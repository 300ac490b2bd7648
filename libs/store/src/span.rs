//! How events are stored: consecutive ones of one log share a row, each as a line of `TIME TYPE
//! DATA`.

use std::io::Write;

use daybook_domain::{Millis, Seq, Stored};

use crate::{Error, Result};

/// A span, or a pack of spans, ends with what takes it past this size.
pub const SPAN_BYTES: usize = 256 * 1024;
const ZSTD_LEVEL: i32 = 3;

pub struct Span {
    pub first: Seq,
    pub last: Seq,
    pub lines: Vec<u8>,
}

impl Span {
    /// A tombstone always begins a span, so that erasing what came before it deletes whole rows.
    pub fn cut(events: &[Stored]) -> Vec<Self> {
        let mut spans: Vec<Self> = Vec::new();
        for event in events {
            let span = match spans.last_mut() {
                Some(span) if span.lines.len() < SPAN_BYTES && !event.is_tombstone() => span,
                _ => spans.push_mut(Self {
                    first: event.seq,
                    last: event.seq,
                    lines: Vec::new(),
                }),
            };
            span.last = event.seq;
            writeln!(span.lines, "{} {} {}", event.time.0, event.kind, event.data)
                .expect("a vector takes every write");
        }
        spans
    }

    /// As many of these consecutive spans as can be one, and how many that is.
    pub fn join(mut spans: impl Iterator<Item = Self>) -> Option<(Self, usize)> {
        let mut joined = spans.next()?;
        let mut count = 1;
        for span in spans.take_while(|span| !span.begins_with_tombstone()) {
            joined.last = span.last;
            joined.lines.extend(span.lines);
            count += 1;
        }
        Some((joined, count))
    }

    /// Appends those of its events that come after `after`, up to `until`.
    pub fn read(&self, after: Seq, until: Seq, events: &mut Vec<Stored>) -> Result<()> {
        let damaged = || {
            Error::Unreadable(format!(
                "events {} to {} are damaged",
                self.first, self.last
            ))
        };
        let mut lines = str::from_utf8(&self.lines)
            .map_err(|_| damaged())?
            .split_terminator('\n');
        for seq in (self.first.0..=self.last.min(until).0).map(Seq) {
            let line = lines.next().ok_or_else(damaged)?;
            if seq > after {
                events.push(read_line(seq, line).ok_or_else(damaged)?);
            }
        }
        Ok(())
    }

    /// Its lines, compressed.
    pub fn pack(&self) -> Vec<u8> {
        zstd::bulk::compress(&self.lines, ZSTD_LEVEL).expect("any bytes can be compressed")
    }

    fn begins_with_tombstone(&self) -> bool {
        let mut first = Vec::new();
        self.read(Seq(0), self.first, &mut first).is_ok() && first.iter().any(Stored::is_tombstone)
    }
}

fn read_line(seq: Seq, line: &str) -> Option<Stored> {
    let (time, rest) = line.split_once(' ')?;
    let (kind, data) = rest.split_once(' ')?;
    Some(Stored {
        seq,
        time: Millis(time.parse().ok()?),
        kind: kind.to_owned().into(),
        data: data.into(),
    })
}
