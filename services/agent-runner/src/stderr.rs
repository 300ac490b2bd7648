//! The end of an agent's stderr. It is always read, so a flood never blocks the agent, and only its
//! end is kept.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_domain::limit;
use tokio::{io::AsyncReadExt, process::ChildStderr};

use crate::{mask::Masker, sync::lock};

/// Enough that a secret cut in two at the start lies outside what is shown.
const KEPT_BYTES: usize = 64 * 1024;

/// Clones share what is kept.
#[derive(Clone)]
pub struct StderrTail {
    kept: Arc<Mutex<VecDeque<u8>>>,
    masker: Masker,
}

impl StderrTail {
    pub fn new(masker: Masker) -> Self {
        Self {
            kept: Arc::default(),
            masker,
        }
    }

    /// Reads the stream to its end.
    pub async fn follow(self, mut stream: ChildStderr) {
        let mut buffer = Vec::with_capacity(1024);
        while stream
            .read_buf(&mut buffer)
            .await
            .is_ok_and(|read| read > 0)
        {
            self.append(&buffer);
            let is_flood = buffer.len() == buffer.capacity();
            buffer.clear();
            if is_flood {
                buffer.reserve(KEPT_BYTES);
                // A flood gets tens of megabytes a second, and not a whole core.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    pub fn masked(&self) -> String {
        let text = String::from_utf8_lossy(lock(&self.kept).make_contiguous()).into_owned();
        limit::last_chars(&self.masker.mask(&text), limit::STDERR_CHARS).into()
    }

    fn append(&self, bytes: &[u8]) {
        let mut kept = lock(&self.kept);
        let surplus = (kept.len() + bytes.len())
            .saturating_sub(KEPT_BYTES)
            .min(kept.len());
        kept.drain(..surplus);
        kept.extend(bytes);
    }
}
