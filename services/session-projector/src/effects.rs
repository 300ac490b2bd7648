//! What a round's decisions lead to besides events.

use std::{collections::HashSet, time::Duration};

use async_nats::Subject;
use bytes::Bytes;
use daybook_domain::{LogName, Runner, SessionRef};

use crate::{forges::ForgeNews, task_queues::RoleRef};

#[derive(Default)]
pub struct Effects {
    /// Those that may have room for a task that waits.
    pub changed_roles: HashSet<RoleRef>,
    /// What the input under way has purged.
    pub purged: Vec<LogName>,
    pub heartbeats: Vec<Heartbeat>,
    /// Those whose command was carried out.
    pub kept_uploads: Vec<String>,

    // These leave the leader only after the commit.
    pub replies: Vec<Reply>,
    pub forge_news: Vec<ForgeNews>,
    pub owed_directives: HashSet<SessionRef>,
    /// Each lasts until the round is committed and announced.
    pub spans: Vec<tracing::Span>,
}

pub struct Heartbeat {
    pub runner: Runner,
    /// How long the runner now counts as live.
    pub lease: Duration,
}

pub struct Reply {
    pub to: Subject,
    pub payload: Bytes,
}

impl Effects {
    pub fn reply(&mut self, to: Subject, payload: Bytes) {
        self.replies.push(Reply { to, payload });
    }
}
