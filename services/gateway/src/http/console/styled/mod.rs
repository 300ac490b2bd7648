//! Text in colours: code by its syntax, and a program's output as a terminal shows it.

mod code;
mod terminal;

use serde::{Serialize, Serializer};

pub use self::{code::highlight, terminal::play};

/// It is sent as `[style, text]`.
#[derive(Debug, PartialEq)]
pub struct Span {
    /// Classes of the console's style sheet, or none.
    pub style: String,
    pub text: String,
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.style, &self.text).serialize(serializer)
    }
}

fn push(spans: &mut Vec<Span>, style: &str, text: &str) {
    match spans.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.style == style => last.text += text,
        Some(_) | None => spans.push(Span {
            style: style.into(),
            text: text.into(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use serde_json::json;

    use super::*;

    #[test]
    fn output_reads_as_a_terminal_leaves_it() {
        let play = |output: &str| play(output, Instant::now() + Duration::from_mins(5));
        for (output, spans) in [
            ("10%\r50%\r100%\ndone\n", json!([["", "100%\ndone"]])),
            ("a\nb\n\x1b[2A\x1b[2Kc\n", json!([["", "c\nb"]])),
            (
                "\x1b]0;title\x07ok \x1b[1;31mno\x1b[0m",
                json!([["", "ok "], ["ansi-1 ansi-bold", "no"]]),
            ),
            ("\x1b[8;30m日本語", json!([["", "日本語"]])),
        ] {
            assert_eq!(json!(play(output)), spans, "{output:?}");
        }
        let long = "word ".repeat(200) + "end";
        assert_eq!(json!(play(&long)), json!([["", long]]));
    }

    #[test]
    fn code_is_coloured_by_its_path_or_its_language_and_keeps_its_text() {
        let deadline = Instant::now() + Duration::from_mins(5);
        for name in ["src/a.py", "python"] {
            let lines = highlight(name, "import a # why\n\nb = 1", deadline);
            assert_eq!(json!(lines[0][0]), json!(["code-keyword", "import"]));
            assert_eq!(json!(lines[0].last()), json!(["code-comment", "# why"]));
            assert_eq!(lines[1], []);
        }
        assert_eq!(highlight("a.unheard-of", "text", deadline).len(), 0);
    }
}
