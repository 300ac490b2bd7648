//! Erases the chunks that no kept checkpoint reaches and the objects that no row refers to, in the
//! background.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use daybook_store::Result;
use tokio::time::sleep;

use crate::projector::Projector;

const INTERVAL: Duration = Duration::from_secs(2);

/// Each job has a loop of its own, so that an object store that is down holds up no other.
pub async fn serve(projector: Arc<Projector>) {
    let store = &projector.store;
    tokio::join!(
        repeat("collecting chunks", || collect_chunks(&projector)),
        repeat("erasing objects", || store.erase_due_objects()),
        repeat("moving blobs", || store.move_staged_blobs()),
    );
}

/// `pass` returns whether there is more to do at once.
async fn repeat<F: Future<Output = Result<bool>>>(job: &str, pass: impl Fn() -> F) {
    loop {
        match Box::pin(pass()).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "{job} is put off"),
        }
        sleep(INTERVAL).await;
    }
}

/// Does a part for each session that is due, so that a large one holds up no other.
async fn collect_chunks(projector: &Projector) -> Result<bool> {
    let store = &projector.store;
    let kept_turns = projector.config.projector.kept_turns;
    let mut has_more = false;
    for session in store.sessions_to_collect().await? {
        let began = Instant::now();
        match store.collect_some(&session, kept_turns).await {
            Ok(more) => has_more |= more,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => tracing::error!(%session, %error, "cannot collect a session's chunks"),
        }
        // Commits and saves come first: this takes at most half of one connection's time.
        sleep(began.elapsed()).await;
    }
    Ok(has_more)
}
