//! The tour's turns of what real agents have sent.

use std::fs;

use daybook_tests::prelude::*;
use reqwest::Method;

use super::Tour;

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/console/recorded");
/// Each time with tool calls of its own.
const REPEATS: usize = 50;

impl Tour<'_> {
    pub async fn recorded_turns(&mut self) {
        for agent in ["claude", "codex", "gemini", "opencode", "qwen"] {
            let recording = fs::read_to_string(format!("{RECORDINGS}/{agent}.jsonl")).unwrap();
            let mut script = Vec::new();
            for repeat in 0..REPEATS {
                let own_id = format!(r#""toolCallId": "{repeat}-"#);
                for update in recording.lines() {
                    script.push(format!(
                        "update {}",
                        update.replace(r#""toolCallId": ""#, &own_id)
                    ));
                }
            }
            let session = self.daybook.api.create(json!({})).await;
            session.run("hello").await;

            let name = format!("{agent}: a turn of {} updates", script.len());
            let ended = self.time(&name, session.run(&script.join("\n"))).await;
            assert_eq!(ended["outcome"], "done");
            self.time(
                &format!("{agent}: its messages"),
                session.just("messages:list"),
            )
            .await;
            let export = self
                .daybook
                .api
                .request(Method::GET, &session.export_path());
            self.fetch(&format!("{agent}: its export"), export).await;
            session.just("session:stop").await;
        }
    }
}
