//! Takes a run's checkpoints, one at a time, and reports each.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use daybook_bus::StoreError;
use daybook_checkpoint::{Manifest, RelativePath, WORK};
use daybook_domain::{
    Checkpoint, ChunkId, Json, Notes, Report, ReportNo, RunningCost, Saved, Skipped, TurnId,
};
use daybook_workspace::{FolderState, SaveSpec, Tracked, TrackerProcess, Workspace};

use crate::{
    mask::Masker,
    sync::lock,
    uplink::{Outbox, RunStore},
};

/// What a run's checkpoints are made from, and where they go.
pub struct Source {
    pub workspace: Arc<Workspace>,
    pub tracked: Tracked,
    pub masker: Masker,
    pub store: RunStore,
    pub outbox: Outbox,
}

pub struct Checkpointer {
    source: Source,
    progress: Mutex<Progress>,
    /// Locked from the start of a save until it is reported.
    saver: tokio::sync::Mutex<Saver>,
}

/// What the next checkpoint is to say, and what the last left out.
struct Progress {
    notes: Notes,
    last_turn: Option<TurnId>,
    skipped: Vec<Skipped>,
    awaits_store: bool,
}

struct Saver {
    /// Taken out while it works, so that a save which fails or is given up ends it.
    tracker: Option<TrackerProcess>,
    /// For the next tracker.
    folder: FolderState,
    last: Option<Checkpoint>,
    /// The report that has it.
    last_report: ReportNo,
    /// Kept so that a fault that goes on is reported once.
    fault: Option<String>,
    /// For the next save alone.
    is_after_setup: bool,
    /// The run is ending, and takes no more.
    closed: bool,
}

impl Checkpointer {
    /// `previous` is the checkpoint that the run starts from.
    pub fn new(source: Source, previous: Option<Checkpoint>, folder: FolderState) -> Self {
        let progress = Progress {
            notes: Notes {
                base: source.workspace.base(),
                ..previous.as_ref().map(Checkpoint::notes).unwrap_or_default()
            },
            last_turn: previous.as_ref().and_then(|checkpoint| checkpoint.turn_id),
            skipped: Vec::new(),
            awaits_store: false,
        };
        let saver = Saver {
            tracker: None,
            folder,
            last: previous,
            last_report: ReportNo(0),
            fault: None,
            is_after_setup: false,
            closed: false,
        };
        Self {
            source,
            progress: Mutex::new(progress),
            saver: saver.into(),
        }
    }

    /// Starts the tracker ahead of the first save, and restores the folder if that is due.
    pub async fn open(&self) -> Result<()> {
        let mut saver = self.saver.lock().await;
        saver.tracker = Some(self.take_tracker(&mut saver).await?);
        Ok(())
    }

    /// From now on, checkpoints cover this turn.
    pub fn cover_turn(&self, turn: TurnId, cost: RunningCost) {
        let mut progress = lock(&self.progress);
        progress.last_turn = Some(turn);
        progress.notes.cost = cost;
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

    /// What the files were restored without, unless an agent has been told.
    pub fn missing(&self) -> Vec<Skipped> {
        lock(&self.progress).notes.missing.clone()
    }

    pub fn add_missing(&self, more: impl IntoIterator<Item = Skipped>) {
        lock(&self.progress).notes.add_missing(more);
    }

    pub fn note_agent_told(&self) {
        lock(&self.progress).notes.missing.clear();
    }

    /// What this run's last save left out.
    pub fn skipped(&self) -> Vec<Skipped> {
        lock(&self.progress).skipped.clone()
    }

    /// Whether the last save failed only because the object store is down.
    pub fn awaits_store(&self) -> bool {
        lock(&self.progress).awaits_store
    }

    /// Saves the turn, and then reports its end, which `finished` makes of the result.
    pub async fn end_turn(&self, finished: impl FnOnce(Saved) -> Report) {
        let mut saver = self.saver.lock().await;
        let saved = match self.snapshot(&mut saver, false).await {
            Ok(checkpoint) => {
                let is_same = saver
                    .last
                    .as_ref()
                    .is_some_and(|last| last.holds_the_same_as(&checkpoint));
                saver.last = Some(checkpoint.clone());
                if is_same {
                    Saved::Unchanged
                } else {
                    Saved::New(checkpoint)
                }
            }
            Err(error) => Saved::Failed(self.source.masker.mask_and_shorten(&format!("{error:#}"))),
        };
        let is_new = matches!(saved, Saved::New(_));
        let number = self.source.outbox.push(finished(saved));
        if is_new {
            saver.last_report = number;
        }
    }

    /// Saves the files as they are now. If it cannot, it reports a fault too.
    pub async fn save(&self) -> Result<()> {
        self.save_with(&mut *self.saver.lock().await).await
    }

    /// Saves what the workspace's `setup` has made, and marks it so that diffs leave it out.
    pub async fn save_after_setup(&self) -> Result<()> {
        let mut saver = self.saver.lock().await;
        saver.is_after_setup = true;
        self.save_with(&mut saver).await
    }

    /// Returns once the session's checkpoint has the files as they are now.
    pub async fn save_and_commit(&self) -> Result<()> {
        let mut saver = self.saver.lock().await;
        self.save_with(&mut saver).await?;
        self.source.outbox.wait_for_commit(saver.last_report).await;
        Ok(())
    }

    /// From the working directory: the files that are still as the workspace's `setup` left them.
    /// With no checkpoint of the files as they are now, none is known to be.
    pub async fn files_from_setup(&self) -> Vec<RelativePath> {
        let mut saver = self.saver.lock().await;
        if self.save_with(&mut saver).await.is_ok()
            && let Some(id) = saver.last.as_ref().and_then(|last| last.manifest)
            && let Ok(manifest) = Manifest::read(&self.source.store, id).await
        {
            let from_setup = manifest
                .entries
                .iter()
                .filter(|(_, entry)| entry.from_setup);
            let in_work = from_setup.filter_map(|(path, _)| path.as_path().strip_prefix(WORK).ok());
            return in_work.map(RelativePath::new).collect();
        }
        Vec::new()
    }

    /// Takes the run's last checkpoint, and returns whether it was saved.
    pub async fn save_last(&self) -> bool {
        let mut saver = self.saver.lock().await;
        let saved = self.save_with(&mut saver).await;
        saver.closed = true;
        saver.tracker = None;
        saved.is_ok()
    }

    async fn save_with(&self, saver: &mut Saver) -> Result<()> {
        let Source { outbox, masker, .. } = &self.source;
        if saver.closed {
            return Ok(());
        }
        match self.snapshot(saver, true).await {
            Ok(checkpoint) => {
                if saver.last.as_ref() != Some(&checkpoint) {
                    saver.last = Some(checkpoint.clone());
                    saver.last_report = outbox.push(Report::Checkpointed(checkpoint));
                }
                Ok(())
            }
            Err(error) => {
                let reason = masker.mask(&format!("no checkpoint was saved: {error:#}"));
                if saver.fault.as_ref() != Some(&reason) {
                    outbox.push(masker.fault("checkpoint", &reason));
                    saver.fault = Some(reason.clone());
                }
                bail!(reason)
            }
        }
    }

    async fn snapshot(&self, saver: &mut Saver, is_thorough: bool) -> Result<Checkpoint> {
        let result = self.upload_changes(saver, is_thorough).await;
        let error = result.as_ref().err().and_then(|error| error.downcast_ref());
        lock(&self.progress).awaits_store = matches!(error, Some(StoreError::Unavailable(_)));
        result
    }

    async fn upload_changes(&self, saver: &mut Saver, is_thorough: bool) -> Result<Checkpoint> {
        let Source {
            masker,
            store,
            outbox,
            ..
        } = &self.source;
        let is_after_setup = std::mem::take(&mut saver.is_after_setup);
        // A chunk is pinned until the next checkpoint commits, which must be the one that needs it.
        outbox.wait_for_commit(saver.last_report).await;
        let mut tracker = self.take_tracker(saver).await?;
        let (turn_id, data) = {
            let progress = lock(&self.progress);
            (progress.last_turn, Json::of(&progress.notes))
        };
        let spec = SaveSpec {
            secrets: masker.secrets(),
            logins: masker.login_tokens(),
            is_thorough,
            is_after_setup,
        };
        let snapshot = tracker.save(spec, store).await?;
        saver.tracker = Some(tracker);
        saver.fault = None;
        lock(&self.progress).skipped.clone_from(&snapshot.skipped);
        Ok(Checkpoint {
            turn_id,
            data,
            manifest: Some(snapshot.manifest),
            bytes: snapshot.bytes,
            skipped: snapshot.skipped,
            archive: None,
            diff: None,
        })
    }

    async fn take_tracker(&self, saver: &mut Saver) -> Result<TrackerProcess> {
        if let Some(mut tracker) = saver.tracker.take()
            && !tracker.has_exited()
        {
            return Ok(tracker);
        }
        let Source {
            workspace,
            tracked,
            store,
            ..
        } = &self.source;
        let manifest: Option<ChunkId> = saver.last.as_ref().and_then(|last| last.manifest);
        let folder = std::mem::replace(&mut saver.folder, FolderState::Unsaved);
        let opening = workspace.track(tracked.clone(), manifest, folder, store);
        let (tracker, mut missing) = Box::pin(opening).await?;
        for skipped in &mut missing {
            skipped.path = self.source.masker.mask(&skipped.path);
            skipped.reason = self.source.masker.mask(&skipped.reason);
        }
        self.add_missing(missing);
        Ok(tracker)
    }
}
