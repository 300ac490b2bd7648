//! bubblewrap: a file system and a process table of the program's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::jail::Jail;

const ISOLATION: &str = "--die-with-parent --unshare-pid --unshare-ipc --unshare-uts --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";

pub fn wrap(jail: &Jail, command: Vec<String>) -> Result<Vec<String>> {
    let mut args = vec![text(
        &which::which("bwrap")
            .ok()
            .context("`bwrap` is not installed")?,
    )];
    args.extend(ISOLATION.split(' ').map(String::from));

    let mut shown: Vec<&PathBuf> = jail.read.iter().collect();
    shown.sort();
    shown.dedup_by(|inner, outer| inner.starts_with(outer));
    for path in &shown {
        args.extend(["--ro-bind-try".into(), text(path), text(path)]);
    }
    shown
        .iter()
        .for_each(|path| args.extend(covers(jail, path)));
    for (folder, place) in &jail.write {
        args.extend(["--bind".into(), text(folder), text(place)]);
        args.extend(covers(jail, folder));
    }
    // Or a write to any other path would seem to work, and be gone with the run.
    args.extend(["--remount-ro", "/"].map(String::from));
    args.extend(["--chdir".into(), text(&jail.cwd), "--".into()]);
    args.extend(command);
    Ok(args)
}

/// The arguments that cover what is hidden below a path that is shown.
fn covers(jail: &Jail, shown: &Path) -> Vec<String> {
    let (Ok(real), mut args) = (shown.canonicalize(), Vec::new()) else {
        return Vec::new();
    };
    let outermost = jail.hidden.iter().filter(|hidden| {
        !jail
            .hidden
            .iter()
            .any(|other| other != *hidden && hidden.starts_with(other))
    });
    for (hidden, below) in
        outermost.filter_map(|hidden| Some((hidden, hidden.strip_prefix(&real).ok()?)))
    {
        let place = text(
            &shown
                .components()
                .chain(below.components())
                .collect::<PathBuf>(),
        );
        if hidden.is_dir() {
            args.extend(["--tmpfs".into(), place]);
        } else if hidden.exists() {
            args.extend(["--ro-bind".into(), "/dev/null".into(), place]);
        }
    }
    args
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
