//! A check as a forge reported it, with the way to its log.

use daybook_domain::{Check, CheckState};

use crate::{address::web_url, log::plain};

#[derive(Clone, Debug)]
pub struct CheckRun {
    pub check: Check,
    /// Among checks of one name, the latest has the highest.
    pub(crate) id: u64,
    /// What the forge says of it, for when there is no log.
    pub(crate) summary: String,
    pub(crate) log: Log,
}

#[derive(Clone, Debug)]
pub enum Log {
    None,
    /// A path under the API's root.
    At(String),
    /// A status of Gitea Actions names its job only by the job's page.
    OfGiteaJob {
        commit: String,
        page: String,
    },
}

impl CheckRun {
    pub(crate) fn new(id: u64, name: String, state: CheckState) -> Self {
        Self {
            check: Check {
                name,
                state,
                url: None,
            },
            id,
            summary: String::new(),
            log: Log::None,
        }
    }

    pub(crate) fn with_url(mut self, url: Option<&str>) -> Self {
        self.check.url = url.and_then(web_url);
        self
    }

    pub(crate) fn with_summary(mut self, parts: impl IntoIterator<Item = Option<String>>) -> Self {
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        self.summary = plain(&parts.join("\n"));
        self
    }
}

/// In the order of their names. Of two with the same id, the first stays.
pub fn latest_of_each_name(mut checks: Vec<CheckRun>) -> Vec<CheckRun> {
    checks.sort_by(|a, b| a.check.name.cmp(&b.check.name).then(b.id.cmp(&a.id)));
    checks.dedup_by(|later, kept| later.check.name == kept.check.name);
    checks
}
