//! The end of an agent's stderr. It is always read, so a flood never blocks the agent, and only its end is kept.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_domain::limit;
use tokio::{io::AsyncReadExt, process::ChildStderr};

use super::ERROR_CHARS;
use crate::{lock, mask::Masker};

const SHOWN_CHARS: usize = 8_000;
/// Enough that a secret cut in two at the start lies outside what is shown.
const KEPT_BYTES: usize = 64 * 1024;

#[derive(Clone, Default)]
pub struct Stderr {
    end: Arc<Mutex<VecDeque<u8>>>,
    /// The run's own, for all that it reports.
    pub masker: Masker,
}

impl Stderr {
    pub async fn follow(self, mut stream: ChildStderr) {
        let mut piece = Vec::with_capacity(1024);
        while stream.read_buf(&mut piece).await.is_ok_and(|read| read > 0) {
            {
                let mut end = lock(&self.end);
                let surplus = (end.len() + piece.len())
                    .saturating_sub(KEPT_BYTES)
                    .min(end.len());
                end.drain(..surplus);
                end.extend(&piece);
            }
            let flooding = piece.len() == piece.capacity();
            piece.clear();
            if flooding {
                piece.reserve(KEPT_BYTES);
                // A flood gets tens of megabytes a second, and not a whole core.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    pub fn tail(&self) -> String {
        let text = self
            .masker
            .text(&String::from_utf8_lossy(lock(&self.end).make_contiguous()));
        limit::last_chars(&text, SHOWN_CHARS).into()
    }

    /// An error as it may be reported: masked, and short.
    pub fn brief(&self, error: &str) -> String {
        limit::first_chars(&self.masker.text(error), ERROR_CHARS).into()
    }
}
