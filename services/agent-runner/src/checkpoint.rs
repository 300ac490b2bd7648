//! Takes a run's checkpoints, in the background and one at a time.

use std::{
    fs::File,
    io::{Read, Seek},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use daybook_bus::{BlobKind, random_id};
use daybook_config::Adapter;
use daybook_domain::{BlobId, Checkpoint, Diff, Json, Report, TurnId, to_json};
use daybook_workspace::{SaveSpec, Snapshot, Workspace};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::{
    sync::{Notify, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    mask::Masker,
    sync::lock,
    uplink::{Outbox, RunStore},
};

/// The least time between two checkpoints, so that quick turns share one.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The slots only even out the load, so checkpoints that hang hold up no other for longer than
/// this.
const SLOT_TIMEOUT: Duration = Duration::from_secs(3);

/// A checkpoint's `data`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notes {
    /// The agent's own id of the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// What the agent says that session has cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// For a clone, the commit that the session began at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
}

/// What a run's checkpoints are made from, and where they go.
pub struct Source {
    pub workspace: Arc<Workspace>,
    pub files: AgentFiles,
    pub max_bytes: u64,
    pub masker: Masker,
    pub store: RunStore,
    pub outbox: Outbox,
    /// Shared by all the runs of this runner.
    pub slots: Arc<Semaphore>,
}

/// Which paths under HOME a checkpoint holds.
#[derive(Default)]
pub struct AgentFiles {
    state: Vec<String>,
    /// What the runner itself put there, which may hold credentials.
    except: Vec<String>,
}

pub struct Checkpointer {
    source: Source,
    progress: Mutex<Progress>,
    requested: Arc<Notify>,
    /// Locked for the whole of a save, so that there is one at a time.
    last: tokio::sync::Mutex<LastSave>,
    _task: AbortOnDropHandle<()>,
}

/// What the next checkpoint is to say.
#[derive(Clone)]
struct Progress {
    notes: Notes,
    last_turn: Option<TurnId>,
}

#[derive(Default)]
struct LastSave {
    checkpoint: Option<Checkpoint>,
    archive: Option<Uploaded>,
    diff: Option<Uploaded>,
    /// Kept so that a fault that goes on is reported once.
    fault: Option<String>,
    /// The run is ending, and takes no more.
    closed: bool,
}

/// A blob with its hash, so that nothing unchanged is sent again.
struct Uploaded {
    id: BlobId,
    hash: [u8; 32],
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It fails if the files cannot be saved.
    SaveFiles,
    /// Files that cannot be saved still get their diff, beside the last archive that could.
    RefreshDiff,
}

impl Notes {
    /// Empty if there is no checkpoint, or its data cannot be read.
    pub fn of(checkpoint: Option<&Checkpoint>) -> Self {
        checkpoint
            .and_then(|checkpoint| checkpoint.data.read())
            .unwrap_or_default()
    }
}

impl AgentFiles {
    pub fn of(adapter: &Adapter) -> Self {
        let copied_in = adapter
            .login
            .iter()
            .chain(&adapter.user_files)
            .chain(adapter.files.keys());
        Self {
            state: adapter.state.clone(),
            except: copied_in.cloned().collect(),
        }
    }
}

impl Checkpointer {
    /// `previous` is the checkpoint that the run started from.
    pub fn start(
        source: Source,
        previous: Option<Checkpoint>,
        revoked: CancellationToken,
    ) -> Arc<Self> {
        let progress = Progress {
            notes: Notes {
                base: source.workspace.base(),
                ..Notes::of(previous.as_ref())
            },
            last_turn: previous.as_ref().and_then(|checkpoint| checkpoint.turn_id),
        };
        let last = LastSave {
            checkpoint: previous,
            ..LastSave::default()
        };
        let requested = Arc::new(Notify::new());
        Arc::new_cyclic(|checkpointer| {
            let saving = save_on_request(checkpointer.clone(), requested.clone());
            let task = tokio::spawn(async move {
                revoked.run_until_cancelled(saving).await;
            });
            Self {
                source,
                progress: Mutex::new(progress),
                requested,
                last: tokio::sync::Mutex::new(last),
                _task: AbortOnDropHandle::new(task),
            }
        })
    }

    /// From now on, checkpoints cover this turn. `cost_usd` is of the agent's whole session.
    pub fn cover_turn(&self, turn: TurnId, cost_usd: Option<f64>) {
        let mut progress = lock(&self.progress);
        progress.last_turn = Some(turn);
        progress.notes.cost_usd = cost_usd;
    }

    /// From now on, checkpoints name this as the agent's own session to resume.
    pub fn set_agent_session(&self, id: &str) {
        let cwd = self.source.workspace.cwd().to_string_lossy();
        let mut progress = lock(&self.progress);
        progress.notes.session_id = Some(id.into());
        progress.notes.cwd = Some(cwd.into());
    }

    /// From now on, checkpoints name no session, so the next agent gets a transcript.
    pub fn forget_agent_session(&self) {
        lock(&self.progress).notes.session_id = None;
    }

    /// Asks for a checkpoint soon, without waiting for it.
    pub fn request(&self) {
        self.requested.notify_one();
    }

    /// Takes the run's last checkpoint, and returns whether it was saved.
    pub async fn save_last(&self) -> bool {
        let saved = self.save_or_report_fault().await;
        self.last.lock().await.closed = true;
        saved
    }

    /// Returns once the committed checkpoint has the diff of the files as they are now.
    pub async fn refresh_diff(&self) -> Result<()> {
        self.save(Purpose::RefreshDiff).await
    }

    /// Returns whether it was saved.
    async fn save_or_report_fault(&self) -> bool {
        let Err(error) = self.save(Purpose::SaveFiles).await else {
            return true;
        };
        let reason = format!("no checkpoint was saved: {error:#}");
        let mut last = self.last.lock().await;
        if last.fault.as_ref() != Some(&reason) {
            let Source { outbox, masker, .. } = &self.source;
            outbox.push(masker.fault("checkpoint", &reason));
            last.fault = Some(reason);
        }
        false
    }

    async fn save(&self, purpose: Purpose) -> Result<()> {
        let source = &self.source;
        let mut last = self.last.lock().await;
        if last.closed {
            return Ok(());
        }
        // The commit of a checkpoint deletes all other parts, so none may be on its way while these
        // go up.
        source.outbox.flush().await;
        let Progress { notes, last_turn } = lock(&self.progress).clone();
        let _slot = timeout(SLOT_TIMEOUT, source.slots.acquire()).await;
        let Snapshot { diff, archive } = source.snapshot().await?;

        let mut checkpoint = match archive {
            Ok(archive) => {
                let bytes = match &archive {
                    Some(file) => file.metadata()?.len(),
                    None => 0,
                };
                let archive = source.upload_if_changed(archive, &mut last.archive).await?;
                last.fault = None;
                Checkpoint {
                    turn_id: last_turn,
                    data: Json::of(&notes),
                    archive,
                    bytes,
                    diff: None,
                }
            }
            Err(refusal) if purpose == Purpose::SaveFiles => bail!(refusal),
            Err(_) => last
                .checkpoint
                .clone()
                .unwrap_or_else(|| empty_checkpoint(notes.base)),
        };
        let diff = source.diff_file(diff)?;
        checkpoint.diff = source.upload_if_changed(diff, &mut last.diff).await?;
        if last.checkpoint.as_ref() != Some(&checkpoint) {
            last.checkpoint = Some(checkpoint.clone());
            source.outbox.push(Report::Checkpointed(checkpoint));
            source.outbox.flush().await;
        }
        Ok(())
    }
}

/// Holds the checkpointer only while it saves, so that the end of the run ends this too.
async fn save_on_request(checkpointer: Weak<Checkpointer>, requested: Arc<Notify>) {
    loop {
        requested.notified().await;
        let Some(checkpointer) = checkpointer.upgrade() else {
            return;
        };
        Box::pin(checkpointer.save_or_report_fault()).await;
        drop(checkpointer);
        sleep(MIN_INTERVAL).await;
    }
}

impl Source {
    async fn snapshot(&self) -> Result<Snapshot> {
        let spec = SaveSpec {
            state: self.files.state.clone(),
            except: self.files.except.clone(),
            secrets: self.masker.secrets(),
            logins: self.masker.login_tokens(),
            max_bytes: self.max_bytes,
        };
        self.workspace.snapshot(spec).await
    }

    /// The masked `Result<Diff, String>` as compressed JSON, or nothing for no changes.
    fn diff_file(&self, diff: Result<Diff, String>) -> Result<Option<File>> {
        let masked = match diff {
            Ok(diff) if diff == Diff::default() => return Ok(None),
            Ok(diff) => Ok(Diff {
                patch: self.masker.mask(&diff.patch),
                files: diff
                    .files
                    .iter()
                    .map(|file| self.masker.mask(file))
                    .collect(),
                ..diff
            }),
            Err(error) => Err(self.masker.mask(&error)),
        };
        let mut file = self.workspace.temp_file()?;
        zstd::stream::copy_encode(to_json(&masked).as_bytes(), &mut file, 1)?;
        Ok(Some(file))
    }

    /// Returns the blob that holds `file`, and leaves it in `last`. A failure leaves nothing there.
    async fn upload_if_changed(
        &self,
        file: Option<File>,
        last: &mut Option<Uploaded>,
    ) -> Result<Option<BlobId>> {
        let previous = last.take();
        let Some(mut file) = file else {
            return Ok(None);
        };
        let hashing = tokio::task::spawn_blocking(move || (hash_of(&mut file), file));
        let (hash, file) = hashing.await?;
        let hash = hash?;
        let id = match previous {
            Some(previous) if previous.hash == hash => previous.id,
            _ => {
                let id = BlobId::known(random_id("chk"));
                let file = tokio::fs::File::from_std(file);
                self.store
                    .upload(BlobKind::Checkpoint, &id, file)
                    .await
                    .context("cannot upload it")?;
                id
            }
        };
        *last = Some(Uploaded {
            id: id.clone(),
            hash,
        });
        Ok(Some(id))
    }
}

/// One that covers no turn and holds no files.
fn empty_checkpoint(base: Option<String>) -> Checkpoint {
    let notes = Notes {
        base,
        ..Notes::default()
    };
    Checkpoint {
        turn_id: None,
        data: Json::of(&notes),
        archive: None,
        bytes: 0,
        diff: None,
    }
}

/// Leaves the file at its start.
fn hash_of(file: &mut File) -> std::io::Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    file.rewind()?;
    loop {
        let read = file.read(&mut buffer)?;
        if read == 0 {
            break;
        }
        hasher.update(&buffer[..read]);
    }
    file.rewind()?;
    Ok(hasher.finalize().into())
}
