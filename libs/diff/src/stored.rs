//! A checkpoint of 0.1.0 has no manifest, and holds its diff ready-made.

use daybook_checkpoint::{Error, Source};
use daybook_domain::{BlobId, Change, ChangeStatus, ChunkId, Diff};

use crate::NoDiff;

const LARGEST_JSON: usize = 64 * 1024 * 1024;

pub async fn read_stored<S>(source: &S, blob: &BlobId) -> Result<Diff, S::Error>
where
    S: Source<Error: From<NoDiff>>,
{
    let damaged = |why: String| Error::Damaged(format!("its diff cannot be read: {why}"));
    let missing = || damaged("a part is missing".into());
    let root = source.get(&[ChunkId::of_archive(blob)]).await?.pop();
    let parts = root.ok_or_else(missing)?.children;
    let mut packed = Vec::new();
    for part in parts {
        let chunk = source.get(&[part]).await?.pop();
        packed.extend(chunk.ok_or_else(missing)?.compressed);
    }
    let json = zstd::bulk::decompress(&packed, LARGEST_JSON);
    let json = json.map_err(|error| damaged(error.to_string()))?;
    let answer: Result<Diff, String> =
        serde_json::from_slice(&json).map_err(|error| damaged(error.to_string()))?;
    let mut diff = answer.map_err(NoDiff)?;
    diff.changes = changes_in(&diff);
    Ok(diff)
}

/// Its patch has no renames, and has the files in the order of `files` until it is cut.
fn changes_in(diff: &Diff) -> Vec<Change> {
    let mut paths = diff.files.iter().cloned();
    let mut changes: Vec<Change> = Vec::new();
    let mut last_header = "";
    let mut deleted_mode = "";
    let mut is_in_body = false;
    for line in diff.patch.split('\n') {
        // A file that became a link has two sections.
        if line.starts_with("diff --git ") {
            if line != last_header {
                let Some(path) = paths.next() else { break };
                changes.push(Change::new(path, ChangeStatus::Modified));
            }
            last_header = line;
            is_in_body = false;
        }
        let Some(change) = changes.last_mut() else {
            continue;
        };
        if is_in_body && !change.binary {
            change.add_lines(line.starts_with('+').into(), line.starts_with('-').into());
        } else if let Some(mode) = line.strip_prefix("deleted file mode ") {
            change.status = ChangeStatus::Deleted;
            deleted_mode = mode;
        } else if let Some(mode) = line.strip_prefix("new file mode ") {
            if change.status == ChangeStatus::Deleted {
                change.status = ChangeStatus::TypeChanged;
                change.old_mode = Some(deleted_mode.into());
                change.new_mode = Some(mode.into());
            } else {
                change.status = ChangeStatus::Added;
            }
        } else if let Some(mode) = line.strip_prefix("old mode ") {
            change.old_mode = Some(mode.into());
        } else if let Some(mode) = line.strip_prefix("new mode ") {
            change.new_mode = Some(mode.into());
        } else if line == "GIT binary patch" {
            change.binary = true;
        } else if line.starts_with("@@ ") {
            is_in_body = true;
        }
    }
    for path in paths {
        changes.push(Change {
            omitted: Some(crate::section::NO_ROOM.into()),
            ..Change::new(path, ChangeStatus::Modified)
        });
    }
    changes
}
