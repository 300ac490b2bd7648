//! The tour's MCP tools, hooks, console routes and CLI commands.

use daybook_tests::prelude::*;
use reqwest::Method;

use super::Tour;
use crate::seed;

impl Tour<'_> {
    pub async fn tools(&mut self) {
        let id = self
            .tool("create", json!({"prompt": "ask edit\nhang"}))
            .await["sessionId"]
            .take();
        let session = self.daybook.api.session(id.as_str().unwrap());
        let asked = session.asked().await;
        let answer = json!({"sessionId": id, "id": asked["id"], "decision": "approved"});
        self.tool("answer", answer).await;
        self.tool("cancel", json!({"sessionId": id})).await;
        self.tool("send", json!({"sessionId": id, "prompt": "sh echo a > a"}))
            .await;
        session.ended(1).await;
        self.tool("read", json!({"sessionId": self.long.id})).await;
        self.tool("list", json!({})).await;
        self.tool("search", json!({"query": seed::RARE_WORD})).await;
        self.tool("file_read", json!({"sessionId": id, "path": "a"}))
            .await;
        for name in ["files_list", "options", "fork"] {
            self.tool(name, json!({"sessionId": id})).await;
        }
        self.tool("configure", json!({"sessionId": id, "model": "large"}))
            .await;
    }

    pub async fn routes(&mut self) {
        let prose = &seed::prose()[..20_000];
        let code = &include_str!("mod.rs").repeat(3)[..20_000];
        let output = "\x1b[32mok\x1b[0m 10%\r50%\r100%\n".repeat(700);
        let hook = json!({"hook_type": "UserPromptSubmit", "data": hook()});
        for (name, path, body) in [
            ("POST a hook", "/api/hooks/event", hook),
            (
                "console: 20 kB of Markdown",
                "/console/markdown",
                json!([prose]),
            ),
            (
                "console: 20 kB of code",
                "/console/highlight",
                json!([["a.rs", code]]),
            ),
            (
                "console: 20 kB of output",
                "/console/terminal",
                json!([output]),
            ),
        ] {
            let request = self.daybook.api.request(Method::POST, path);
            self.fetch(name, request.body(body.to_string())).await;
        }
        for (name, path) in [
            ("GET a lane's sessions", "/api/sessions?lane=1"),
            ("GET an export", &self.cold.export_path()),
            ("console: the page", "/"),
            ("console: who is signed in", "/console/me"),
        ] {
            self.fetch(name, self.daybook.api.request(Method::GET, path))
                .await;
        }
    }

    /// The others are a process's start and one action.
    pub async fn commands(&mut self) {
        let short = self.daybook.api.create(json!({})).await;
        short.run("sh echo a > a").await;
        short.run("sh echo b > a").await;
        let long = self.long.id.clone();
        let lines = [
            "run hello",
            "send LONG hello",
            "sessions list",
            "sessions show LONG",
            "sessions export SHORT",
            "search quokka",
            "diff SHORT --turn 1",
            "files ls SHORT",
            "files get SHORT a",
            "files put SHORT b",
            "configure SHORT --permissions ask",
            "fork SHORT",
            "rewind SHORT 0",
            "rules check ls",
            "audit",
            "pending",
            "usage",
            "doctor",
            "hook",
        ];
        for line in lines {
            let args = line.replace("LONG", &long).replace("SHORT", &short.id);
            let args = Vec::from_iter(args.split(' '));
            let mut command = Dev::command(&self.daybook.dev.home, &args);
            command.current_dir(&self.code);
            let input = hook().to_string();
            self.time(&format!("daybook {line}"), Ran::of(command.into(), &input))
                .await
                .ok();
        }
    }

    async fn tool(&mut self, name: &str, arguments: Value) -> Value {
        let call = self.daybook.api.tool(name, arguments);
        let data = self.time(&format!("MCP {name}"), call).await;
        assert!(data["error"].is_null(), "{data}");
        data
    }

    pub async fn fetch(&mut self, name: &str, request: reqwest::RequestBuilder) {
        let answer = async { request.send().await?.error_for_status()?.bytes().await };
        self.time(name, answer).await.unwrap();
    }
}

fn hook() -> Value {
    json!({"hook_event_name": "Stop", "session_id": "terminal", "prompt": "hello"})
}
