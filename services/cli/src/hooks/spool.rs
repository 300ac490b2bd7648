//! Hooks on their way to the server, a file each. Every hook goes through here, so none overtakes
//! another, and a file's name is its idempotency key, so none is recorded twice.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use daybook_api::HookEvent;
use daybook_client::Client;
use daybook_domain::{Fields, HOOKS_DROPPED, sha256, to_json};
use tokio::time::{Instant, timeout};

use super::files;
use crate::{contexts::Server, private_file};

const MAX_HOOKS: usize = 2_000;
const MAX_BYTES: u64 = 64 * 1024 * 1024;
/// The longest that an agent waits. After that a process in the background takes over.
const FOREGROUND_TIMEOUT: Duration = Duration::from_millis(250);
/// After this, the next hook tries again.
const BACKGROUND_TIMEOUT: Duration = Duration::from_hours(1);
/// With jitter, between half a second and a second.
const BACKOFF: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(500))
    .without_max_times()
    .with_jitter();

pub struct Spool {
    folder: PathBuf,
    server: Server,
}

impl Spool {
    pub fn of(server: Server) -> Result<Self> {
        Ok(Self {
            folder: files::spool_folder(&server)?,
            server,
        })
    }

    pub async fn send(&self, event: &HookEvent) -> Result<()> {
        self.add(event)?;
        match timeout(FOREGROUND_TIMEOUT, self.deliver(Duration::ZERO)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) | Err(_) => self.start_background_delivery(),
        }
    }

    pub async fn deliver_with_retries(&self) -> Result<()> {
        self.deliver(BACKGROUND_TIMEOUT).await
    }

    fn start_background_delivery(&self) -> Result<()> {
        let child = Command::new(std::env::current_exe()?)
            .args(["hook", "deliver"])
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut stdin = child.stdin.context("it has no input")?;
        stdin.write_all(to_json(&self.server).as_bytes())?;
        Ok(())
    }

    fn add(&self, event: &HookEvent) -> Result<()> {
        private_file::create_folder(&self.folder)?;
        let body = to_json(event);
        let waiting = self.waiting();
        if waiting.len() >= MAX_HOOKS || total_bytes(&waiting) + body.len() as u64 > MAX_BYTES {
            return self.add_dropped_marker(event, &waiting);
        }
        self.write(&body, &std::process::id().to_string())
    }

    /// In a full spool, one small hook for each session stands for all of its hooks that are
    /// dropped.
    fn add_dropped_marker(&self, dropped: &HookEvent, waiting: &[PathBuf]) -> Result<()> {
        let session: String = dropped.data.get("session_id").unwrap_or_default();
        let tag = format!("dropped-{}", &sha256(&session)[..8]);
        let is_marked = waiting
            .iter()
            .any(|file| file.to_string_lossy().contains(&tag));
        if is_marked || waiting.len() >= 2 * MAX_HOOKS {
            return Ok(());
        }
        let marker = HookEvent {
            hook_type: HOOKS_DROPPED.into(),
            data: Fields::default().with("session_id", &session),
            ..dropped.clone()
        };
        self.write(&to_json(&marker), &tag)
    }

    /// The file's name begins with the time, so that names sort in the order of arrival.
    fn write(&self, body: &str, tag: &str) -> Result<()> {
        let mut temporary = tempfile::NamedTempFile::new_in(&self.folder)?;
        temporary.write_all(body.as_bytes())?;
        let nanos = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        temporary.persist(self.folder.join(format!("{nanos:020}-{tag}.hook")))?;
        Ok(())
    }

    /// Returns once the spool is empty, or another process is delivering it.
    async fn deliver(&self, retry_timeout: Duration) -> Result<()> {
        let client = Client::new(&self.server.url, &self.server.token)?;
        let deadline = Instant::now() + retry_timeout;
        // This looks again after releasing the lock, because a process that added a hook and found
        // the lock held has left that hook to this one.
        while !self.waiting().is_empty() {
            let lock = File::create(self.folder.join("lock"))?;
            if lock.try_lock().is_err() {
                return Ok(());
            }
            for file in self.waiting() {
                post(&client, &file, deadline).await?;
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    /// Oldest first.
    fn waiting(&self) -> Vec<PathBuf> {
        let Ok(entries) = fs::read_dir(&self.folder) else {
            return Vec::new();
        };
        let mut hooks: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        hooks.retain(|file| file.extension() == Some("hook".as_ref()));
        hooks.sort();
        hooks
    }
}

/// Succeeds once the server has taken the hook, or has refused it for good.
async fn post(client: &Client, file: &Path, deadline: Instant) -> Result<()> {
    let body = fs::read(file)?;
    let key = format!("hook {}", file.file_name().unwrap_or_default().display());
    let attempt = || async {
        match client.post_hook(body.clone(), &key).await {
            Err(error) if is_refused_for_good(&error) => Ok(()),
            result => result,
        }
    };
    attempt
        .retry(BACKOFF)
        .when(|_| Instant::now() < deadline)
        .await?;
    Ok(())
}

/// A bad token does not count: it is no fault of this hook, so all of them wait.
fn is_refused_for_good(error: &daybook_client::Error) -> bool {
    error
        .code()
        .is_some_and(|code| matches!(code.http_status(), 400 | 409 | 413))
}

fn total_bytes(files: &[PathBuf]) -> u64 {
    let found = files.iter().filter_map(|file| file.metadata().ok());
    found.map(|metadata| metadata.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds a hook to a spool with files of these sizes.
    fn is_dropped_after(sizes: &[u64], event: &HookEvent) -> bool {
        let folder = tempfile::tempdir().unwrap();
        for (number, size) in sizes.iter().enumerate() {
            let file = File::create(folder.path().join(format!("-{number}.hook")));
            file.unwrap().set_len(*size).unwrap();
        }
        let spool = Spool {
            folder: folder.path().into(),
            server: Server {
                url: String::new(),
                token: String::new(),
            },
        };
        spool.add(event).unwrap();
        let newest = fs::read_to_string(spool.waiting().last().unwrap()).unwrap();
        newest.contains(HOOKS_DROPPED)
    }

    #[test]
    fn a_spool_holds_2000_hooks_or_64_mib() {
        let event: HookEvent = serde_json::from_str(r#"{"hook_type":"Stop","data":{}}"#).unwrap();
        let others = (64 << 20) - to_json(&event).len() as u64;

        assert!(!is_dropped_after(&[0; 1_999], &event));
        assert!(is_dropped_after(&[0; 2_000], &event));
        assert!(!is_dropped_after(&[others], &event));
        assert!(is_dropped_after(&[others + 1], &event));
    }
}
