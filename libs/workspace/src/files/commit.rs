//! Commits all that a clone has changed, in its submodules too, and lays out what is to be pushed.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use daybook_domain::Skipped;

use super::{check_out::track, links::Link, stage};
use crate::{
    git::{Git, entries},
    git_config::has_lfs,
    layout::{REPOSITORY, WORK},
    origin::{Origin, bare_path},
    protocol::{CommitSpec, Committed, OUTGOING, Outgoing},
};

const SUBJECT_CHARS: usize = 72;

pub fn commit(root: &Path, spec: &CommitSpec) -> Result<Committed> {
    let base = root.with_file_name(REPOSITORY);
    let origin = Origin::read(&base)?;
    let top = root.join(WORK);
    fs::remove_dir_all(root.join(OUTGOING)).ok();
    let mut committed = Committed::default();
    // Each comes before the one that has it.
    for place in (0..origin.repositories.len()).rev() {
        let path = origin.work_path(place);
        let work = top.join(path);
        if !has_work_to_commit(&origin, place, &top)? {
            continue;
        }
        let mut git = Git::at(&work).with("GIT_CEILING_DIRECTORIES", work.join(".."));
        if let Some(author) = &spec.author {
            git = git.with("GIT_AUTHOR_NAME", &author.name);
            git = git.with(
                "GIT_AUTHOR_EMAIL",
                author.email.as_deref().unwrap_or("daybook@localhost"),
            );
        }
        check_settled(&git, &work, path)?;
        let mut known = HashSet::new();
        for submodule in origin
            .repositories
            .iter()
            .filter_map(|own| own.submodule.as_ref())
        {
            if submodule.path != path {
                known.extend(submodule.path.strip_prefix(path).map(PathBuf::from));
            }
        }
        let from_setup = spec
            .from_setup
            .iter()
            .filter_map(|file| file.as_path().strip_prefix(path).ok());
        for Skipped {
            path: inner,
            reason,
        } in stage::all(&git, &work, &known, from_setup)?
        {
            let path = path.join(inner).to_string_lossy().into_owned();
            committed.skipped.push(Skipped { path, reason });
        }
        commit_staged(&git, spec)?;

        let commit = git.line(&["rev-parse", "HEAD"])?;
        let is_upstream =
            commit == origin.repositories[place].commit || stage::is_on_origin(&git, "HEAD")?;
        if place == 0 || !is_upstream {
            let out = root.join(OUTGOING).join(place.to_string());
            let began_at = &origin.repositories[place].commit;
            let uses_lfs = lay_out(&git, &work, &bare_path(&base, place), began_at, &out)?;
            committed.outgoing.push(Outgoing {
                place,
                commit,
                uses_lfs,
            });
        }
    }
    Ok(committed)
}

/// Not a submodule that is gone, or behind its link. It fails where that would lose work.
fn has_work_to_commit(origin: &Origin, place: usize, top: &Path) -> Result<bool> {
    let repository = &origin.repositories[place];
    let Some(submodule) = &repository.submodule else {
        return Ok(true);
    };
    let (work, name) = (top.join(&submodule.path), submodule.path.display());
    let parent = top.join(origin.work_path(submodule.parent));
    let is_checked_out = work.join(".git").exists();
    if !parent.join(".git").exists() {
        return Ok(is_checked_out);
    }
    let links = Link::all_in(&Git::at(&parent))?;
    let Some(link) = links.iter().find(|link| parent.join(&link.path) == work) else {
        return Ok(is_checked_out);
    };
    if link.is_ahead_of_checkout(&parent) {
        ensure!(
            stage::is_clean(&Git::at(&work))?,
            "the submodule {name} has changes, and is behind the commit that the branch has for \
             it; run `git submodule update` first"
        );
        return Ok(false);
    }
    if !is_checked_out && link.commit != repository.commit {
        let kept = Git::at(top)
            .with("GIT_DIR", top.join(origin.git_path(place)))
            .with("GIT_WORK_TREE", top);
        // A commit that the submodule never had came from the remote.
        ensure!(
            stage::is_on_origin(&kept, &link.commit).unwrap_or(true),
            "the submodule {name} has commits that its remote lacks, and is not checked out; run \
             `git submodule update --init` first"
        );
    }
    Ok(is_checked_out)
}

/// As `git push --set-upstream` does, so that a plain `git pull` gets a reviewer's commits.
pub fn note_pushed(root: &Path, pushed: &[Outgoing], branch: &str) -> Result<()> {
    fs::remove_dir_all(root.join(OUTGOING)).ok();
    let origin = Origin::read(&root.with_file_name(REPOSITORY))?;
    for outgoing in pushed {
        let git = Git::at(&root.join(WORK).join(origin.work_path(outgoing.place)));
        git.run(&[
            "update-ref",
            &format!("refs/remotes/origin/{branch}"),
            &outgoing.commit,
        ])?;
        if let Ok(local) = git.line(&["symbolic-ref", "--short", "HEAD"]) {
            track(&git, &local, branch)?;
        }
    }
    Ok(())
}

/// Git itself would not commit conflict markers, or push half of a rebase.
fn check_settled(git: &Git, work: &Path, path: &Path) -> Result<()> {
    let git_dir = work.join(git.line(&["rev-parse", "--git-dir"])?);
    let place = if path.as_os_str().is_empty() {
        String::new()
    } else {
        format!(" in {}", path.display())
    };
    let conflicts = git.run(&["diff-files", "-z", "--name-only", "--diff-filter=U"])?;
    if let Some(file) = entries(&conflicts).next() {
        let file = String::from_utf8_lossy(file);
        bail!("{file}{place} has a conflict; resolve it and `git add` it first");
    }
    for state in ["rebase-merge", "rebase-apply"] {
        ensure!(
            !git_dir.join(state).exists(),
            "a rebase is under way{place}; finish or abort it first"
        );
    }
    Ok(())
}

fn commit_staged(git: &Git, spec: &CommitSpec) -> Result<()> {
    let staged = git.run(&[
        "diff",
        "--cached",
        "-z",
        "--name-only",
        "--no-renames",
        "--ignore-submodules=none",
    ])?;
    let files: Vec<_> = entries(&staged).map(String::from_utf8_lossy).collect();
    let is_merging = git
        .run(&["rev-parse", "--quiet", "--verify", "MERGE_HEAD"])
        .is_ok();
    let message = match (&spec.message, &files[..]) {
        (_, []) if !is_merging => return Ok(()),
        (Some(message), _) => message.clone(),
        (None, []) => "Merge".into(),
        (None, [first, others @ ..]) => {
            let subject = match others {
                [] => format!("Change {first}"),
                [second] => format!("Change {first} and {second}"),
                _ => format!("Change {first} and {} other files", others.len()),
            };
            if subject.chars().count() <= SUBJECT_CHARS && !subject.contains(char::is_control) {
                format!("{subject}\n\n{}", spec.trailer)
            } else {
                format!("Change {} file(s)\n\n{}", files.len(), spec.trailer)
            }
        }
    };
    let mut trailers = Vec::new();
    for person in &spec.contributors {
        if let Some(email) = &person.email
            && Some(person) != spec.author.as_ref()
        {
            trailers.push(format!(
                "--trailer=Co-authored-by: {} <{email}>",
                person.name
            ));
        }
    }
    let mut args = vec!["commit", "--quiet", "--no-verify", "--file=-"];
    args.extend(trailers.iter().map(String::as_str));
    git.feed(&args, message.as_bytes())?;
    Ok(())
}

/// Writes a pack of what the base lacks, and beside it the LFS objects that it lacks. Returns
/// whether the repository uses LFS.
fn lay_out(git: &Git, work: &Path, bare: &Path, began_at: &str, out: &Path) -> Result<bool> {
    fs::create_dir_all(out.join("lfs"))?;
    let in_base = Git::at(work).with("GIT_DIR", bare);
    let mut revisions = format!("HEAD\n^{began_at}\n").into_bytes();
    revisions.extend(in_base.run(&["for-each-ref", "--format=^%(objectname)"])?);
    let mut pack = fs::File::create(out.join("pack"))?;
    let args = ["pack-objects", "--revs", "--stdout", "--quiet"];
    git.stream(&args, &revisions, |output| Ok(io::copy(output, &mut pack)?))?;

    let search = [
        "grep",
        "-q",
        "filter=lfs",
        "HEAD",
        "--",
        ":(glob)**/.gitattributes",
    ];
    if git.run(&search).is_err() {
        return Ok(false);
    }
    let changed = [
        "diff",
        "--name-only",
        "-z",
        "--diff-filter=d",
        began_at,
        "HEAD",
        "--",
        ":(attr:filter=lfs)",
    ];
    if !has_lfs() {
        if let Some(file) = entries(&git.run(&changed)?).next() {
            let file = String::from_utf8_lossy(file);
            bail!("{file} belongs in LFS, and the runner has no git-lfs; install it");
        }
        return Ok(false);
    }
    let own = work.join(git.line(&["rev-parse", "--git-path", "lfs/objects"])?);
    for object in walkdir::WalkDir::new(&own).into_iter().flatten() {
        let in_base = bare
            .join("lfs/objects")
            .join(object.path().strip_prefix(&own)?);
        if object.file_type().is_file() && !in_base.exists() {
            fs::hard_link(object.path(), out.join("lfs").join(object.file_name()))?;
        }
    }
    Ok(true)
}
