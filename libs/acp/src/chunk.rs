//! Finds a chunk of text in what an agent sends. Text is most of that, so it is read in one pass,
//! and often in less.

use serde::Deserialize;
use serde_json::value::RawValue;

/// A line that has more than this around its text is not remembered.
const ENVELOPE_BYTES: usize = 1024;

/// Its strings are JSON.
#[derive(Debug, PartialEq)]
pub struct Chunk<'a> {
    pub kind: ChunkKind,
    pub text: &'a str,
    pub session_id: Option<&'a str>,
    pub message_id: Option<&'a str>,
    pub meta: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChunkKind {
    AgentMessageChunk,
    AgentThoughtChunk,
}

/// Reads the lines that are a chunk and nothing else. Those of one message differ only in their
/// text, and comparing the rest is several times faster than parsing it.
#[derive(Default)]
pub struct ChunkLines {
    last: Option<Envelope>,
}

/// All of a line but its text, and what that was found to say.
struct Envelope {
    before: String,
    after: String,
    kind: ChunkKind,
    session_id: Option<String>,
    message_id: Option<String>,
    meta: Option<String>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

/// Some agents put an update's fields directly in `params`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    update: Option<Box<Params<'a>>>,
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    session_update: Option<ChunkKind>,
    #[serde(borrow)]
    message_id: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<TextBlock<'a>>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TextBlock<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

impl<'a> Chunk<'a> {
    /// `params` are those of a `session/update`.
    pub fn in_params(params: &'a str) -> Option<Self> {
        Self::of(&serde_json::from_str(params).ok()?)
    }

    fn in_line(line: &'a str) -> Option<Self> {
        // For any other update, this is much cheaper than a parse that fails.
        if !line.contains("_chunk") {
            return None;
        }
        let Notification { method, params } = serde_json::from_str(line).ok()?;
        Self::of(&params).filter(|_| method == "session/update")
    }

    fn of(params: &Params<'a>) -> Option<Self> {
        let update = params.update.as_deref().unwrap_or(params);
        Some(Self {
            kind: update.session_update?,
            text: update.content.as_ref()?.text.get(),
            session_id: params.session_id.map(RawValue::get),
            message_id: update.message_id.map(RawValue::get),
            meta: update.meta.map(RawValue::get),
        })
    }
}

impl ChunkLines {
    pub fn read<'a>(&'a mut self, line: &'a str) -> Option<Chunk<'a>> {
        if let Some(text) = self.last.as_ref().and_then(|last| last.text_in(line)) {
            return self.last.as_ref().map(|last| last.chunk_with(text));
        }
        let chunk = Chunk::in_line(line)?;
        if line.len() - chunk.text.len() <= ENVELOPE_BYTES {
            self.last = Some(Envelope::around(&chunk, line));
        }
        Some(chunk)
    }
}

impl Envelope {
    /// `chunk` borrows from `line`.
    fn around(chunk: &Chunk, line: &str) -> Self {
        let start = chunk.text.as_ptr().addr() - line.as_ptr().addr();
        Self {
            before: line[..start].into(),
            after: line[start + chunk.text.len()..].into(),
            kind: chunk.kind,
            session_id: chunk.session_id.map(String::from),
            message_id: chunk.message_id.map(String::from),
            meta: chunk.meta.map(String::from),
        }
    }

    /// `None` unless the line is this envelope around exactly one value.
    fn text_in<'a>(&self, line: &'a str) -> Option<&'a str> {
        let between = line.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        serde_json::from_str(between).ok().map(RawValue::get)
    }

    fn chunk_with<'a>(&'a self, text: &'a str) -> Chunk<'a> {
        Chunk {
            kind: self.kind,
            text,
            session_id: self.session_id.as_deref(),
            message_id: self.message_id.as_deref(),
            meta: self.meta.as_deref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(message: &str, text: &str) -> String {
        let update = format!(
            r#""sessionUpdate":"agent_message_chunk","messageId":{message},"content":{{"text":{text}}}"#
        );
        format!(r#"{{"method":"session/update","params":{{"update":{{{update}}}}}}}"#)
    }

    #[test]
    fn a_line_says_the_same_whatever_came_before_it() {
        let mut lines = ChunkLines::default();
        for (message, given, text, meta) in [
            ("1", r#""a""#, Some(r#""a""#), None),
            ("1", r#" "b\"}}" "#, Some(r#""b\"}}""#), None),
            ("2", r#""c""#, Some(r#""c""#), None),
            ("2", r#""d","type":"text""#, Some(r#""d""#), None),
            ("2", r#""e\""#, None, None),
            ("2", r#""f""#, Some(r#""f""#), None),
            (
                "2",
                r#""g"},"_meta":{"x":"y""#,
                Some(r#""g""#),
                Some(r#"{"x":"y"}"#),
            ),
            ("2", "", None, None),
        ] {
            let expected = text.map(|text| Chunk {
                kind: ChunkKind::AgentMessageChunk,
                text,
                session_id: None,
                message_id: Some(message),
                meta,
            });
            assert_eq!(lines.read(&line(message, given)), expected, "{given}");
        }
    }
}
