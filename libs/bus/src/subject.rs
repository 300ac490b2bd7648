//! Every subject. Those of events are public. The rest carry the version of their messages, and a
//! pool's subjects name the pool, so that NATS's permissions decide who can speak for it.

use daybook_domain::{AdapterId, LogName, PoolId, RunnerId, SessionRef, TenantId};

use crate::PROTOCOL;

/// All that the leader listens to. One subscription keeps a tick behind the reports that came
/// before it.
pub const LEADER: &str = "daybook.v1.leader.>";
pub const COMMAND: &str = "daybook.v1.leader.command";
pub const TICK: &str = "daybook.v1.leader.tick";
/// Every projector says here how it is doing.
pub const STATUS: &str = "daybook.v1.status";
/// Any projector answers these.
pub const STORE: &str = "daybook.v1.supply.*";

/// Any gateway answers these, for clients.
pub const RPC: &str = "daybook.rpc.>";

/// The kinds of log that a whole tenant may follow.
pub const OPEN_FEEDS: [&str; 3] = ["events", "tasks", "panes"];
/// The events of private sessions.
pub const PRIVATE_FEED: &str = "private";
pub const AUDIT_FEED: &str = "audit";

/// All that one feed has for a tenant, or with `*` for every one.
pub fn whole_feed(feed: &str, tenant: &str) -> String {
    format!("daybook.{feed}.{tenant}.>")
}

/// `tokens:create` ends in `tokens.create`, so that a subscriber can choose a resource.
pub fn audit(tenant: &TenantId, action: &str) -> String {
    let tokens = action.replace(':', ".").replace('*', "other");
    format!("daybook.{AUDIT_FEED}.{tenant}.{tokens}")
}

pub fn event(log: &LogName, is_private: bool, kind: &str) -> String {
    match log {
        LogName::Session(SessionRef { tenant, id }) if is_private => {
            format!("daybook.{PRIVATE_FEED}.{tenant}.{id}.{kind}")
        }
        LogName::Session(SessionRef { tenant, id }) => {
            format!("daybook.events.{tenant}.{id}.{kind}")
        }
        LogName::Task(tenant, id) => format!("daybook.tasks.{tenant}.{id}.{kind}"),
        LogName::Pane(tenant, id) => format!("daybook.panes.{tenant}.{id}.{kind}"),
    }
}

/// A log's events as they commit, many to a message, for gateways.
pub fn live(log: &LogName) -> String {
    format!(
        "daybook.v1.live.{}.{}.{}",
        log.tenant(),
        log.kind(),
        log.id()
    )
}

pub fn from_pool(pool: &PoolId) -> String {
    format!("daybook.v1.leader.pool.{pool}")
}

pub fn store(pool: &PoolId) -> String {
    format!("daybook.v1.supply.{pool}")
}

/// The pool that sent a message, provided that the reply goes back to it. Otherwise a runner could
/// have a projector publish to any subject.
pub fn sender(message: &async_nats::Message) -> Option<PoolId> {
    let pool = message.subject.rsplit('.').next()?.parse().ok()?;
    let inboxes = format!("{}.", pool_inbox(&pool));
    if message.reply.as_ref()?.starts_with(&inboxes) {
        Some(pool)
    } else {
        None
    }
}

pub fn to_pool(pool: &PoolId) -> String {
    format!("daybook.v1.pool.{pool}")
}

pub fn pool_inbox(pool: &PoolId) -> String {
    format!("{}.inbox", to_pool(pool))
}

pub fn directives(pool: &PoolId, runner: &RunnerId) -> String {
    format!("{}.runner.{runner}.directive", to_pool(pool))
}

pub fn runner_requests(pool: &PoolId, runner: &RunnerId) -> String {
    format!("{}.runner.{runner}.inquiry", to_pool(pool))
}

/// Names a consumer, and is part of its subjects. A runner of another protocol pulls from another
/// queue, so it cannot delay work that it would be refused.
pub fn work_queue(adapter: &AdapterId) -> String {
    format!("{adapter}~{PROTOCOL}")
}

/// One subject for each session, so that the queue holds it once however often it is offered.
pub fn work(pool: &PoolId, adapter: &AdapterId, session: &SessionRef) -> String {
    format!(
        "daybook.v1.work.{pool}.{}.{}.{}",
        work_queue(adapter),
        session.tenant,
        session.id
    )
}
