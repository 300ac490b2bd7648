//! Hooks on their way to the server, a file each. Every hook goes through here, so none overtakes another, and a
//! file's name is its idempotency key, so none is recorded twice.

use std::{
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use daybook_api::HookEvent;
use daybook_client::Client;
use daybook_domain::{Fields, sha256, to_json};
use tokio::time::{Instant, sleep, timeout};

use crate::context::Server;

const MAX_HOOKS: usize = 2_000;
const MAX_BYTES: u64 = 64 * 1024 * 1024;
/// The longest that an agent waits. After that a process in the background takes over.
const AGENTS_TIMEOUT: Duration = Duration::from_millis(250);
/// After this, the next hook tries again.
const BACKGROUND_TIMEOUT: Duration = Duration::from_hours(1);

pub struct Spool {
    folder: PathBuf,
    server: Server,
}

impl Spool {
    pub fn of(server: Server) -> Result<Self> {
        Ok(Self {
            folder: super::spool_folder(&server)?,
            server,
        })
    }

    pub async fn send(&self, event: &HookEvent) -> Result<()> {
        self.add(event)?;
        if !matches!(
            timeout(AGENTS_TIMEOUT, self.deliver(Duration::ZERO)).await,
            Ok(Ok(()))
        ) {
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args(["hook", "deliver"])
                .current_dir("/")
                .process_group(0);
            let child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            child
                .stdin
                .context("it has no input")?
                .write_all(to_json(&self.server).as_bytes())?;
        }
        Ok(())
    }

    pub async fn deliver_patiently(&self) -> Result<()> {
        self.deliver(BACKGROUND_TIMEOUT).await
    }

    /// At the bound, one small hook for each session stands for all of its hooks that are dropped.
    fn add(&self, event: &HookEvent) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)?;
        let waiting = self.waiting();
        let bytes: u64 = waiting
            .iter()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum();
        let (mut body, mut tag) = (to_json(event), std::process::id().to_string());
        if waiting.len() >= MAX_HOOKS || bytes + body.len() as u64 > MAX_BYTES {
            let session: String = event.data.get("session_id").unwrap_or_default();
            tag = format!("dropped-{}", &sha256(&session)[..8]);
            if waiting.len() >= 2 * MAX_HOOKS
                || waiting
                    .iter()
                    .any(|file| file.to_string_lossy().contains(&tag))
            {
                return Ok(());
            }
            let data = Fields::default().with("session_id", &session);
            body = to_json(&HookEvent {
                hook_type: daybook_domain::HOOKS_DROPPED.into(),
                data,
                ..event.clone()
            });
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(body.as_bytes())?;
        let nanos = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        Ok(draft
            .persist(self.folder.join(format!("{nanos:020}-{tag}.hook")))
            .map(drop)?)
    }

    /// Returns once the spool is empty, or another process is delivering it.
    async fn deliver(&self, patience: Duration) -> Result<()> {
        let (client, deadline) = (
            Client::new(&self.server.url, &self.server.token)?,
            Instant::now() + patience,
        );
        // It looks again after letting go of the lock, since a hook that found it held is counting on that.
        while !self.waiting().is_empty() {
            let lock = File::create(self.folder.join("lock"))?;
            if lock.try_lock().is_err() {
                return Ok(());
            }
            for file in self.waiting() {
                let key = format!("hook {}", file.file_name().unwrap_or_default().display());
                while let Err(error) = client.post_hook(fs::read(&file)?, &key).await {
                    // The server will never take this one. With a bad token it takes none, so those wait.
                    if error
                        .code()
                        .is_some_and(|code| matches!(code.http_status(), 400 | 409 | 413))
                    {
                        break;
                    }
                    anyhow::ensure!(Instant::now() < deadline, error);
                    sleep(Duration::from_secs(1)).await;
                }
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    /// Oldest first.
    fn waiting(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut hooks: Vec<_> = files
            .filter(|file| {
                file.extension()
                    .is_some_and(|extension| extension == "hook")
            })
            .collect();
        hooks.sort();
        hooks
    }
}
