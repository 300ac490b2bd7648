//! Makes the working directory a clone of the base, with its submodules and its LFS files. It may
//! be empty, or hold the result of `setup` on another commit.

use std::{fs, path::Path};

use anyhow::Result;

use crate::{
    git::Git,
    layout::{REPOSITORY, WORK},
    origin::{Origin, alternates, bare_path, refs_of_clone, up_from},
};

/// `before` is what the working directory was checked out from, unless it is empty.
pub fn check_out(root: &Path, before: Option<&Origin>) -> Result<()> {
    let base = root.with_file_name(REPOSITORY);
    let origin = Origin::read(&base)?;
    let top = root.join(WORK);
    for (place, repository) in origin.repositories.iter().enumerate() {
        let work = top.join(origin.work_path(place));
        let git_dir = top.join(origin.git_path(place));
        let mut git = Git::at(&work)
            .with("GIT_DIR", &git_dir)
            .with("GIT_WORK_TREE", &work);
        if !repository.uses_lfs {
            git = git.with("GIT_LFS_SKIP_SMUDGE", "1");
        }
        let old_commit = before.map(|before| &before.repositories[place].commit);
        if old_commit.is_none() {
            init(&origin, place, &top)?;
        }
        copy_refs(&bare_path(&base, place), &git_dir)?;
        let branch = origin.branch.as_deref().filter(|_| place == 0);
        set_head(&git, &git_dir, branch, &repository.commit)?;

        let mut read_tree = vec![
            "-c",
            "checkout.workers=0",
            "read-tree",
            "-u",
            "--no-recurse-submodules",
        ];
        match old_commit {
            Some(old) if *old == repository.commit => continue,
            // As `git checkout` does, this keeps what `setup` changed, or fails.
            Some(old) => read_tree.extend(["-m", old]),
            None => read_tree.push("--reset"),
        }
        read_tree.push(&repository.commit);
        git.run(&read_tree)?;
    }
    Ok(())
}

/// What [`check_out`] replaces: the branch and the refs of the clone and of each submodule.
pub fn list_refs(root: &Path) -> Result<Vec<String>> {
    let origin = Origin::read(&root.with_file_name(REPOSITORY))?;
    let top = root.join(WORK);
    let mut refs = Vec::new();
    for place in 0..origin.repositories.len() {
        let git = Git::at(&top).with("GIT_DIR", top.join(origin.git_path(place)));
        refs.push(git.line(&["branch", "--show-current"])?);
        refs.push(git.line(&["show-ref", "--head"])?);
    }
    Ok(refs)
}

/// Every path that it writes is relative, so that the folder can be anywhere.
fn init(origin: &Origin, place: usize, top: &Path) -> Result<()> {
    let repository = &origin.repositories[place];
    let (work_path, git_path) = (origin.work_path(place), origin.git_path(place));
    let git_dir = top.join(&git_path);
    fs::create_dir_all(&git_dir)?;
    let git = Git::at(top).with("GIT_DIR", &git_dir);
    let format = if repository.commit.len() == 40 {
        "sha1"
    } else {
        "sha256"
    };
    let format = format!("--object-format={format}");
    git.run(&[
        "init",
        "--quiet",
        "--bare",
        "--template=",
        "--initial-branch=main",
        &format,
    ])?;
    let set = |key: &str, value: &str| git.run(&["config", "--", key, value]);
    set("core.bare", "false")?;
    set("core.logAllRefUpdates", "true")?;
    set("remote.origin.url", &repository.url)?;
    set("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")?;

    fs::write(
        git_dir.join("objects/info/alternates"),
        alternates(&git_path, place),
    )?;

    let Some(submodule) = &repository.submodule else {
        return Ok(());
    };
    fs::create_dir_all(top.join(work_path))?;
    let link = format!("gitdir: {}\n", up_from(work_path).join(&git_path).display());
    fs::write(top.join(work_path).join(".git"), link)?;
    set(
        "core.worktree",
        &up_from(&git_path).join(work_path).to_string_lossy(),
    )?;
    let parent = Git::at(top).with("GIT_DIR", top.join(origin.git_path(submodule.parent)));
    for (key, value) in [("url", repository.url.as_str()), ("active", "true")] {
        parent.run(&[
            "config",
            "--",
            &format!("submodule.{}.{key}", submodule.name),
            value,
        ])?;
    }
    Ok(())
}

/// Any local branch but its own, and any commit in a log, would count as the session's own work.
fn copy_refs(bare: &Path, git_dir: &Path) -> Result<()> {
    for folder in ["refs/heads", "refs/remotes", "refs/tags", "logs"] {
        fs::remove_dir_all(git_dir.join(folder)).ok();
    }
    for folder in ["refs/heads", "refs/tags"] {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    fs::write(git_dir.join("packed-refs"), refs_of_clone(bare))?;
    if let Ok(shallow) = fs::read(bare.join("shallow")) {
        fs::write(git_dir.join("shallow"), shallow)?;
    }
    let head = fs::read_to_string(bare.join("HEAD"))?;
    if let Some(default) = head.strip_prefix("ref: refs/heads/") {
        let remote = git_dir.join("refs/remotes/origin");
        fs::create_dir_all(&remote)?;
        fs::write(
            remote.join("HEAD"),
            format!("ref: refs/remotes/origin/{default}"),
        )?;
    }
    Ok(())
}

fn set_head(git: &Git, git_dir: &Path, branch: Option<&str>, commit: &str) -> Result<()> {
    let Some(branch) = branch else {
        return Ok(fs::write(git_dir.join("HEAD"), format!("{commit}\n"))?);
    };
    let name = format!("refs/heads/{branch}");
    fs::write(git_dir.join("HEAD"), format!("ref: {name}\n"))?;
    git.run(&["update-ref", "-m", "clone", &name, commit])?;
    track(git, branch, branch)
}

/// Has `git pull` on the branch `local` take the remote's branch `upstream`.
pub fn track(git: &Git, local: &str, upstream: &str) -> Result<()> {
    git.run(&["config", &format!("branch.{local}.remote"), "origin"])?;
    let merge = format!("refs/heads/{upstream}");
    git.run(&["config", &format!("branch.{local}.merge"), &merge])?;
    Ok(())
}
