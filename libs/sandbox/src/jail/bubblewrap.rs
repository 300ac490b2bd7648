//! bubblewrap: a file system and a process table of the program's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Jail, Mount};

const ISOLATION: &str = "--die-with-parent --unshare-pid --unshare-ipc --unshare-uts \
                         --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp";

impl Jail {
    /// The command line that runs `command` under bubblewrap.
    pub(super) fn bubblewrap_command(&self, command: Vec<String>) -> Result<Vec<String>> {
        let bwrap = which::which("bwrap")
            .ok()
            .context("`bwrap` is not installed")?;
        let mut args = vec![text(&bwrap)];
        args.extend(ISOLATION.split(' ').map(String::from));

        let mut shown: Vec<&PathBuf> = self.read.iter().collect();
        shown.sort();
        shown.dedup_by(|inner, outer| inner.starts_with(outer));
        for path in &shown {
            args.extend(["--ro-bind-try".into(), text(path), text(path)]);
        }
        for path in &shown {
            args.extend(covers(&self.hidden, path));
        }
        for Mount {
            folder,
            mount_point,
        } in &self.write
        {
            args.extend(["--bind".into(), text(folder), text(mount_point)]);
            args.extend(covers(&self.hidden, folder));
        }
        // What a jail is given by name shows even inside a folder that is hidden from it.
        for path in &self.read {
            let is_covered = |hidden: &PathBuf| path != hidden && path.starts_with(hidden);
            let is_written = |writable: &Mount| path.starts_with(&writable.mount_point);
            if self.hidden.iter().any(is_covered)
                && !shown.contains(&path)
                && !self.write.iter().any(is_written)
            {
                args.extend(["--ro-bind-try".into(), text(path), text(path)]);
            }
        }
        for mount in &self.read_elsewhere {
            args.extend([
                "--ro-bind".into(),
                text(&mount.folder),
                text(&mount.mount_point),
            ]);
        }
        // Or a write to any other path would seem to work, and be gone with the program.
        args.extend(["--remount-ro", "/"].map(String::from));
        args.extend(["--chdir".into(), text(&self.cwd), "--".into()]);
        args.extend(command);
        Ok(args)
    }
}

/// The arguments that cover what is hidden below a path that is shown.
fn covers(all_hidden: &[PathBuf], shown: &Path) -> Vec<String> {
    let Ok(real) = shown.canonicalize() else {
        return Vec::new();
    };
    let mut args = Vec::new();
    for hidden in all_hidden {
        let Ok(below) = hidden.strip_prefix(&real) else {
            continue;
        };
        let is_inside_another = all_hidden
            .iter()
            .any(|other| other != hidden && hidden.starts_with(other));
        if is_inside_another {
            continue;
        }
        let mount_point: PathBuf = shown.components().chain(below.components()).collect();
        if hidden.is_dir() {
            args.extend(["--tmpfs".into(), text(&mount_point)]);
        } else if hidden.exists() {
            args.extend(["--ro-bind".into(), "/dev/null".into(), text(&mount_point)]);
        }
    }
    args
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
