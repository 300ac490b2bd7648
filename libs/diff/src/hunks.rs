//! Compares two texts by their lines, and writes the hunks of a unified diff.

use std::time::{Duration, Instant};

use memchr::{memchr, memchr_iter, memrchr_iter};
use similar::{
    Algorithm, DiffOp, DiffTag,
    algorithms::{Capture, DiffHook, IdentifyDistinct, Replace},
    capture_diff_deadline, group_diff_ops,
    udiff::UnifiedHunkHeader,
};

const CONTEXT_LINES: usize = 3;
/// For one file. After it the hunks are still right, but larger than they need be.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// Of both versions together, from the first change to the last.
const MOST_LINES: usize = 1_000_000;
const HEADING_BYTES: usize = 80;

#[derive(Default)]
pub struct Hunks {
    /// `None` if it would not fit.
    pub text: Option<Vec<u8>>,
    pub additions: u64,
    pub deletions: u64,
}

/// The part of two texts that holds all their changes, with the context around them.
struct Middle<'a> {
    /// What both have before it.
    before: &'a [u8],
    old: &'a [u8],
    new: &'a [u8],
}

/// `None` if there are too many lines to compare.
pub fn compare(old: &[u8], new: &[u8], room: usize, deadline: Instant) -> Option<Hunks> {
    if old.is_empty() || new.is_empty() {
        return Some(whole(old, new, room));
    }
    let middle = Middle::of(old, new);
    if count_lines(middle.old) + count_lines(middle.new) > MOST_LINES {
        return None;
    }
    let old_lines: Vec<_> = lines(middle.old).collect();
    let new_lines: Vec<_> = lines(middle.new).collect();
    let ops = search(&old_lines, &new_lines, deadline);

    let first_line = count_lines(middle.before);
    let mut heading = middle.before.rsplit(|byte| *byte == b'\n').find(is_heading);
    let mut searched = 0;
    let mut hunks = Hunks::default();
    let mut text = Vec::new();
    for group in group_diff_ops(ops, CONTEXT_LINES) {
        let old_start = group[0].old_range().start;
        let passed = &old_lines[searched..old_start];
        heading = passed.iter().copied().rfind(is_heading).or(heading);
        searched = old_start;
        let span = DiffOp::Replace {
            old_index: first_line + old_start,
            old_len: group.iter().map(|op| op.old_range().len()).sum(),
            new_index: first_line + old_start + hunks.additions as usize - hunks.deletions as usize,
            new_len: group.iter().map(|op| op.new_range().len()).sum(),
        };
        write_header(&mut text, span, heading);
        for op in group {
            let (tag, old_range, new_range) = op.as_tag_tuple();
            if tag == DiffTag::Equal {
                write_lines(&mut text, b' ', old_lines[old_range].iter().copied());
            } else {
                hunks.deletions += old_range.len() as u64;
                hunks.additions += new_range.len() as u64;
                write_lines(&mut text, b'-', old_lines[old_range].iter().copied());
                write_lines(&mut text, b'+', new_lines[new_range].iter().copied());
            }
        }
    }
    hunks.text = (text.len() <= room).then_some(text);
    Some(hunks)
}

/// Each with its line feed. As for git, a carriage return ends no line.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr(b'\n', text).map_or(text.len(), |feed| feed + 1);
        text.split_off(..end).filter(|line| !line.is_empty())
    })
}

/// The lines that both begin and end with are kept out of the search, which could slide a change
/// into them. Git takes a hunk with no context after it to be at the end of the file.
fn search(old: &[&[u8]], new: &[&[u8]], deadline: Instant) -> Vec<DiffOp> {
    let (start, end) = same_start_and_end(old, new);
    let mut ops = Replace::new(Capture::new());
    let old_range = start..old.len() - end;
    let new_range = start..new.len() - end;
    let deadline = deadline.min(Instant::now() + SEARCH_TIME);
    let ids = IdentifyDistinct::<u32>::new(old, old_range, new, new_range);
    let changes = capture_diff_deadline(
        Algorithm::Myers,
        ids.old_lookup(),
        ids.old_range(),
        ids.new_lookup(),
        ids.new_range(),
        Some(deadline),
    );
    let before = DiffOp::Equal {
        old_index: 0,
        new_index: 0,
        len: start,
    };
    let after = DiffOp::Equal {
        old_index: old.len() - end,
        new_index: new.len() - end,
        len: end,
    };
    for op in [before].into_iter().chain(changes).chain([after]) {
        let Ok(()) = op.apply_to_hook(&mut ops);
    }
    let Ok(()) = ops.finish();
    ops.into_inner().into_ops()
}

/// How many items both begin with, and how many of the others both end with.
fn same_start_and_end<T: PartialEq>(old: &[T], new: &[T]) -> (usize, usize) {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let backwards = old[start..].iter().rev().zip(new[start..].iter().rev());
    (start, backwards.take_while(|(a, b)| a == b).count())
}

/// For texts of which one is empty, so that there is nothing to search for.
fn whole(old: &[u8], new: &[u8], room: usize) -> Hunks {
    let old_len = count_lines(old);
    let new_len = count_lines(new);
    let mut hunks = Hunks {
        text: None,
        additions: new_len as u64,
        deletions: old_len as u64,
    };
    if old.len() + old_len + new.len() + new_len > room {
        return hunks;
    }
    let text = hunks.text.insert(Vec::new());
    if old_len + new_len > 0 {
        let span = DiffOp::Replace {
            old_index: 0,
            old_len,
            new_index: 0,
            new_len,
        };
        write_header(text, span, None);
        write_lines(text, b'-', lines(old));
        write_lines(text, b'+', lines(new));
    }
    hunks
}

impl<'a> Middle<'a> {
    fn of(old: &'a [u8], new: &'a [u8]) -> Self {
        let (same_start, same_end) = same_start_and_end(old, new);
        let feed_before = memrchr_iter(b'\n', &old[..same_start]).nth(CONTEXT_LINES);
        let start = feed_before.map_or(0, |feed| feed + 1);
        let feed_after = memchr_iter(b'\n', &old[old.len() - same_end..]).nth(CONTEXT_LINES);
        let after = feed_after.map_or(0, |feed| same_end - feed - 1);
        Self {
            before: &old[..start],
            old: &old[start..old.len() - after],
            new: &new[start..new.len() - after],
        }
    }
}

fn count_lines(text: &[u8]) -> usize {
    let is_open = text.last().is_some_and(|last| *last != b'\n');
    memchr_iter(b'\n', text).count() + usize::from(is_open)
}

/// Git's default guess at a line that begins a function.
fn is_heading(line: &&[u8]) -> bool {
    matches!(line, [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..])
}

fn write_header(text: &mut Vec<u8>, span: DiffOp, heading: Option<&[u8]>) {
    text.extend(UnifiedHunkHeader::new(&[span]).to_string().as_bytes());
    if let Some(line) = heading
        && let Some(start) = line[..line.len().min(HEADING_BYTES)].utf8_chunks().next()
    {
        text.push(b' ');
        text.extend(start.valid().trim_ascii_end().as_bytes());
    }
    text.push(b'\n');
}

fn write_lines<'a>(text: &mut Vec<u8>, sign: u8, lines: impl Iterator<Item = &'a [u8]>) {
    for line in lines {
        text.push(sign);
        text.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            text.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
