//! Reads a file while it overwrites some secrets and notes where others are. No byte moves, so a
//! database still opens.

use std::{
    io::{self, Read},
    ops::Range,
};

use daybook_mask::SecretFinder;

const READ_BYTES: u64 = 256 * 1024;
/// With more, the last is made to reach to the end of the file.
const MOST_NOTED: usize = 256;

pub struct Scrubber<'a, R> {
    input: R,
    overwritten: Option<&'a SecretFinder>,
    noted: Option<&'a SecretFinder>,
    /// Ready up to `ready`. What follows could be the start of a secret.
    buffer: Vec<u8>,
    ready: usize,
    handed_out: usize,
    /// Where the buffer begins in the file.
    offset: u64,
    pub has_overwritten: bool,
    pub found: Vec<Range<u64>>,
}

impl<'a, R: Read> Scrubber<'a, R> {
    pub fn new(
        input: R,
        overwritten: Option<&'a SecretFinder>,
        noted: Option<&'a SecretFinder>,
    ) -> Self {
        Self {
            input,
            overwritten,
            noted,
            buffer: Vec::new(),
            ready: 0,
            handed_out: 0,
            offset: 0,
            has_overwritten: false,
            found: Vec::new(),
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.offset + self.handed_out as u64
    }

    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.ready);
        self.offset += self.ready as u64;
        self.handed_out = 0;
        let read = (&mut self.input)
            .take(READ_BYTES)
            .read_to_end(&mut self.buffer)?;
        let secrets = self
            .overwritten
            .iter()
            .chain(&self.noted)
            .flat_map(|finder| finder.values());
        let longest = secrets.map(String::len).max().unwrap_or(0);
        let is_last = (read as u64) < READ_BYTES;
        self.ready = if is_last {
            self.buffer.len()
        } else {
            self.buffer.len().saturating_sub(longest)
        };

        let complete = self.ready;
        let find = |finder: Option<&SecretFinder>, bytes: &[u8]| {
            let mut found = finder
                .map(|finder| finder.find_all(bytes))
                .unwrap_or_default();
            found.retain(|range| range.start < complete);
            found
        };
        for range in find(self.overwritten, &self.buffer) {
            self.buffer[range].fill(b'*');
            self.has_overwritten = true;
        }
        for range in find(self.noted, &self.buffer) {
            self.note(self.offset + range.start as u64..self.offset + range.end as u64);
        }
        Ok(())
    }

    fn note(&mut self, range: Range<u64>) {
        let is_full = self.found.len() == MOST_NOTED;
        match self.found.last_mut() {
            Some(last) if is_full || range.start < last.end => last.end = last.end.max(range.end),
            Some(_) | None => self.found.push(range),
        }
    }
}

impl<R: Read> Read for Scrubber<'_, R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.handed_out == self.ready {
            self.refill()?;
        }
        let read = (&self.buffer[self.handed_out..self.ready]).read(output)?;
        self.handed_out += read;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_wherever_the_reads_are_cut() {
        let login = SecretFinder::new(["a-login".into()]);
        let key = SecretFinder::new(["the-model-key".into()]);
        for start in READ_BYTES as usize - 40..READ_BYTES as usize + 2 {
            let text = |login| ".".repeat(start) + login + "the-model-key, and more";
            let input = text("a-login");
            let mut scrubber = Scrubber::new(input.as_bytes(), login.as_ref(), key.as_ref());
            let mut output = String::new();
            scrubber.read_to_string(&mut output).unwrap();

            assert!(output == text("*******"), "at {start}");
            let key_start = start as u64 + 7;
            assert_eq!(scrubber.found, vec![key_start..key_start + 13]);
            assert_eq!(scrubber.bytes_read(), input.len() as u64);
        }
    }
}
