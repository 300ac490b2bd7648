//! The rows of a commit. Each is a type of the migration's, and travels in binary.

use postgres_types::ToSql;

#[derive(Debug, ToSql)]
#[postgres(name = "span_row")]
pub struct SpanRow {
    pub log: i64,
    pub first: i64,
    pub last: i64,
    pub lines: Vec<u8>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "log_row")]
pub struct LogRow {
    pub key: i64,
    pub tenant: String,
    pub kind: String,
    pub id: String,
    pub head: i64,
    pub last_event_at: i64,
    pub run: Option<String>,
    pub report: i64,
    pub is_private: bool,
}

#[derive(Debug, ToSql)]
#[postgres(name = "receipt_row")]
pub struct ReceiptRow {
    pub tenant: String,
    pub key: String,
    pub fingerprint: String,
    pub log: Option<i64>,
    pub answer: String,
    pub expires_at: i64,
}

#[derive(Debug, ToSql)]
#[postgres(name = "runner_row")]
pub struct RunnerRow {
    pub pool: String,
    pub id: String,
    pub info: String,
    pub lease_ms: i64,
}

#[derive(Debug, Default, ToSql)]
#[postgres(name = "read_models")]
pub struct ModelRows {
    pub sessions: Vec<SessionRow>,
    pub turns: Vec<TurnRow>,
    pub spending: Vec<SpendingRow>,
    pub tasks: Vec<TaskRow>,
    pub panes: Vec<PaneRow>,
    pub checkpoints: Vec<CheckpointRow>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "session_row")]
#[expect(clippy::struct_excessive_bools, reason = "they are columns")]
pub struct SessionRow {
    pub log: i64,
    pub tenant: String,
    pub workspace: Option<String>,
    pub owner: String,
    pub status: String,
    pub hidden: bool,
    pub purged: bool,
    pub attached: bool,
    pub active: bool,
    pub updated_at: i64,
    pub state: String,
    pub version: i16,
    pub adapter: String,
    pub readers: Option<Vec<String>>,
    pub needs_forge: bool,
}

#[derive(Debug, ToSql)]
#[postgres(name = "turn_row")]
pub struct TurnRow {
    pub log: i64,
    pub turn: i64,
    pub queued: Option<i64>,
    pub started: Option<i64>,
    pub ended: Option<i64>,
}

/// Its amounts are text, so that Postgres reads them as exact numerics.
#[derive(Debug, ToSql)]
#[postgres(name = "spending_row")]
pub struct SpendingRow {
    /// -1 takes back what was counted before.
    pub sign: i32,
    pub tenant: String,
    pub day: i64,
    pub adapter: String,
    pub workspace: String,
    pub owner: String,
    pub person: String,
    pub turns: i64,
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
    pub cached_tokens: Option<String>,
    pub cost_usd: Option<String>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "task_row")]
pub struct TaskRow {
    pub log: i64,
    pub tenant: String,
    pub role: String,
    pub status: Option<String>,
    pub updated_at: i64,
    pub state: String,
    pub version: i16,
}

#[derive(Debug, ToSql)]
#[postgres(name = "pane_row")]
pub struct PaneRow {
    pub log: i64,
    pub tenant: String,
    pub workspace: Option<String>,
    pub session: Option<String>,
    pub state: Option<String>,
    pub version: i16,
}

#[derive(Debug, ToSql)]
#[postgres(name = "checkpoint_row")]
pub struct CheckpointRow {
    pub log: i64,
    pub seq: i64,
    pub roots: Option<Vec<Vec<u8>>>,
    pub is_saved: bool,
}
