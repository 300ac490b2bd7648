//! The bounds that keep a session's state small and every message under NATS's 1 MiB.

const KIB: usize = 1024;

/// No event's data is larger, whatever a caller, an agent or a runner sends.
pub const EVENT_BYTES: usize = 512 * KIB;
/// Event data past this size moves to a blob. It leaves room for the ids that the event adds.
pub const INLINE_BYTES: usize = 255 * KIB;
/// Text in one delta. Even with every byte escaped it fits inline, so text never becomes a blob.
pub const DELTA_BYTES: usize = 40 * KIB;
/// One stored piece of a blob.
pub const BLOB_PART_BYTES: usize = 512 * KIB;
/// What stays in an event whose data moved to a blob.
pub const PREVIEW_CHARS: usize = 1_000;
pub const FINAL_TEXT_CHARS: usize = 20_000;
/// An error or a fault's reason.
pub const ERROR_CHARS: usize = 4_000;
/// A stop reason, a fault's kind or an option's label.
pub const NAME_CHARS: usize = 200;
/// A host with its port.
pub const HOST_CHARS: usize = 260;
/// The end of an agent's stderr.
pub const STDERR_CHARS: usize = 8_000;
/// A shell command's stdout as JSON, and again its stderr, so that both fit in one event.
pub const SHELL_OUTPUT_BYTES: usize = 112 * KIB;
/// A runner's notes in a checkpoint, which go to the next run in one message with the settings.
pub const CHECKPOINT_NOTES_BYTES: usize = 64 * KIB;
/// Of a file that a caller writes.
pub const UPLOAD_BYTES: u64 = 1 << 30;
pub const TITLE_CHARS: usize = 200;
/// The conversation so far, for an agent that cannot remember it.
pub const RECAP_CHARS: usize = 100_000;
/// A session's settings as JSON: metadata, instructions and MCP servers together.
pub const SETTINGS_BYTES: usize = 128 * KIB;
/// A shell command, a goal or an answer to a question, as JSON.
pub const ARGUMENT_BYTES: usize = 16 * KIB;
/// Arrays and objects within each other. Many parsers stop at 128, and events and answers add some.
pub const JSON_DEPTH: usize = 100;

pub const QUEUED_TURNS: usize = 64;
/// Of one turn, and their size together. They are in its state until it ends.
pub const STEERS: usize = 64;
pub const STEERS_BYTES: usize = 128 * KIB;
/// An agent's list of models as JSON, and again that of its modes.
pub const CHOICES_BYTES: usize = 200 * KIB;
/// For one role.
pub const QUEUED_TASKS: usize = 10_000;
/// A task's text, as JSON. With its settings, it fits in an event.
pub const TASK_BYTES: usize = 120 * KIB;
/// Past this many attempts, a task cannot be submitted again.
pub const ATTEMPTS: usize = 100;
pub const OPEN_INTERACTIONS: usize = 32;
/// Of one approval.
pub const OPTIONS: usize = 16;
/// How many approved hosts and projects a session remembers. Past that, the oldest is asked again.
pub const GRANTS: usize = 100;
/// The rules of one tenant, workspace, role or session, as JSON.
pub const RULES_BYTES: usize = 16 * KIB;
pub const RULE_CHARS: usize = 1_000;
/// What one answer can add.
pub const REMEMBERED_RULES: usize = 5;
/// A command line, or the paths of one tool call. A rule allows none that is larger.
pub const JUDGED_BYTES: usize = 16 * KIB;
pub const OPEN_JOBS: usize = 8;
pub const OPEN_TOOL_CALLS: usize = 1_024;
/// How many turns without a checkpoint are remembered by id.
pub const UNSAVED_TURNS: usize = 256;
/// How many shell commands since the last turn are remembered by id.
pub const JOBS_SINCE_TURN: usize = 256;
/// Of one session, whose state keeps two numbers for each.
pub const REWINDS: usize = 1_000;
/// Past this many entries, a session's spending gets a new one only for a new day, so its tombstone
/// stays small.
pub const SPENDING_ACCOUNTS: usize = 200;
/// Of one turn's text, and again of its tool calls, in a read of turns or messages. Events have all
/// of it.
pub const READ_TURN_BYTES: usize = 16 * 1024 * KIB;
/// What a checkpoint names as left out, and the length of each path and reason.
pub const SKIPPED_PATHS: usize = 20;
pub const SKIPPED_CHARS: usize = 300;
/// Of a clone, at all depths together.
pub const SUBMODULES: usize = 200;
/// A plugin's files, unpacked.
pub const PLUGIN_BYTES: usize = 16 * 1024 * KIB;
pub const PLUGIN_FILES: usize = 20_000;
pub const FAILED_STARTS: u32 = 3;
/// Interruptions in a row after which `onInterrupt: "continue"` gives up, as the turn may be what
/// kills its runner.
pub const CONTINUATIONS: u32 = 3;

/// Of a pull request.
pub const CHECKS: usize = 100;
pub const URL_BYTES: usize = 2 * KIB;
pub const DEFAULT_REVIEW_ROUNDS: u32 = 10;
/// Of one that nobody waits for.
pub const FAILED_PUSHES: u32 = 3;
pub const REVIEW_ROUNDS: u32 = 100;
/// In one round's prompt. With their names and paths, the texts still fit in an event.
pub const ROUND_COMMENTS: usize = 50;
pub const FEEDBACK_BYTES: usize = 100 * KIB;
pub const CHECK_LOG_BYTES: usize = 8 * KIB;
/// Of one pull request. The session's state has their ids.
pub const HEARD_COMMENTS: usize = 1_000;
/// Of an agent's closing message, on a forge.
pub const REPLY_CHARS: usize = 8_000;
/// Of one tenant.
pub const WEBHOOKS: usize = 50;
pub const SCHEDULES: usize = 1_000;

pub const DEFAULT_GOAL_TURNS: u64 = 50;
pub const GOAL_TURNS_WITHOUT_TOOLS: u32 = 3;

/// The start of `text`, at most `chars` long.
pub fn first_chars(text: &str, chars: usize) -> &str {
    match text.char_indices().nth(chars) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}

/// Cuts `text` to its first `chars`.
pub fn truncate(text: &mut String, chars: usize) {
    text.truncate(first_chars(text, chars).len());
}

/// `text` in pieces that each fit in a delta.
pub fn delta_pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.floor_char_boundary(DELTA_BYTES));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The end of `text`, at most `chars` long.
pub fn last_chars(text: &str, chars: usize) -> &str {
    match text.char_indices().rev().nth(chars) {
        Some((at, last_dropped)) => &text[at + last_dropped.len_utf8()..],
        None => text,
    }
}

/// The start of `text` that takes at most `bytes` as a JSON string, and whether that is all of it.
pub fn fitting(text: &str, bytes: usize) -> (&str, bool) {
    let mut size = 0;
    for (at, character) in text.char_indices() {
        size += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => character.len_utf8(),
        };
        if size > bytes {
            return (&text[..at], false);
        }
    }
    (text, true)
}

/// Appends to a text of which at least the last `kept` bytes matter. Returns whether its start was
/// dropped.
pub fn append_keeping(text: &mut String, more: &str, kept: usize) -> bool {
    text.push_str(more);
    // Trimming at twice the size keeps the cost per byte constant.
    let is_over = text.len() > 2 * kept;
    if is_over {
        text.drain(..text.floor_char_boundary(text.len() - kept));
    }
    is_over
}

/// The people that one session is shared with by name, and those that its commits credit.
pub const SHARES: usize = 100;
