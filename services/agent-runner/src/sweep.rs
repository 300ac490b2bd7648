//! Removes the folders of sessions that have moved on, were destroyed or purged, or have long been saved.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use daybook_bus::StoreRequest;
use daybook_domain::{RunId, SessionRef};

use crate::{Runner, folder::Folder, uplink};

const INTERVAL: Duration = Duration::from_mins(5);
const KEEP_SAVED: Duration = Duration::from_hours(24);

/// With less than this free, a folder that is saved is not kept.
const SPARE_BYTES: u64 = 2 * 1024 * 1024 * 1024;
const SPACE_INTERVAL: Duration = Duration::from_secs(5);

/// The first pass, at start, catches what was destroyed or purged while this runner was away.
pub async fn now_and_then(runner: Arc<Runner>) {
    loop {
        for folder in runner.folders.dormant() {
            sweep(&runner, folder).await;
        }
        let swept = tokio::time::Instant::now();
        tokio::time::sleep(SPACE_INTERVAL).await;
        while swept.elapsed() < INTERVAL && runner.folders.free_bytes() >= SPARE_BYTES {
            tokio::time::sleep(SPACE_INTERVAL).await;
        }
    }
}

pub async fn now(runner: Arc<Runner>, name: SessionRef) {
    runner
        .draining
        .run_until_cancelled(session(&runner, &name))
        .await;
}

pub async fn session(runner: &Runner, session: &SessionRef) {
    for run in runner
        .runs
        .held()
        .iter()
        .filter(|run| run.session == *session)
    {
        if keeps_files(runner, session, &run.id)
            .await
            .is_ok_and(|kept| !kept)
        {
            run.revoked.cancel();
        }
    }
    // A run that still holds the folder may belong to a new session with the same id.
    if let Ok(folder) = tokio::time::timeout(uplink::TIMEOUT, runner.folders.hold(session)).await {
        sweep(runner, folder).await;
    }
}

async fn sweep(runner: &Runner, folder: Folder) {
    let swept = async {
        if is_needed(runner, &folder).await? {
            Ok(())
        } else {
            folder.remove().await
        }
    };
    if let Err(error) = swept.await {
        tracing::warn!(folder = %folder.path().display(), %error, "cannot sweep");
    }
}

async fn is_needed(runner: &Runner, folder: &Folder) -> Result<bool> {
    let Some(label) = folder.label() else {
        return Ok(false);
    };
    let is_old = folder
        .labelled_at()
        .and_then(|time| time.elapsed().ok())
        .is_some_and(|age| age > KEEP_SAVED);
    if label.saved && (is_old || runner.folders.free_bytes() < SPARE_BYTES) {
        return Ok(false);
    }
    keeps_files(runner, &label.session, &label.run).await
}

async fn keeps_files(runner: &Runner, session: &SessionRef, run: &RunId) -> Result<bool> {
    Ok(serde_json::from_slice(
        &uplink::supply(
            runner,
            &StoreRequest::Needed(session.clone(), run.clone()),
            &[],
        )
        .await?,
    )?)
}
