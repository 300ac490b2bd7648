//! Asks the person at the terminal.

use std::{
    io::{IsTerminal, Read},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use daybook_api::InteractionResponse;
use daybook_domain::{Decision, Fields, InteractionKind, InteractionOpened};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines, Stdin},
    sync::Mutex,
};

use crate::terminal::{self, visible};

/// Its clones share one reader, so a question that is withdrawn leaves no read of stdin behind.
#[derive(Clone)]
pub struct Prompter {
    lines: Arc<Mutex<Lines<BufReader<Stdin>>>>,
}

impl Prompter {
    /// `None` without a terminal.
    pub fn new() -> Option<Self> {
        if !std::io::stdin().is_terminal() {
            return None;
        }
        let lines = BufReader::new(tokio::io::stdin()).lines();
        Some(Self {
            lines: Arc::new(Mutex::new(lines)),
        })
    }

    /// `None` at the end of input.
    pub async fn ask(self, open: InteractionOpened) -> Option<InteractionResponse> {
        // What was typed before the question appeared does not answer it.
        rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
        match open.kind {
            InteractionKind::Approval => self.approval(&open).await,
            InteractionKind::Question => self.question(&open).await,
        }
    }

    async fn approval(&self, open: &InteractionOpened) -> Option<InteractionResponse> {
        for (number, option) in (1..).zip(&open.options) {
            terminal::note(&format!(
                "  {number}. {} ({})",
                visible(&option.name),
                option.kind
            ));
        }
        loop {
            let answer = self.line("Allow? [y, n or a number]").await?.to_lowercase();
            let option = answer
                .parse::<usize>()
                .ok()
                .and_then(|number| open.options.get(number.checked_sub(1)?));
            return Some(match (answer.as_str(), option) {
                ("y" | "yes", _) => {
                    InteractionResponse::decide(open.id.clone(), Decision::Approved)
                }
                ("n" | "no", _) => InteractionResponse::decide(open.id.clone(), Decision::Rejected),
                (_, Some(option)) => {
                    InteractionResponse::choose(open.id.clone(), option.option_id.clone())
                }
                (_, None) => continue,
            });
        }
    }

    /// One line for each field of the form. With all of them left empty, the question is declined.
    async fn question(&self, open: &InteractionOpened) -> Option<InteractionResponse> {
        let mut answer = Fields::default();
        for field in daybook_api::FormField::of(open.schema.as_ref()) {
            for (number, (_, label)) in (1..).zip(&field.choices) {
                terminal::note(&format!("  {number}. {}", visible(label)));
            }
            let typed = self
                .line(&format!("{} [empty to skip]", visible(&field.label)))
                .await?;
            let chosen = |part: &str| {
                let choice = part
                    .trim()
                    .parse::<usize>()
                    .ok()
                    .and_then(|number| field.choices.get(number.checked_sub(1)?));
                choice.map_or(part.trim(), |(value, _)| value).to_owned()
            };
            let parts = if field.kind == "array" {
                typed.split(',').map(chosen).collect()
            } else {
                vec![chosen(&typed)]
            };
            if let Some(value) = field.value(&parts) {
                answer = answer.with(&field.name, &value);
            }
        }
        Some(if answer.0.is_empty() {
            InteractionResponse::decide(open.id.clone(), Decision::Rejected)
        } else {
            InteractionResponse::answer(open.id.clone(), answer)
        })
    }

    async fn line(&self, question: &str) -> Option<String> {
        eprint!("{question} ");
        Some(
            self.lines
                .lock()
                .await
                .next_line()
                .await
                .ok()??
                .trim()
                .into(),
        )
    }
}

/// What a person needs to see in order to approve a tool call: its input and its edits.
pub fn details(tool_call: &Fields) -> String {
    let mut lines = Vec::new();
    for item in tool_call
        .get::<Vec<Value>>("content")
        .unwrap_or_default()
        .iter()
        .filter(|item| item["type"] == "diff")
    {
        lines.push(item["path"].as_str().unwrap_or_default().to_owned());
        for (sign, side) in [('-', "oldText"), ('+', "newText")] {
            lines.extend(
                item[side]
                    .as_str()
                    .unwrap_or_default()
                    .lines()
                    .map(|line| format!("{sign} {line}")),
            );
        }
    }
    if let Some(Value::Object(input)) = tool_call.get("rawInput").filter(|_| lines.is_empty()) {
        lines.extend(input.iter().map(|(name, value)| {
            format!(
                "{name}: {}",
                value.as_str().map_or(value.to_string(), String::from)
            )
        }));
    }
    lines.extend(
        tool_call
            .get::<String>("blob")
            .map(|blob| format!("(too large to show; see `daybook sessions blob SESSION {blob}`)")),
    );
    visible(
        &lines
            .iter()
            .map(|line| format!("    {line}"))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

/// The words of a command line, or for `-` all of stdin.
pub fn words_or_stdin(words: &[String]) -> Result<String> {
    if words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut text = String::new();
    std::io::stdin()
        .take(2 * daybook_api::MAX_BODY_BYTES as u64)
        .read_to_string(&mut text)
        .context("cannot read stdin")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// From stdin, so that it is in no command line or shell history. A terminal does not echo it.
pub fn read_secret(what: &str) -> Result<String> {
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    let (mut stdin, mut secret) = (std::io::stdin(), String::new());
    if let Ok(usual) = tcgetattr(&stdin) {
        eprint!("{what}: ");
        let mut silent = usual.clone();
        silent.local_modes = (silent.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(&stdin, OptionalActions::Now, &silent)?;
        let read = stdin.read_line(&mut secret);
        tcsetattr(&stdin, OptionalActions::Now, &usual)?;
        read?;
    } else {
        stdin.read_to_string(&mut secret)?;
    }
    let secret = secret
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "nothing came on stdin");
    Ok(secret.into())
}
