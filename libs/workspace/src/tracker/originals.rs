//! Adds to each changed file what the base has there, so that a diff never has to wake a session.

use std::io::BufRead;

use anyhow::{Context, Result};
use daybook_checkpoint::{Manifest, Original, RelativePath};

use super::{
    base::{Base, in_repository},
    save::Draft,
    scrub::Scrubber,
};

/// No diff shows more than this.
const LARGEST_BYTES: u64 = 8 * 1024 * 1024;
const ALL_BYTES: u64 = 32 * 1024 * 1024;
const MOST_FILES: usize = 5_000;

pub fn add(draft: &mut Draft, base: &Base, last: &Manifest) {
    let mut wanted = Vec::new();
    let mut known = 0;
    for (path, entry) in &mut draft.manifest.entries {
        let Some(file) = base.files.get(path) else {
            continue;
        };
        entry.original = last
            .entries
            .get(path)
            .and_then(|entry| entry.original.clone());
        if entry.original.is_some() {
            known += 1;
            continue;
        }
        entry.original = Some(Original {
            mode: file.mode,
            object: file.object.to_string(),
            content: None,
            size: 0,
            secrets: Vec::new(),
        });
        // Git reads these by lines, and takes blanks for the end of an id.
        let name = in_repository(path);
        if !name.contains(&b'\n') && !name.starts_with(b" ") {
            wanted.push((path.clone(), &*file.object));
        }
    }
    wanted.truncate(MOST_FILES.saturating_sub(known));
    // Without them a diff says what it lacks, and the work is saved all the same.
    add_contents(draft, base, wanted).ok();
}

/// Each as a checkout would write it.
fn add_contents(
    draft: &mut Draft,
    base: &Base,
    mut wanted: Vec<(RelativePath, &str)>,
) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let objects: String = wanted
        .iter()
        .map(|(_, object)| format!("{object}\n"))
        .collect();
    let sizes = base.git.feed(
        &["cat-file", "--batch-check=%(objectsize)"],
        objects.as_bytes(),
    )?;
    let mut sizes = sizes.lines().map(|line| line.ok()?.parse::<u64>().ok());
    let mut room = ALL_BYTES;
    wanted.retain(|_| match sizes.next().flatten() {
        Some(size) if size <= LARGEST_BYTES.min(room) => {
            room -= size;
            true
        }
        Some(_) | None => false,
    });

    let mut requests = Vec::new();
    for (path, object) in &wanted {
        requests.extend([object.as_bytes(), b" ", in_repository(path), b"\n"].concat());
    }
    // The size that git would print is that before its filters, so a marker parts the files.
    let marker = format!("{:032x}", rand::random::<u128>());
    let format = format!("--batch={marker}");
    let output = [
        b"\n",
        &base
            .git
            .feed(&["cat-file", &format, "--filters"], &requests)?[..],
    ]
    .concat();
    let separator = format!("\n{marker}\n");
    let starts: Vec<_> = memchr::memmem::find_iter(&output, &separator).collect();
    let ends = starts.iter().skip(1).copied().chain([output.len() - 1]);
    for ((path, _), (start, end)) in wanted.into_iter().zip(starts.iter().zip(ends)) {
        let bytes = output
            .get(start + separator.len()..end)
            .context("git's answer is cut")?;
        let mut scrubber = Scrubber::new(bytes, draft.logins.as_ref(), draft.secrets.as_ref());
        let content = draft.writer.write(&mut scrubber)?.root;
        if let Some(entry) = draft.manifest.entries.get_mut(&path)
            && let Some(original) = &mut entry.original
        {
            original.content = Some(content);
            original.size = scrubber.bytes_read();
            original.secrets = scrubber.found;
        }
    }
    Ok(())
}
