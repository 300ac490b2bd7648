//! How a command ended in Gemini, which tells that only in the text that it writes for its model.

pub struct GeminiShell<'a> {
    pub output: &'a str,
    /// `None` if it was killed.
    pub exit_code: Option<i32>,
}

impl<'a> GeminiShell<'a> {
    /// `None` for any other text.
    pub fn read(text: &'a str) -> Option<Self> {
        const KILLED: [&str; 2] = [
            "Command was automatically cancelled because",
            "Command was cancelled by user",
        ];
        let text = match text.strip_suffix("\n</untrusted_context>") {
            Some(wrapped) => wrapped.split_once('\n')?.1,
            None => text,
        };
        if KILLED.iter().any(|start| text.starts_with(start)) {
            return Some(Self {
                output: text,
                exit_code: None,
            });
        }
        let mut output = text.strip_prefix("Output: ")?;
        take_last_line(&mut output, "Process Group PGID: ")?;
        take_last_line(&mut output, "Background PIDs: ");
        let signal = take_last_line(&mut output, "Signal: ");
        let exit_code = match (take_last_line(&mut output, "Exit Code: "), signal) {
            (Some(code), _) => code.parse().ok(),
            (None, Some(_)) => None,
            (None, None) => Some(0),
        };
        Some(Self {
            output: if output == "(empty)" { "" } else { output },
            exit_code,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.exit_code != Some(0)
    }
}

/// If that line begins with `label`, returns the rest of it.
fn take_last_line<'a>(text: &mut &'a str, label: &str) -> Option<&'a str> {
    let (before, line) = text.rsplit_once('\n')?;
    let value = line.strip_prefix(label)?;
    *text = before;
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::GeminiShell;

    #[test]
    fn the_lines_after_the_output_say_how_it_ended() {
        for (report, output, exit_code) in [
            ("a\nb", "a\nb", Some(0)),
            ("Exit Code: 1\nb", "Exit Code: 1\nb", Some(0)),
            ("(empty)\nExit Code: 3", "", Some(3)),
            ("a\nExit Code: 3\nBackground PIDs: 8, 9", "a", Some(3)),
            ("a\nSignal: 9", "a", None),
        ] {
            let text = format!("Output: {report}\nProcess Group PGID: 7");
            let shell = GeminiShell::read(&text).unwrap();
            assert_eq!((shell.output, shell.exit_code), (output, exit_code));
        }
        assert!(GeminiShell::read("Output: a\nExit Code: 3").is_none());
    }
}
