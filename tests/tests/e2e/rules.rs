//! Rules at each level, through the API, the CLI and MCP, and held against what bash really runs.

use daybook_domain::{
    AdapterId, Permissions, PoolId, RuleBook, RuleVerdict, Rules, Settings, ToolRequest,
};
use daybook_tests::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const FORCE_PUSH: &str = "Bash(git push -f *)";

/// The step with which the scripted agent asks to run this.
fn runs(command: &str) -> String {
    let call = json!({"kind": "execute", "title": command, "rawInput": {"command": command}});
    format!("ask-for {call}\n")
}

fn edits(path: &str) -> String {
    let call = json!({"kind": "edit", "locations": [{"path": path}]});
    format!("ask-for {call}\n")
}

#[tokio::test]
async fn the_rules_of_all_four_levels_hold_together() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let root = stack.folder("code/app", &[]);
    let tenant = json!({"id": "default", "rules": {"deny": [FORCE_PUSH]}});
    api.ok("tenants:put", tenant).await;
    let workspace = json!({"root": root, "rules": {"allow": ["Edit(src/**)"]}});
    let workspace = api.ok("workspaces:createOrTouch", workspace).await["id"].take();
    let role = json!({
        "name": "worker",
        "workspaceId": workspace,
        "permissions": "ask",
        "rules": {"allow": ["Bash(git *)"]},
    });
    api.ok("roles:put", role).await;
    let text = [
        edits(&format!("{root}/src/a.rs")),
        runs("git log"),
        runs("env X=1 git push -f"),
        edits("src/../.env"),
    ];
    let writer = api.as_member("default", &["read", "write"]).await;
    let task = json!({"role": "worker", "text": text.concat()});
    writer.ok("tasks:submit", task).await;

    let asked = eventually("an approval", async || {
        api.items("interactions:listPending", json!({})).await.pop()
    })
    .await;
    assert_has!(asked, {"remember": ["Edit(/.env)"]});
    let session = api.session(asked["sessionId"].as_str().unwrap());
    let rules = json!({"rules": {"deny": ["Edit(.env)"]}});
    assert_has!(session.ok("session:configure", rules).await, {
        "rules": {"deny": ["Edit(.env)"]},
        "roleRules": {"allow": ["Bash(git *)"]},
        "workspaceRules": {"allow": ["Edit(src/**)"]},
    });

    let said = "[allow-once][allow-once][reject-once][reject-once]";
    assert_eq!(session.ended(0).await["text"], said);
    assert_has!(session.events().await.of("interaction.resolved"), [
        {"by": "rule", "level": "workspace", "rule": "Edit(src/**)"},
        {"by": "rule", "level": "role", "rule": "Bash(git *)"},
        {"by": "rule", "level": "tenant", "rule": FORCE_PUSH},
        {"by": "rule", "level": "session", "rule": "Edit(.env)"},
    ]);
    let check = json!({"role": "worker", "edit": "src/a.rs"});
    assert_has!(api.ok("rules:check", check).await, {"verdict": "allow", "level": "workspace"});
    let check = json!({"edit": format!("{root}/.env")});
    assert_has!(session.ok("rules:check", check).await, {"verdict": "deny", "level": "session"});
}

#[tokio::test]
async fn a_fork_has_its_workspaces_rules_as_they_are_now() {
    let stack = Stack::start().await;
    let workspace = json!({"root": stack.folder("code/app", &[]), "rules": {"allow": ["Bash"]}});
    let id = stack.api.ok("workspaces:createOrTouch", workspace).await["id"].take();
    let session = stack.api.create(json!({"workspaceId": id})).await;
    session.ended(session.submit("hello").await).await;
    let rules = json!({"deny": [FORCE_PUSH]});
    stack
        .api
        .ok("workspaces:update", json!([id, {"rules": rules}]))
        .await;

    assert_eq!(
        session.ok("session:fork", json!({})).await["workspaceRules"],
        rules
    );
}

#[tokio::test]
async fn a_tenants_new_rule_holds_in_a_turn_that_is_running() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"permissions": "allow-all"})).await;
    let push = runs("git push -f");
    let script = format!("{push}wait gate\n{push}{}", runs("git push $(echo -f)"));
    session.submit(&script).await;
    session.until("text.delta").await;

    let tenant = json!({"id": "default", "rules": {"deny": [FORCE_PUSH]}});
    stack.api.ok("tenants:put", tenant).await;
    stack.open_gate("gate");

    let asked = session.asked().await;
    assert_has!(asked, {"title": "git push $(echo -f)", "rule": FORCE_PUSH});
    let always = json!({"id": asked["id"], "optionId": "allow-always"});
    session
        .call("interactions:respond", always)
        .await
        .refused(40001);
    assert_eq!(session.events().await.text(), "[allow-once][reject-once]");
}

#[tokio::test]
async fn loosening_needs_approve_at_every_level_and_tightening_does_not() {
    let stack = Stack::start().await;
    let scopes = ["read", "write", "admin", "operator"];
    let api = stack.api.as_member("default", &scopes).await;
    let allow = json!({"allow": ["Bash"], "deny": [FORCE_PUSH]});
    let deny = json!({"deny": [FORCE_PUSH]});
    let root = stack.folder("code/app", &[]);
    let workspace = api.ok("workspaces:createOrTouch", json!(root)).await["id"].take();
    let session = api.create(json!({})).await;

    for (rules, code) in [(&deny, 0), (&allow, 40301), (&json!({}), 40301)] {
        let answers = [
            api.call("tenants:put", json!({"id": "default", "rules": rules}))
                .await,
            api.call("workspaces:update", json!([workspace, {"rules": rules}]))
                .await,
            api.call("roles:put", json!({"name": "worker", "rules": rules}))
                .await,
            session
                .call("session:configure", json!({"rules": rules}))
                .await,
        ];
        assert_eq!(answers.map(|answer| answer.code()), [code; 4], "{rules}");
    }
    let trusted = stack.api.create(json!({"rules": allow})).await;
    trusted.run("say hello").await;
    let answers = [
        api.call("sessions:create", json!({"rules": allow})).await,
        api.session(&trusted.id)
            .call("session:fork", json!({}))
            .await,
        api.call("workspaces:delete", workspace).await,
        api.call("roles:delete", json!("worker")).await,
    ];
    for answer in answers {
        assert!(answer.refused(40301).contains("`approve`"));
    }

    // A caller must not be left thinking that its rule holds.
    let resume = json!({"id": session.id, "rules": {"deny": ["Edit"]}});
    api.call("sessions:create", resume).await.refused(40001);
    let malformed = json!({"rules": {"deny": ["Edit", "Bash(git push"]}});
    assert_eq!(
        api.call("sessions:create", malformed).await.refused(40001),
        r#"rules.deny[1]: "Bash(git push" is not a rule: it must end with `)`"#
    );
    let many = json!({"rules": {"deny": vec![FORCE_PUSH; 1_000]}});
    api.call("sessions:create", many).await.refused(41301);
}

#[tokio::test]
async fn under_a_deny_rule_an_agent_is_in_no_mode_that_skips_asking() {
    let config = "[adapters.moody]\ncommand = ['$AGENT', '--capable']\nasking_modes = ['work']";
    let stack = Stack::with(config).await;
    stack.api.until_runners(1).await;
    let deny = json!({"deny": [FORCE_PUSH]});
    let both = json!({"adapter": "moody", "mode": "plan", "rules": deny});
    let refusal = stack.api.call("sessions:create", both).await.refused(40001);
    assert!(
        refusal.ends_with("may skip asking; choose work"),
        "{refusal}"
    );

    let session = stack
        .api
        .create(json!({"adapter": "moody", "mode": "plan"}))
        .await;
    assert_eq!(session.run("say one").await["outcome"], "done");
    session
        .call("session:configure", json!({"rules": deny}))
        .await
        .refused(40001);
    stack
        .api
        .ok("tenants:put", json!({"id": "default", "rules": deny}))
        .await;
    let failed = session.run("say two").await;
    assert!(
        failed["error"].as_str().unwrap().ends_with("choose work"),
        "{failed}"
    );

    session
        .ok("session:configure", json!({"mode": "work"}))
        .await;
    assert_eq!(session.run("say three").await["outcome"], "done");
    session
        .call("session:configure", json!({"mode": "plan"}))
        .await
        .refused(40001);
    let update = json!({"sessionUpdate": "current_mode_update", "currentModeId": "plan"});
    let failed = session.run(&format!("update {update}\nhang")).await;
    assert!(
        failed["error"]
            .as_str()
            .unwrap()
            .contains("went into the mode"),
        "{failed}"
    );
}

#[tokio::test]
async fn an_answer_is_remembered_and_a_reason_reaches_the_agent_over_mcp() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "capable"})).await;
    let script = [runs("npm test"), runs("npm test"), runs("npm publish")];
    session.submit(&script.concat()).await;

    for mut answer in [
        json!({"decision": "approved", "remember": true}),
        json!({"decision": "rejected", "reason": "not yet\nsay heard"}),
    ] {
        answer["sessionId"] = session.id.clone().into();
        answer["id"] = session.asked().await["id"].take();
        assert_has!(stack.api.tool("answer", answer).await, {"state": "answered"});
    }

    let audited = stack
        .api
        .items("audit:list", json!({"action": "interactions:respond"}))
        .await;
    assert_has!(json!(audited), [{"target": session.id, "details": {"remember": true}}]);
    // This turn was over before it could take the words.
    assert_eq!(session.ended(1).await["text"], "heard");
    assert_has!(session.events().await.of("interaction.resolved"), [
        {"by": "rpc"},
        {"by": "rule", "rule": "Bash(npm test)"},
        {"decision": "rejected", "reason": "not yet\nsay heard"},
    ]);
}

#[tokio::test]
async fn the_command_line_sets_checks_and_remembers_rules() {
    let stack = Stack::start().await;
    let script = [
        runs("make"),
        runs("make"),
        runs("git push -f"),
        runs("ls"),
        runs("rm x"),
    ];
    let args = [
        "run",
        "--id",
        "s",
        "--deny-rule",
        FORCE_PUSH,
        &script.concat(),
    ];
    let terminal = Terminal::of(&stack, stack.command(&args));
    let check = async |line| stack.cli(&["rules", "check", "-s", "s", line]).await.ok();

    terminal.shows("remember Bash(make)\nAllow?").await;
    terminal.press(&["r", "Enter"]);
    terminal
        .shows("rejected by the rule Bash(git push -f *)")
        .await;
    terminal.shows("remember Bash(ls)\nAllow?").await;
    stack
        .cli(&["approve", "s", "--remember=Bash(ls *)"])
        .await
        .ok();
    terminal.shows("remember Bash(rm x)\nAllow?").await;
    terminal.press(&["n keep it", "Enter"]);
    terminal.shows("exit 0").await;

    let events = stack.api.session("s").events().await;
    assert_eq!(events.of("interaction.resolved")[4]["reason"], "keep it");
    assert_eq!(
        check("ls -l && make").await,
        "allow: the session's rule Bash(ls *) allows it\n"
    );
    stack.cli(&["configure", "s", "--no-rules"]).await.ok();
    assert!(check("make").await.starts_with("ask: "));
}

/// Random lines that the rules let through are run, with functions in place of every program.
#[test]
fn bash_runs_nothing_that_the_rules_would_not_let_through() {
    const PIECES: &str = "npm test·npm test ·git push -f·git push -f ·git ·push ·-f· · ·\n·;·\
                          &&·|·'·\"·\\·`·$·$(·${x·:-·(·)·{ ·}·,·#·<·>·<<E·<<'E'·\nE\n·\
                          x=·eval ·! ·*";
    const FUNCTIONS: &str = r#"exec 9>&1 >/dev/null
        npm() { echo "npm $1" >&9; }
        git() { echo "git $1 $2" >&9; }
        command_not_found_handle() { echo other >&9; }
        PATH=/nowhere; eval "$1""#;
    let none = Rules::default();
    let settings = |permissions, rules| Settings {
        permissions,
        rules: serde_json::from_value(rules).unwrap(),
        ..Settings::new(AdapterId::known("demo"), PoolId::known("default"))
    };
    let strict = settings(Permissions::Ask, json!({"allow": ["Bash(npm test *)"]}));
    let lenient = settings(Permissions::AllowAll, json!({"deny": [FORCE_PUSH]}));
    let pieces: Vec<_> = PIECES.split('·').collect();
    let mut random = StdRng::seed_from_u64(7);
    let mut let_through = 0;

    while let_through < 500 {
        let mut line = String::from("npm test ");
        for _ in 0..random.random_range(2..9) {
            line += pieces[random.random_range(0..pieces.len())];
        }
        let tool_request = ToolRequest::Command {
            line: line.clone(),
            directory: None,
        };
        let allows = |settings| {
            RuleBook::new(&none, settings, None)
                .judge(&tool_request, "execute")
                .verdict
                == RuleVerdict::Allow
        };
        if !line.contains("git") || !allows(&lenient) {
            continue;
        }
        let_through += 1;
        let folder = tempfile::tempdir().unwrap();
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", FUNCTIONS, "bash", &line])
            .current_dir(&folder);
        let ran = String::from_utf8(bash.output().unwrap().stdout).unwrap();

        assert!(!ran.lines().any(|one| one == "git push -f"), "{line:?}");
        if allows(&strict) {
            assert!(
                ran.lines().all(|one| one == "npm test"),
                "{line:?} ran {ran}"
            );
            assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0, "{line:?}");
        }
    }
}
