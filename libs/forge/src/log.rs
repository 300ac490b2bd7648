//! The end of a log, kept in bounded memory and made plain text.

use std::collections::VecDeque;

use chrono::DateTime;

/// Escapes and redrawn progress bars can make a log many times longer than its text.
const RAW_BYTES_PER_BYTE: usize = 8;
const FEWEST_RAW_BYTES: usize = 512 << 10;
const MOST_RAW_BYTES: usize = 8 << 20;

pub struct Tail {
    raw: VecDeque<u8>,
    capacity: usize,
}

impl Tail {
    /// Keeps enough for `bytes` of text.
    pub fn new(bytes: usize) -> Self {
        let capacity = bytes.saturating_mul(RAW_BYTES_PER_BYTE);
        Self {
            raw: VecDeque::new(),
            capacity: capacity.clamp(FEWEST_RAW_BYTES, MOST_RAW_BYTES),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.raw.extend(chunk);
        self.raw
            .drain(..self.raw.len().saturating_sub(self.capacity));
    }

    pub fn into_text(mut self) -> String {
        let is_cut = self.raw.len() == self.capacity;
        let raw = String::from_utf8_lossy(self.raw.make_contiguous());
        match raw.trim_end().split_once('\n') {
            // The first line may begin within an escape, or a secret.
            Some((_, whole_lines)) if is_cut => plain(whole_lines),
            Some(_) | None => plain(&raw),
        }
    }
}

/// What a terminal would show: no escapes, and of a line that was redrawn only the last version.
pub fn plain(text: &str) -> String {
    let mut lines = Vec::new();
    // Line by line, so that an escape which never ends takes no more with it.
    for line in text.trim_start_matches('\u{feff}').lines() {
        let line = line.trim_end_matches('\r');
        let last_drawn = line.rsplit_once('\r').map_or(line, |(_, last)| last);
        let mut shown = anstream::adapter::strip_str(last_drawn).to_string();
        shown.retain(|character| character == '\t' || !character.is_control());
        lines.push(shown);
    }
    lines.join("\n")
}

/// Actions stamps each line with its time, and ends a log with pages of cleaning up.
pub fn up_to_last_error(log: &str) -> String {
    let mut lines = Vec::new();
    for line in log.lines() {
        lines.push(match line.split_once(' ') {
            Some((time, rest)) if DateTime::parse_from_rfc3339(time).is_ok() => rest,
            Some(_) | None => line,
        });
    }
    if let Some(last) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(last + 1);
    }
    lines.join("\n")
}

pub fn last_bytes(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
