//! Gathers the text of a log's events into passages: short pieces, each from one turn.

use memchr::memmem;

use crate::{BlobId, Delta, Fields, Json, Seq, Stored, TurnId, limit, text_of};

const PASSAGE_BYTES: usize = 4 * 1024;
/// Of text that has no space to cut at, this much goes into both passages.
const OVERLAP_BYTES: usize = 256;
/// Past this many, only the turn's closing message is kept.
const PASSAGES_IN_TURN: u32 = 256;
const PROMPT_CHARS: usize = 256 * 1024;
/// Of one title, command or path.
const LINE_CHARS: usize = 2_000;
/// Where agents put commands and paths in a tool call's `rawInput`.
const INPUTS: [&str; 8] = [
    "command",
    "cmd",
    "path",
    "file_path",
    "filePath",
    "absolute_path",
    "pattern",
    "url",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    /// Within its log. Number 0 has the log's id and title.
    pub number: u64,
    pub turn_id: Option<TurnId>,
    /// How many of its turn's come right before it.
    pub place_in_turn: u32,
    pub text: String,
    /// The last event that added to it.
    pub through: Seq,
}

/// The passages that some events add or change. The last may grow with later events, which is how
/// a word is found that came in two deltas.
pub struct Passages {
    id: String,
    title: Option<Passage>,
    body: Vec<Passage>,
    has_grown: bool,
    /// The event that is being added.
    seq: Seq,
}

/// The blob whose `input` should take the place of this event's, which lacks some of its text.
pub fn prompt_blob(event: &Stored) -> Option<BlobId> {
    if !is_prompt(&event.kind) {
        return None;
    }
    let blob = event.blob()?;
    let preview = prompt_text(&serde_json::from_str(&event.data).ok()?);
    (preview.chars().count() >= limit::PREVIEW_CHARS).then_some(blob)
}

impl Passages {
    /// `last` is the last passage that the log with this id has, other than its title.
    pub fn after(id: &str, last: Option<Passage>) -> Self {
        Self {
            id: id.into(),
            title: None,
            body: Vec::from_iter(last),
            has_grown: false,
            seq: Seq(0),
        }
    }

    /// `blob` is the one that [`prompt_blob`] names. What cannot be read adds nothing.
    pub fn add(&mut self, event: &Stored, blob: Option<&Fields>) {
        self.seq = event.seq;
        if event.kind == "text.delta" {
            if let Ok(Delta { turn_id, text, .. }) = serde_json::from_str(&event.data)
                && !self.is_full(turn_id)
            {
                self.append(turn_id, &text);
            }
            return;
        }
        let data = || serde_json::from_str::<Fields>(&event.data).unwrap_or_default();
        match &*event.kind {
            "session.created" => self.set_title(&text_at(&data(), "title")),
            "session.updated" if data().contains("title") => {
                self.set_title(&text_at(&data(), "title"));
            }
            "tool.called" | "tool.updated" => self.add_tool_call(&data()),
            "turn.ended" => self.end_turn(&data()),
            "shell.ran" => self.add_line(None, &text_at(&data(), "command")),
            "file.written" => self.add_line(None, &text_at(&data(), "path")),
            "task.queued" => {
                self.set_title("");
                self.add_paragraph(None, &text_at(&data(), "text"));
            }
            "task.ended" => self.add_line(None, &text_at(&data(), "head")),
            kind if is_prompt(kind) => {
                let data = data();
                let text = prompt_text(blob.unwrap_or(&data));
                self.add_paragraph(data.get("turn_id"), limit::first_chars(&text, PROMPT_CHARS));
            }
            _ => {}
        }
    }

    /// Each replaces the passage of its number.
    pub fn into_changed(mut self) -> Vec<Passage> {
        if !self.has_grown {
            self.body.clear();
        }
        self.title.into_iter().chain(self.body).collect()
    }

    fn set_title(&mut self, title: &str) {
        self.title = Some(Passage {
            number: 0,
            turn_id: None,
            place_in_turn: 0,
            text: without_nul(&format!("{title}\n{}", self.id)),
            through: self.seq,
        });
    }

    fn add_tool_call(&mut self, call: &Fields) {
        let mut lines = vec![text_at(call, "title")];
        let input: Fields = call.get("rawInput").unwrap_or_default();
        for name in INPUTS {
            lines.extend(input.get::<String>(name));
            lines.extend(input.get::<Vec<String>>(name).map(|words| words.join(" ")));
        }
        for list in ["locations", "content"] {
            for item in call.get::<Vec<Fields>>(list).unwrap_or_default() {
                lines.extend(item.get::<String>("path"));
            }
        }
        let turn_id = call.get("turn_id");
        for line in lines {
            self.add_line(turn_id, &line);
        }
    }

    fn end_turn(&mut self, ended: &Fields) {
        let turn_id = ended.get("turn_id");
        if self.is_full(turn_id) {
            self.add_paragraph(turn_id, &text_at(ended, "finalText"));
        }
    }

    /// Agents repeat a call's command in its title and in its updates.
    fn add_line(&mut self, turn_id: Option<TurnId>, line: &str) {
        let line = limit::first_chars(line, LINE_CHARS);
        let is_in = |open: &Passage| {
            memmem::find(open.text.as_bytes(), format!("\n{line}\n").as_bytes()).is_some()
        };
        if !self.is_full(turn_id) && !self.open_passage(turn_id).is_some_and(is_in) {
            self.add_paragraph(turn_id, line);
        }
    }

    fn add_paragraph(&mut self, turn_id: Option<TurnId>, text: &str) {
        if !text.is_empty() {
            self.append(turn_id, &format!("\n{text}\n"));
        }
    }

    fn open_passage(&self, turn_id: Option<TurnId>) -> Option<&Passage> {
        self.body.last().filter(|last| last.turn_id == turn_id)
    }

    /// What is outside any turn is never full, as a session may have nothing but shell commands.
    fn is_full(&self, turn_id: Option<TurnId>) -> bool {
        let open = self.open_passage(turn_id);
        turn_id.is_some() && open.is_some_and(|open| open.place_in_turn >= PASSAGES_IN_TURN)
    }

    fn append(&mut self, turn_id: Option<TurnId>, text: &str) {
        let mut open = match self.body.pop_if(|last| last.turn_id == turn_id) {
            Some(open) => open,
            None => {
                let number = self.body.last().map_or(1, |last| last.number + 1);
                if !self.has_grown {
                    // It is stored as it is.
                    self.body.clear();
                }
                Passage {
                    number,
                    turn_id,
                    place_in_turn: 0,
                    text: String::new(),
                    through: self.seq,
                }
            }
        };
        self.has_grown = true;
        open.through = self.seq;
        open.text += &without_nul(text);
        while open.text.len() > PASSAGE_BYTES {
            let next = Passage {
                number: open.number + 1,
                place_in_turn: open.place_in_turn.saturating_add(1),
                text: split_off_overflow(&mut open.text),
                ..open
            };
            self.body.push(std::mem::replace(&mut open, next));
        }
        self.body.push(open);
    }
}

/// Cuts the text to the size of a passage, between two words if it can, and returns the rest.
fn split_off_overflow(text: &mut String) -> String {
    let limit = text.floor_char_boundary(PASSAGE_BYTES);
    let (end, next_start) = match text[..limit].rfind(char::is_whitespace) {
        Some(space) if space >= limit - OVERLAP_BYTES => (space, space),
        Some(_) | None => (limit, text.floor_char_boundary(limit - OVERLAP_BYTES)),
    };
    let rest = text[next_start..].to_owned();
    text.truncate(end);
    text.shrink_to_fit();
    rest
}

fn is_prompt(kind: &str) -> bool {
    matches!(kind, "turn.queued" | "turn.steered" | "turn.edited")
}

fn prompt_text(data: &Fields) -> String {
    match data.get::<Json>("input") {
        Some(input) => text_of(&input),
        None => String::new(),
    }
}

fn text_at(data: &Fields, name: &str) -> String {
    data.get(name).unwrap_or_default()
}

/// Postgres has no text with a NUL in it.
fn without_nul(text: &str) -> String {
    text.replace('\0', " ")
}
