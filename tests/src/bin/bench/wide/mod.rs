//! Times every action, MCP tool, hook, console route and CLI command, first on a small store and
//! then on a large one.

mod automation;
mod recorded;
mod surfaces;

use std::{collections::BTreeMap, fs, path::PathBuf, time::Instant};

use daybook_api::action;
use daybook_tests::prelude::*;

use crate::{
    host::Daybook,
    seed::{self, EVENTS_PER_TURN},
    table::{self, Delays},
};

const TOURS: usize = 9;

/// One pass over everything, which leaves the store much as it was.
struct Tour<'a> {
    daybook: &'a Daybook,
    times: &'a mut BTreeMap<String, Delays>,
    /// The workspace of the seeded sessions.
    workspace: &'a Value,
    forge_workspace: &'a Value,
    long: Session,
    /// One that the projector has never loaded.
    cold: Session,
    code: PathBuf,
}

pub async fn compare(daybook: &Daybook) {
    let code = tempfile::tempdir().unwrap();
    fs::create_dir(code.path().join("commands")).unwrap();
    fs::write(code.path().join("kimi.plugin.json"), r#"{"name": "kit"}"#).unwrap();
    fs::write(code.path().join("commands/greet.md"), "say hello").unwrap();
    let script =
        "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm start";
    let mut git = std::process::Command::new("sh");
    git.args(["-c", script]).current_dir(&code);
    assert!(git.status().unwrap().success());
    let workspace = daybook
        .api
        .ok("workspaces:createOrTouch", json!(code.path()))
        .await;

    let gitea = Gitea::start().await;
    let forge_workspace = automation::workspace_on(&gitea, daybook).await;

    let mut stores = Vec::new();
    for (name, sessions, long_events) in [("small", 200, 10_000), ("large", 100_000, 1_000_000)] {
        seed::fill(
            daybook,
            name,
            workspace["id"].as_str().unwrap(),
            sessions,
            long_events / EVENTS_PER_TURN,
        )
        .await;
        let times = stores.push_mut(BTreeMap::new());
        for number in 0..TOURS {
            let mut tour = Tour {
                daybook,
                times,
                workspace: &workspace,
                forge_workspace: &forge_workspace,
                long: daybook.api.session(&format!("{name}-long")),
                cold: daybook.api.session(&format!("{name}-{number}")),
                code: code.path().into(),
            };
            tour.all().await;
        }
        let untimed: Vec<_> = action::ALL
            .iter()
            .map(|info| info.name)
            .filter(|name| !times.contains_key(*name))
            .collect();
        assert_eq!(untimed, [""; 0], "these actions have no place in the tour");
    }

    let events = daybook.number("select sum(head)::bigint from logs").await;
    let began = Instant::now();
    let mut rebuild = Dev::command(&daybook.dev.home, &["admin", "rebuild"]);
    rebuild.env(
        "DAYBOOK_DATABASE_URL",
        daybook.runtime["databaseUrl"].as_str().unwrap(),
    );
    assert!(rebuild.output().unwrap().status.success());
    table::row(
        &format!("Rebuild of {events} events, events/s"),
        &[events as f64 / began.elapsed().as_secs_f64()],
    );

    println!("\n| Median ms | Small store | Large store |\n|---|--:|--:|");
    let mut large = stores.pop().unwrap();
    for (name, small) in &mut stores[0] {
        let figures =
            [small, large.get_mut(name).unwrap()].map(|delays| table::number(delays.millis_at(50)));
        println!("| {name} | {} |", figures.join(" | "));
    }
}

impl Tour<'_> {
    async fn all(&mut self) {
        self.reading().await;
        self.settings().await;
        self.a_session().await;
        self.a_task().await;
        self.a_webhook().await;
        self.a_pull_request().await;
        self.recorded_turns().await;
        self.tools().await;
        self.routes().await;
        self.commands().await;
    }

    async fn reading(&mut self) {
        let long = &self.long.clone();
        let cold = &self.cold.clone();
        let workspace = &self.workspace["id"];
        let lists =
            "sessions workspaces adapters runners plugins roles tasks panes secrets tokens tenants";
        for list in lists.split(' ') {
            self.core(&format!("{list}:list"), json!({})).await;
        }
        self.core(
            "sessions:list by workspace",
            json!({"workspaceId": workspace}),
        )
        .await;
        self.core("sessions:list by owner", json!({"owner": "person-7"}))
            .await;
        self.core("sessions:list by status", json!({"status": "running"}))
            .await;
        self.core("sessions:list by adapter", json!({"adapter": "demo"}))
            .await;
        for (kind, word) in [("rare", seed::RARE_WORD), ("common", "the")] {
            let name = format!("sessions:search for a {kind} word");
            let found = self.core(&name, json!({"query": word})).await;
            assert!(found["items"][0].is_object(), "nothing has {word}");
        }
        self.core("sessions:search", json!({"query": "checkpoint runner"}))
            .await;
        self.core("sessions:countActive", workspace.clone()).await;
        self.core("sessions:listFilters", json!({})).await;
        self.core("interactions:listPending of the tenant", json!({}))
            .await;
        let check = json!({"command": "npm test && git push -f", "rules": {"deny": ["Bash(git push -f *)"]}});
        self.core("rules:check", check.clone()).await;
        self.on(long, "rules:check in a session", check).await;
        self.core("usage:report", json!({})).await;
        self.core("usage:report by day", json!({"groupBy": "day"}))
            .await;

        let head = self.on(long, "session:read", json!({})).await["head"]
            .as_u64()
            .unwrap();
        for action in [
            "session:status",
            "session:logs",
            "checkpoint:get",
            "goal:get",
            "interactions:listPending",
        ] {
            self.on(long, action, json!({})).await;
        }
        self.on(long, "events:list", json!({"after": head - 1_000}))
            .await;
        self.on(long, "messages:list", json!({"newestFirst": true}))
            .await;
        self.on(long, "turns:list", json!({"newestFirst": true}))
            .await;
        self.on(long, "turns:get", json!({"turn_id": 50})).await;
        self.on(
            cold,
            "prompts:submit to a cold session",
            Session::input("hello"),
        )
        .await;
        cold.ended(1).await;
    }

    async fn settings(&mut self) {
        let id = self
            .core(
                "workspaces:createOrTouch",
                json!(self.code.join("commands")),
            )
            .await["id"]
            .take();
        self.core("workspaces:get", id.clone()).await;
        self.core("workspaces:update", json!([id, {"name": "renamed"}]))
            .await;
        let pane = self
            .core("panes:register", json!({"workspaceId": id}))
            .await["runId"]
            .take();
        self.core("panes:get", pane.clone()).await;
        self.core("panes:remove", pane).await;
        self.core("workspaces:delete", id).await;
        self.core("hooks:createToken", json!({})).await;
        self.core("console:createLink", json!({})).await;
        self.core("secrets:put", json!({"name": "KEY", "value": "value"}))
            .await;
        self.core("secrets:delete", json!("KEY")).await;
        let token = self
            .core("tokens:create", json!({"name": "bot", "scopes": ["read"]}))
            .await["id"]
            .take();
        self.core("tokens:revoke", token).await;
        self.core("tenants:put", json!({"id": "other"})).await;
        self.core("tenants:get", json!({})).await;
        self.core("people:put", json!({"email": "ada@example.com"}))
            .await;
        self.core("people:list", json!({})).await;
        self.core("audit:list", json!({})).await;
    }

    async fn a_session(&mut self) {
        let clone = json!({"git": {"url": format!("file://{}", self.code.display())}});
        let workspace = self.daybook.api.ok("workspaces:createOrTouch", clone).await["id"].take();
        let id = self
            .core("sessions:create", json!({"workspaceId": workspace}))
            .await["id"]
            .take();
        let session = &self.daybook.api.session(id.as_str().unwrap());
        self.on(
            session,
            "prompts:submit",
            Session::input("big-update 300000\nask edit\nhang"),
        )
        .await;
        let asked = session.asked().await;
        let mut edit = Session::input("edited");
        let queued = session.submit("queued").await;
        edit["turn_id"] = queued.into();
        self.on(session, "prompts:edit", edit).await;
        session
            .ok("prompts:cancel", json!({"turn_id": queued}))
            .await;
        self.on(session, "session:options", json!({})).await;
        self.on(session, "session:configure", json!({"model": "large"}))
            .await;
        self.on(
            session,
            "interactions:respond",
            json!({"id": asked["id"], "decision": "approved"}),
        )
        .await;
        self.on(session, "prompts:cancel", json!({})).await;
        self.on(
            session,
            "blobs:get",
            session.events().await.of("tool.called")[0]["blob"].take(),
        )
        .await;
        self.on(session, "shell:run", json!({"command": "echo new > file"}))
            .await;
        self.on(session, "files:list", json!({})).await;
        let content = seed::prose();
        self.time("PUT a file", session.put_file("notes", content))
            .await
            .data();
        self.time("GET a file", session.get_file("notes")).await;
        self.on(session, "workspace:diff", json!({})).await;
        self.on(session, "workspace:push", json!({"branch": session.id}))
            .await;
        let turn = session.run("hello").await["turn_id"].take();
        self.on(session, "session:fork", json!({})).await;
        session.run("hello").await;
        self.on(session, "session:rewind", json!({"turn_id": turn}))
            .await;
        self.on(session, "session:share", json!({"access": "view"}))
            .await;
        self.on(session, "session:setTitle", json!("Renamed")).await;
        self.on(session, "goal:create", json!({"objective": "finish"}))
            .await;

        self.core("plugins:install", json!({"source": self.code}))
            .await;
        self.core("plugins:getInfo", json!({"id": "kit"})).await;
        self.core("plugins:listCommands", json!({})).await;
        self.core("plugins:setEnabled", json!({"id": "kit", "enabled": true}))
            .await;
        for action in ["goal:pause", "goal:resume", "goal:cancel"] {
            self.on(session, action, json!({})).await;
        }
        self.on(
            session,
            "plugins:activateCommand",
            json!({"pluginId": "kit", "commandName": "greet"}),
        )
        .await;
        self.core("plugins:remove", json!({"id": "kit"})).await;
        for action in ["stop", "archive", "unarchive", "destroy", "purge"] {
            self.on(session, &format!("session:{action}"), json!({}))
                .await;
        }
    }

    /// `name` begins with the action.
    async fn core(&mut self, name: &str, arg: Value) -> Value {
        self.time(
            name,
            self.daybook.api.call(name.split(' ').next().unwrap(), arg),
        )
        .await
        .data()
    }

    async fn on(&mut self, session: &Session, name: &str, arg: Value) -> Value {
        self.time(name, session.call(name.split(' ').next().unwrap(), arg))
            .await
            .data()
    }

    async fn time<T>(&mut self, name: &str, work: impl Future<Output = T>) -> T {
        self.times.entry(name.into()).or_default().time(work).await
    }
}
