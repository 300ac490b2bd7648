//! Puts the several kinds of comment in one order.

use chrono::{DateTime, Utc};
use daybook_domain::Comment;

/// The author of what a deleted account wrote. GitHub and Gitea reserve the name.
pub const GHOST: &str = "ghost";

pub struct Dated {
    pub at: DateTime<Utc>,
    pub comment: Comment,
}

/// Those of the same time keep their order, and those with no text are left out.
pub fn oldest_first(mut comments: Vec<Dated>) -> Vec<Comment> {
    comments.retain(|dated| !dated.comment.body.trim().is_empty());
    comments.sort_by_key(|dated| dated.at);
    comments.into_iter().map(|dated| dated.comment).collect()
}
