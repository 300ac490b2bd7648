//! Takes a run's checkpoints, in the background and one at a time.

use std::{
    fs::File,
    io::{Read, Seek},
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use daybook_bus::{BlobKind, random_id};
use daybook_domain::{BlobId, Checkpoint, Diff, Json, Report, TurnId, to_json};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::place::Place;
use crate::{
    files::{FileJob, SaveSpec, Saved, Tree},
    folder::WORK,
    lock,
};

/// The least time between two checkpoints, so that quick turns share one.
const REST: Duration = Duration::from_secs(1);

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

/// What the next checkpoint is to say.
#[derive(Clone)]
pub struct Progress {
    pub notes: Notes,
    pub covers: Option<TurnId>,
}

pub struct Checkpointer {
    place: Weak<Place>,
    progress: Mutex<Progress>,
    wanted: Arc<Notify>,
    last: tokio::sync::Mutex<Last>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Last {
    checkpoint: Option<Checkpoint>,
    /// What was uploaded, by its hash, so that nothing unchanged is sent again.
    archive: Option<([u8; 32], BlobId)>,
    diff: Option<([u8; 32], BlobId)>,
    /// A fault that goes on is recorded once.
    complaint: String,
    /// The run is ending, and takes no more.
    closed: bool,
}

impl Checkpointer {
    pub fn start(place: Arc<Place>) -> Arc<Self> {
        let checkpoint = place.assignment.checkpoint.clone();
        let covers = checkpoint
            .as_ref()
            .and_then(|checkpoint| checkpoint.turn_id);
        let checkpointer = Arc::new(Self {
            progress: Mutex::new(Progress {
                notes: Notes {
                    base: place.base(),
                    ..place.notes.clone()
                },
                covers,
            }),
            place: Arc::downgrade(&place),
            wanted: Arc::default(),
            last: Last {
                checkpoint,
                ..Last::default()
            }
            .into(),
            task: OnceLock::new(),
        });
        let (wanted, weak, revoked) = (
            checkpointer.wanted.clone(),
            Arc::downgrade(&checkpointer),
            place.supplier.run.revoked.clone(),
        );
        let task = tokio::spawn(async move {
            while revoked
                .run_until_cancelled(wanted.notified())
                .await
                .is_some()
                && let Some(checkpointer) = weak.upgrade()
            {
                revoked
                    .run_until_cancelled(Box::pin(checkpointer.save_or_complain()))
                    .await;
                drop(checkpointer);
                tokio::time::sleep(REST).await;
            }
        });
        checkpointer.task.set(AbortOnDropHandle::new(task)).ok();
        place
            .supplier
            .run
            .checkpointer
            .set(checkpointer.clone())
            .ok();
        checkpointer
    }

    pub fn note(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.progress));
    }

    /// Asks for a checkpoint soon, without waiting for it.
    pub fn request(&self) {
        self.wanted.notify_one();
    }

    pub async fn save_last(&self) {
        let saved = self.save_or_complain().await;
        self.last.lock().await.closed = true;
        if let Some(Err(error)) = self.place.upgrade().map(|place| place.label(saved)) {
            tracing::warn!(%error, "cannot label the session's folder");
        }
    }

    /// Returns once the committed checkpoint has the diff of the files as they are now.
    pub async fn refresh_diff(&self) -> Result<()> {
        self.save(true).await
    }

    async fn save_or_complain(&self) -> bool {
        let Err(error) = self.save(false).await else {
            return true;
        };
        let complaint = format!("no checkpoint was saved: {error:#}");
        if let Some(place) = self.place.upgrade()
            && std::mem::replace(&mut self.last.lock().await.complaint, complaint.clone())
                != complaint
        {
            place.fault("checkpoint", &complaint);
        }
        false
    }

    /// With `diff_alone`, files that cannot be saved still get their diff, beside the last archive that could.
    async fn save(&self, diff_alone: bool) -> Result<()> {
        let mut last = self.last.lock().await;
        let Some(place) = self.place.upgrade().filter(|_| !last.closed) else {
            return Ok(());
        };
        // The commit of a checkpoint deletes all other parts, so none may be on its way while these go up.
        place.outbox.flush().await;
        let Progress { notes, covers } = lock(&self.progress).clone();
        // Taking turns only evens out the load, so checkpoints that hang hold up no other for long.
        let _turn =
            tokio::time::timeout(3 * REST, place.supplier.runner.checkpoints.acquire()).await;
        let (Saved { diff, refusal }, archive) = pack(&place).await?;

        let mut checkpoint = match (refusal, last.checkpoint.clone()) {
            (Some(refusal), _) if !diff_alone => return Err(anyhow!(refusal)),
            (Some(_), Some(previous)) => previous,
            (Some(_), None) => {
                let data = Json::of(&Notes {
                    base: notes.base,
                    ..Notes::default()
                });
                Checkpoint {
                    turn_id: None,
                    data,
                    archive: None,
                    bytes: 0,
                    diff: None,
                }
            }
            (None, _) => {
                let bytes = archive
                    .as_ref()
                    .map_or(Ok(0), |file| file.metadata().map(|file| file.len()))?;
                last.archive = store(&place, archive, last.archive.take()).await?;
                last.complaint.clear();
                let archive = last.archive.clone().map(|(_, id)| id);
                Checkpoint {
                    turn_id: covers,
                    data: Json::of(&notes),
                    archive,
                    bytes,
                    diff: None,
                }
            }
        };
        last.diff = store(&place, diff_file(&place, diff)?, last.diff.take()).await?;
        checkpoint.diff = last.diff.clone().map(|(_, id)| id);
        if last.checkpoint.as_ref() != Some(&checkpoint) {
            last.checkpoint = Some(checkpoint.clone());
            place.outbox.push(Report::Checkpointed(checkpoint));
            place.outbox.flush().await;
        }
        Ok(())
    }
}

async fn pack(place: &Place) -> Result<(Saved, Option<File>)> {
    let config = &place.supplier.runner.config;
    let adapter = config
        .adapters
        .get(&place.assignment.settings.adapter)
        .cloned()
        .unwrap_or_default();
    if matches!(place.tree, Tree::Private)
        && adapter.state.is_empty()
        && place.inside.is_empty(WORK)
    {
        return Ok((
            Saved {
                diff: Ok(Diff::default()),
                refusal: None,
            },
            None,
        ));
    }
    let max_bytes = config.runner.max_checkpoint_bytes;
    let spec = SaveSpec {
        state: adapter.state,
        except: adapter
            .login
            .into_iter()
            .chain(adapter.user_files)
            .chain(adapter.files.into_keys())
            .collect(),
        secrets: place.masker().values(),
        logins: place.logins.values(),
        max_bytes,
    };
    // Files may grow while they are packed.
    let (saved, archive) = place
        .on_files(FileJob::Save(spec), None, 2 * max_bytes + 4096)
        .await?;
    Ok((saved, (archive.metadata()?.len() > 0).then_some(archive)))
}

/// A `Result<Diff, String>` as JSON, or nothing for no changes.
fn diff_file(place: &Place, diff: Result<Diff, String>) -> Result<Option<File>> {
    if diff == Ok(Diff::default()) {
        return Ok(None);
    }
    let masker = place.masker();
    let masked = diff.map_err(|error| masker.text(&error)).map(|diff| Diff {
        patch: masker.text(&diff.patch),
        files: diff.files.iter().map(|file| masker.text(file)).collect(),
        ..diff
    });
    let mut file = tempfile::tempfile_in(place.folder.path())?;
    zstd::stream::copy_encode(to_json(&masked).as_bytes(), &mut file, 1)?;
    Ok(Some(file))
}

async fn store(
    place: &Place,
    file: Option<File>,
    last: Option<([u8; 32], BlobId)>,
) -> Result<Option<([u8; 32], BlobId)>> {
    let Some(file) = file else { return Ok(None) };
    let (hash, file) = tokio::task::spawn_blocking(|| hashed(file)).await??;
    if last.as_ref().is_some_and(|(known, _)| *known == hash) {
        return Ok(last);
    }
    let id = BlobId::known(random_id("chk"));
    place
        .supplier
        .upload(BlobKind::Checkpoint, &id, tokio::fs::File::from_std(file))
        .await
        .context("cannot upload it")?;
    Ok(Some((hash, id)))
}

fn hashed(mut file: File) -> std::io::Result<([u8; 32], File)> {
    let (mut hasher, mut piece) = (Sha256::new(), vec![0; 64 * 1024]);
    file.rewind()?;
    while let read @ 1.. = file.read(&mut piece)? {
        hasher.update(&piece[..read]);
    }
    file.rewind()?;
    Ok((hasher.finalize().into(), file))
}
