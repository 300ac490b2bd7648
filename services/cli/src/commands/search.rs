//! `daybook search`: finds sessions by their text.

use anyhow::Result;
use clap::Args;
use daybook_api::{SessionFilter, action::SearchSessions};

use super::sessions::List;
use crate::remote::Remote;

#[derive(Args)]
pub struct Search {
    /// Whole words or paths, all of which a session must have
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    list: List,
}

impl Search {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let filter = SessionFilter {
            query: Some(self.words.join(" ")),
            ..self.list.into_filter()
        };
        let columns = ["sessionId", "turn_id", "updatedAt", "title", "snippet"];
        remote.list::<SearchSessions>(&filter, &columns).await
    }
}
