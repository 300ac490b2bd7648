//! `daybook diff`: the patch or its summary on stdout, and on stderr what the patch lacks.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use daybook_api::{DiffQuery, action::DiffWorkspace};
use daybook_domain::{Change, Diff, SessionId, TurnId, name_of};

use crate::{
    remote::Remote,
    terminal::{self, one_line},
};

const MOST_NOTES: usize = 10;

#[derive(Args)]
pub struct DiffArgs {
    session: SessionId,
    /// Only what this turn changed
    #[arg(long)]
    turn: Option<u64>,
    /// List the files with their counts of lines, in place of the patch
    #[arg(long)]
    stat: bool,
}

impl DiffArgs {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let query = DiffQuery {
            turn_id: self.turn.map(TurnId),
        };
        if remote.json {
            return remote.show_on::<DiffWorkspace>(&self.session, &query).await;
        }
        let diff = remote
            .client
            .call_on::<DiffWorkspace>(&self.session, &query)
            .await?;
        if self.stat {
            terminal::out(&summary(&diff.changes));
        } else if std::io::stdout().is_terminal() {
            terminal::out_patch(&diff.patch);
        } else if let Some(encoded) = &diff.patch_base64 {
            let patch = BASE64_STANDARD.decode(encoded);
            terminal::out_bytes(&patch.context("the server's patchBase64 is not valid")?);
        } else {
            terminal::out(&diff.patch);
        }
        say_what_it_lacks(&diff);
        Ok(())
    }
}

fn summary(changes: &[Change]) -> String {
    let statuses: Vec<_> = changes.iter().map(|it| name_of(&it.status)).collect();
    let status_width = statuses.iter().map(String::len).max().unwrap_or(0);
    let counts: Vec<_> = changes.iter().map(counts_of).collect();
    let width = counts.iter().map(String::len).max().unwrap_or(0);
    let mut text = String::new();
    for ((change, status), counts) in changes.iter().zip(statuses).zip(counts) {
        let mut path = one_line(&change.path);
        if let Some(old_path) = &change.old_path {
            path = format!("{} -> {path}", one_line(old_path));
        }
        if let (Some(old_mode), Some(new_mode)) = (&change.old_mode, &change.new_mode) {
            path += &one_line(&format!(" (mode {old_mode} -> {new_mode})"));
        }
        text += &format!("{status:status_width$}  {counts:width$}  {path}\n");
    }
    let additions: u64 = changes.iter().filter_map(|change| change.additions).sum();
    let deletions: u64 = changes.iter().filter_map(|change| change.deletions).sum();
    let files = files(changes.len() as u64);
    text + &format!("{files} changed, +{additions} -{deletions}\n")
}

fn counts_of(change: &Change) -> String {
    match (change.additions, change.deletions) {
        _ if change.binary => "binary".into(),
        (Some(additions), Some(deletions)) => format!("+{additions} -{deletions}"),
        _ => "?".into(),
    }
}

fn say_what_it_lacks(diff: &Diff) {
    let mut notes = Vec::new();
    for turn in &diff.unsaved_turns {
        notes.push(format!(
            "turn {turn} was not saved, so its changes may be missing"
        ));
    }
    for skipped in &diff.skipped {
        notes.push(format!(
            "not compared: {}: {}",
            skipped.path, skipped.reason
        ));
    }
    for change in &diff.changes {
        if let Some(why) = &change.omitted {
            notes.push(format!("not in the patch: {}: {why}", change.path));
        } else if change.masked {
            notes.push(format!("masked: {}: a secret shows as ***", change.path));
        }
    }
    for note in notes.iter().take(MOST_NOTES) {
        terminal::notice(&one_line(note));
    }
    if notes.len() > MOST_NOTES {
        let more = notes.len() - MOST_NOTES;
        terminal::notice(&format!("and {more} more; --json has them all"));
    } else if diff.truncated && notes.is_empty() {
        terminal::notice("This was cut at its size limit.");
    }
    let replaced = diff.changes.iter().filter(|change| change.no_original);
    if let count @ 1.. = replaced.count() {
        let files = files(count as u64);
        terminal::note(&format!(
            "{files} not compared by lines: the old content was not kept"
        ));
    }
    if let Some(count) = diff.setup_files {
        terminal::note(&format!(
            "{} not listed: as the workspace's setup left them",
            files(count)
        ));
    }
}

fn files(count: u64) -> String {
    match count {
        1 => "1 file".into(),
        _ => format!("{count} files"),
    }
}
