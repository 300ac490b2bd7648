//! The objects that a clone has and its base does not. Each is saved by its plain content, so it
//! does not matter how git has packed it, and a committed file shares its chunks with the file.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, Read, Write},
    path::Path,
};

use anyhow::{Result, ensure};
use daybook_checkpoint::{Kind, Manifest, RelativePath};
use flate2::{Compression, write::ZlibEncoder};

use super::{
    base::Base,
    git_survey::own_git,
    places::{GIT_OBJECTS, Places},
    save::Draft,
    scrub::Scrubber,
};
use crate::git::Git;

/// With more, as after merging a busy upstream, those that the remotes have are left to them.
const MOST_WITH_UPSTREAM: usize = 20_000;
const MOST_OBJECTS: usize = 200_000;

pub struct Object {
    id: String,
    kind: String,
    size: u64,
}

/// The smallest first.
pub fn list(git: &Git, roots: &BTreeSet<String>, base: &Base) -> Result<Vec<Object>> {
    let base = base.id.as_deref().unwrap_or_default();
    let mut revisions = format!("^{base}\n^{base}^{{tree}}\n");
    revisions.extend(roots.iter().map(|root| format!("{root}\n")));
    let walk = "rev-list --objects --no-object-names --ignore-missing --missing=allow-any \
                --indexed-objects --stdin";
    let mut walk: Vec<_> = walk.split(' ').collect();
    let mut ids = git.feed(&walk, revisions.as_bytes())?;
    if ids.lines().count() > MOST_WITH_UPSTREAM {
        walk.extend(["--not", "--remotes=origin"]);
        ids = git.feed(&walk, revisions.as_bytes())?;
    }
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut objects = Vec::new();
    for line in git.feed(&["cat-file", "--batch-check"], &ids)?.lines() {
        if let [id, kind, size] = line?.split(' ').collect::<Vec<_>>()[..] {
            objects.push(Object {
                id: id.into(),
                kind: kind.into(),
                size: size.parse()?,
            });
        }
    }
    objects.sort_by_key(|object| (object.kind == "blob", object.size));
    Ok(objects)
}

/// They may take `room` bytes, beside what the files do.
pub fn save(
    draft: &mut Draft,
    objects: &[Object],
    last: &Manifest,
    places: &Places,
    mut room: u64,
) -> Result<()> {
    let mut new = Vec::new();
    let mut left_out = 0;
    // As with files, those that are saved already have as much room again.
    let mut room_for_saved = room;
    for (place, object) in objects.iter().enumerate() {
        let saved = last.entries.get(&object.path());
        if place >= MOST_OBJECTS {
            left_out += 1;
            continue;
        } else if object.size <= room {
            room -= object.size;
        } else if saved.is_some() && object.size <= room_for_saved {
            room_for_saved -= object.size;
        } else {
            left_out += 1;
            continue;
        }
        match saved {
            Some(entry) => draft.insert(object.path(), entry.kind.clone(), true),
            None => new.push(object),
        }
    }
    if left_out > 0 {
        let why = format!(
            "{left_out} of the files that are committed or staged would take it past its limit \
             (runner.max_checkpoint_bytes). A move undoes the commits that have them"
        );
        draft.skip(&RelativePath::new(GIT_OBJECTS), why);
    }
    if new.is_empty() {
        return Ok(());
    }
    let ids: String = new
        .iter()
        .map(|object| format!("{}\n", object.id))
        .collect();
    let git = own_git(&places.work);
    git.stream(&["cat-file", "--batch"], ids.as_bytes(), |output| {
        save_from(draft, &new, output)
    })
}

fn save_from(draft: &mut Draft, objects: &[&Object], mut output: impl BufRead) -> Result<()> {
    for object in objects {
        let Object { id, kind, size } = object;
        let mut header = String::new();
        output.read_line(&mut header)?;
        ensure!(
            header == format!("{id} {kind} {size}\n"),
            "git cannot read the object {id}"
        );
        let mut scrubber = Scrubber::new((&mut output).take(*size), draft.logins.as_ref(), None);
        let content = draft.writer.write(&mut scrubber)?.root;
        ensure!(
            scrubber.bytes_read() == *size,
            "git cannot read the object {id}"
        );
        if scrubber.has_overwritten {
            draft.skip(&object.path(), "it holds a login");
        } else {
            draft.insert(
                object.path(),
                Kind::GitObject {
                    kind: kind.clone(),
                    size: *size,
                    content,
                },
                true,
            );
        }
        output.skip_until(b'\n')?;
    }
    Ok(())
}

/// Begins a loose object. Its content is to follow.
pub fn create(path: &Path, kind: &str, size: u64) -> io::Result<ZlibEncoder<File>> {
    fs::remove_file(path).ok();
    let mut object = ZlibEncoder::new(File::create_new(path)?, Compression::fast());
    write!(object, "{kind} {size}\0")?;
    Ok(object)
}

/// Deletes the refs whose commits the upstream no longer has, and returns those that were the
/// session's own.
pub fn drop_dangling_refs(git: &Git) -> Result<Vec<String>> {
    let refs = git.line(&["for-each-ref", "--format=%(objectname) %(refname)"])?;
    let found = git.feed(
        &["cat-file", "--batch-check=%(rest)"],
        format!("{refs}\n").as_bytes(),
    )?;
    let mut commands = String::new();
    let mut own = Vec::new();
    for (line, answer) in refs.lines().zip(found.lines()) {
        if let Some((_, name)) = line.split_once(' ')
            && answer?.ends_with(" missing")
        {
            commands += &format!("delete {name}\n");
            if !name.starts_with("refs/remotes/") && !name.starts_with("refs/tags/") {
                own.push(name.to_owned());
            }
        }
    }
    if !commands.is_empty() {
        git.feed(
            &["update-ref", "--no-deref", "--stdin"],
            commands.as_bytes(),
        )?;
    }
    Ok(own)
}

impl Object {
    fn path(&self) -> RelativePath {
        let (folder, name) = self.id.split_at(2);
        RelativePath::new(GIT_OBJECTS).join(folder).join(name)
    }
}
