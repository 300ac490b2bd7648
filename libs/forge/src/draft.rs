//! GitLab and Gitea know a draft by the start of its title.

use crate::Change;

/// A forge's marks of a draft, in any case. The first is the one that is written.
pub struct DraftMarks(pub &'static [&'static str]);

impl DraftMarks {
    pub fn title(&self, title: &str, is_draft: bool) -> String {
        let mut bare = title.trim();
        while let Some(rest) = self.strip(bare) {
            bare = rest;
        }
        if is_draft {
            format!("{} {bare}", self.0[0])
        } else {
            bare.to_owned()
        }
    }

    /// `None` if the change leaves the title alone.
    pub fn changed_title(&self, current: &str, change: &Change) -> Option<String> {
        let was_draft = self.strip(current).is_some();
        let is_draft = change.draft.unwrap_or(was_draft);
        if change.title.is_none() && is_draft == was_draft {
            return None;
        }
        Some(self.title(change.title.as_deref().unwrap_or(current), is_draft))
    }

    fn strip<'a>(&self, title: &'a str) -> Option<&'a str> {
        self.0.iter().find_map(|mark| {
            let (start, rest) = title.split_at_checked(mark.len())?;
            start.eq_ignore_ascii_case(mark).then(|| rest.trim_start())
        })
    }
}
