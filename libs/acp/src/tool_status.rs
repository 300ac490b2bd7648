//! Gemini and opencode call a command `completed` whatever its exit code. The other agents call it
//! `failed`, and so does Daybook.

use daybook_domain::{Fields, GeminiShell};
use serde_json::json;

pub fn correct(update: &mut Fields) {
    if update.text_of("status") != Some(r#""completed""#) {
        return;
    }
    let has_failed = match update.get::<Fields>("rawOutput") {
        Some(output) => has_failed_in_opencode(&output),
        None => unwrap_gemini_shell(update).unwrap_or(false),
    };
    if has_failed {
        update.insert("status", &"failed");
    }
}

/// The code is null for a command that was killed.
fn has_failed_in_opencode(output: &Fields) -> bool {
    let metadata: Fields = output.get("metadata").unwrap_or_default();
    metadata.text_of("exit").is_some_and(|code| code != "0")
}

/// Leaves the command's own output as the content. Returns whether it failed.
fn unwrap_gemini_shell(update: &mut Fields) -> Option<bool> {
    if update.get::<String>("kind")? != "execute" {
        return None;
    }
    let [item]: [Fields; 1] = update.get("content")?;
    let text: String = item.get::<Fields>("content")?.get("text")?;
    let shell = GeminiShell::read(&text)?;
    let item = json!({"type": "content", "content": {"type": "text", "text": shell.output}});
    update.insert("content", &[item]);
    update.insert("rawOutput", &json!({"exitCode": shell.exit_code}));
    Some(shell.has_failed())
}
