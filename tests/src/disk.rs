//! A small disk that a test can fill. It is a tmpfs in a mount namespace of its own, which needs no
//! privilege, and is reached through the process that holds it.

use std::{
    fs::{self, Metadata},
    os::unix::{
        fs::{MetadataExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Process, eventually, process::succeed};

pub struct Disk {
    root: PathBuf,
    /// Nobody else can make a file on it, not even root.
    owner: Metadata,
    _holder: Process,
}

impl Disk {
    /// Enough for a new server and a few turns.
    pub const SMALL_MEGABYTES: u64 = 160;
    /// Moves a stopped server's folder onto a new disk, and leaves a link in its place.
    pub async fn under(folder: &Path, megabytes: u64) -> Self {
        fs::create_dir_all(folder).unwrap();
        let owner = fs::metadata(folder).unwrap();
        let log = folder.with_extension("disk");
        fs::remove_file(&log).ok();
        let mut command = command_of(&owner, "bwrap");
        command
            .args(["--dev-bind", "/", "/", "--die-with-parent"])
            .args(["--size", &(megabytes << 20).to_string(), "--tmpfs", "/mnt"])
            .args(["sh", "-c", "echo $$; exec sleep infinity"]);
        let holder = Process::start(command, log);
        let pid: u32 = eventually("a disk", async || holder.log().trim().parse().ok()).await;
        let root = PathBuf::from(format!("/proc/{pid}/root/mnt"));
        succeed(
            command_of(&owner, "cp")
                .arg("-Rp")
                .arg(folder)
                .arg(root.join("data")),
        );
        fs::remove_dir_all(folder).unwrap();
        symlink(root.join("data"), folder).unwrap();
        Self {
            root,
            owner,
            _holder: holder,
        }
    }

    /// The same command, with a disk of its own at `folder`.
    pub fn around(command: &Command, folder: &Path) -> Command {
        fs::create_dir_all(folder).unwrap();
        let mut wrapped = Command::new("bwrap");
        let bytes = (Self::SMALL_MEGABYTES << 20).to_string();
        wrapped.args([
            "--dev-bind",
            "/",
            "/",
            "--die-with-parent",
            "--size",
            &bytes,
        ]);
        wrapped.arg("--tmpfs").arg(folder);
        wrapped.arg(command.get_program()).args(command.get_args());
        wrapped.envs(
            command
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        );
        wrapped
    }

    pub fn fill(&self) {
        let mut command = command_of(&self.owner, "cp");
        command.arg("/dev/zero").arg(self.root.join("filler"));
        let ended = command.env("LC_ALL", "C").output().unwrap();
        let error = String::from_utf8_lossy(&ended.stderr);
        assert!(error.contains("No space left"), "{error}");
    }

    pub fn free(&self) {
        succeed(command_of(&self.owner, "rm").arg(self.root.join("filler")));
    }
}

fn command_of(owner: &Metadata, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").uid(owner.uid()).gid(owner.gid());
    command
}
