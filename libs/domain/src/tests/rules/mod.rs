//! What rules say of each kind of tool call. `sessions.rs` has what becomes of that in a session.

mod agents;
mod commands;
mod fuzz;
mod limits;
mod sessions;

use RuleVerdict::{Allow, Ask, Deny};

use crate::{
    AdapterId, Files, Permissions, PoolId, Rule, RuleBook, RuleLevel, RuleVerdict, Rules, Ruling,
    Settings, ToolRequest,
};

fn rules(allow: &[&str], ask: &[&str], deny: &[&str]) -> Rules {
    let parsed = |list: &[&str]| list.iter().map(|rule| rule.parse().unwrap()).collect();
    Rules {
        allow: parsed(allow),
        ask: parsed(ask),
        deny: parsed(deny),
    }
}

/// In the directory `/work/app`.
fn settings(permissions: Permissions, rules: Rules) -> Settings {
    Settings {
        permissions,
        rules,
        files: Files::Directory {
            root: "/work/app".into(),
        },
        ..Settings::new(AdapterId::known("demo"), PoolId::known("default"))
    }
}

fn allowing(allow: &[&str]) -> Settings {
    settings(Permissions::Ask, rules(allow, &[], &[]))
}

/// All else is allowed.
fn denying(deny: &[&str]) -> Settings {
    settings(Permissions::AllowAll, rules(&[], &[], deny))
}

fn judge(settings: &Settings, tool_request: &ToolRequest) -> Ruling {
    RuleBook::new(&Rules::default(), settings, None).judge(tool_request, "other")
}

fn command(line: &str) -> ToolRequest {
    ToolRequest::Command {
        line: line.into(),
        directory: None,
    }
}

fn edit(paths: &str) -> ToolRequest {
    ToolRequest::Edit(paths.split_whitespace().map(String::from).collect())
}

fn fetch(urls: &str) -> ToolRequest {
    ToolRequest::Fetch(urls.split_whitespace().map(String::from).collect())
}

#[track_caller]
fn assert_all(
    settings: &Settings,
    read: fn(&str) -> ToolRequest,
    verdict: RuleVerdict,
    cases: &[&str],
) {
    let mut wrong = Vec::new();
    for case in cases {
        let ruling = judge(settings, &read(case));
        if ruling.verdict != verdict {
            wrong.push(format!("{case:?}: {}", ruling.why));
        }
    }
    assert!(wrong.is_empty(), "not {verdict:?}:\n{}", wrong.join("\n"));
}

#[test]
fn a_malformed_rule_is_refused_with_its_cause() {
    for (rule, cause) in [
        ("", "must begin with Bash"),
        ("bash(ls)", "must begin with Bash"),
        ("Bash(ls", "must end with `)`"),
        ("Bash()", "brackets are empty"),
        ("Bash(:*)", "names no command"),
        ("Bash(echo 'a)", "quote is not closed"),
        ("Bash(curl * | sh)", "a rule for each command"),
        ("Bash(echo $HOME)", "write `*` for it"),
        ("Bash(a\nb)", "control character"),
        ("Write(src/**)", "write Edit"),
        ("Edit(../x)", "cannot have `..`"),
        ("Edit(*.{ts,js})", "braces"),
        ("Edit([a)", "not closed"),
        ("Read(!x)", "`!` is not supported"),
        ("WebFetch(example.com)", "domain:example.com"),
        ("WebFetch(domain:https://example.com)", "no scheme"),
        ("mcp__tracker(x)", "no brackets"),
        ("mcp__", "mcp__SERVER"),
        (&format!("Bash({})", "x".repeat(1_000)), "over 1000"),
    ] {
        let error = rule.parse::<Rule>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn deny_beats_ask_beats_allow_beats_permissions_whoever_has_the_rule() {
    let tenant = rules(&["Bash(git *)"], &["Bash(git tag *)"], &[]);
    let mut settings = settings(Permissions::Ask, rules(&["Bash(git tag *)"], &[], &[]));
    settings.workspace_rules = rules(&[], &["Bash(git push *)"], &[]);
    settings.role_rules = rules(&[], &[], &["Bash(git push -f *)"]);
    let ruled = |settings: &Settings, line| {
        let ruling = RuleBook::new(&tenant, settings, None).judge(&command(line), "execute");
        (ruling.verdict, ruling.level)
    };

    assert_eq!(ruled(&settings, "ls"), (Ask, None));
    for permissions in [Permissions::Ask, Permissions::AllowAll] {
        settings.permissions = permissions;
        for (line, verdict, level) in [
            ("git log", Allow, RuleLevel::Tenant),
            ("git tag v1", Ask, RuleLevel::Tenant),
            ("git push", Ask, RuleLevel::Workspace),
            ("git push -f", Deny, RuleLevel::Role),
        ] {
            assert_eq!(ruled(&settings, line), (verdict, Some(level)), "{line}");
        }
    }
    settings.permissions = Permissions::Reject;
    for line in ["git log", "git push"] {
        assert_eq!(ruled(&settings, line), (Deny, None));
    }
}

#[test]
fn only_a_new_allow_or_a_lost_ask_or_deny_is_looser() {
    let old = rules(&["Read"], &["Edit"], &["Bash"]);
    for (new, is_looser) in [
        (rules(&["Read"], &["Edit"], &["Bash"]), false),
        (rules(&[], &["Edit", "Read"], &["Bash", "WebFetch"]), false),
        (rules(&[], &[], &["Bash", "Edit"]), false),
        (rules(&["Read", "WebFetch"], &["Edit"], &["Bash"]), true),
        (rules(&["Read"], &[], &["Bash"]), true),
        (rules(&["Read"], &["Edit", "Bash"], &[]), true),
    ] {
        assert_eq!(new.are_looser_than(&old), is_looser, "{new:?}");
    }
}

#[test]
fn an_edit_is_allowed_only_if_each_of_its_paths_is() {
    let settings = allowing(&[
        "Edit(src/**)",
        "Edit(*.md)",
        "Edit(/bin/*)",
        "Edit(~/notes)",
    ]);
    let allowed = [
        "src/a.rs",
        "./src//deep/b.rs",
        "/work/app/src/a.rs",
        "lib/../src/a.rs",
        "../app/src/a.rs",
        "docs/a.md src/a.rs",
        "bin/run",
        "~/notes/today",
    ];
    assert_all(&settings, edit, Allow, &allowed);
    let asked = [
        "src/../.env",
        "src/a.rs .env",
        "vendor/src/a.rs",
        "srcs/a.rs",
        "/src/a.rs",
        "/work/app2/src/a.rs",
        "../other/a.md",
        "bin/deep/run",
        "src/***",
        "~ada/notes",
        "",
    ];
    assert_all(&settings, edit, Ask, &asked);
}

#[test]
fn an_edit_is_denied_if_any_of_its_paths_is() {
    let settings = denying(&["Read(.env)", "Edit(keys/**)", "Edit(//etc/[a-h]?sts)"]);
    let denied = [
        ".env",
        "src/../.env",
        "a.rs deep/.env",
        "deep/keys/a",
        "../../../etc/hosts",
    ];
    assert_all(&settings, edit, Deny, &denied);
    assert_all(&settings, edit, Allow, &[".env.example", "/etc/posts"]);
    assert_all(&settings, edit, Ask, &[""]);
    assert_all(&denying(&["Read"]), edit, Deny, &["a.rs"]);
}

#[test]
fn a_fetch_goes_by_its_host() {
    let allow = ["WebFetch(domain:example.com)", "WebFetch(domain:*.docs.rs)"];
    let settings = settings(
        Permissions::Ask,
        rules(&allow, &[], &["WebFetch(domain:evil.test)"]),
    );
    let allowed = ["https://EXAMPLE.com./a", "http://a.b.docs.rs:8080"];
    assert_all(&settings, fetch, Allow, &allowed);
    let asked = [
        "https://example.com.other.test",
        "https://example.com@other.test",
        "https://www.example.com",
        "https://example.com https://other.test",
        "example.com",
    ];
    assert_all(&settings, fetch, Ask, &asked);
    assert_all(
        &settings,
        fetch,
        Deny,
        &["https://example.com http://evil.test"],
    );
}

#[test]
fn an_mcp_rule_names_a_server_or_its_tools() {
    let mcp = |name: &str| ToolRequest::Mcp(format!("mcp__{name}"));
    let flat = |name: &str| ToolRequest::FlatMcp(name.into());
    let allow = ["mcp__tracker", "mcp__git__get_*", "mcp__db__query"];
    let settings = settings(
        Permissions::Ask,
        rules(&allow, &[], &["mcp__tracker__drop*"]),
    );

    assert_all(&settings, mcp, Allow, &["tracker__list", "git__get_log"]);
    assert_all(&settings, mcp, Ask, &["tracker2__list", "git__push"]);
    assert_all(&settings, mcp, Deny, &["tracker__drop_all"]);
    assert_all(
        &denying(&["mcp__acme.git"]),
        mcp,
        Deny,
        &["acme.git__a", "acme_git__a"],
    );
    assert_all(&settings, flat, Allow, &["db_query"]);
    // That may be the tool `drop` of the server `tracker_admin`.
    assert_all(&settings, flat, Ask, &["tracker_admin_drop"]);
    assert_all(&settings, flat, Deny, &["tracker_drop_all"]);
}

#[test]
fn what_would_be_remembered_is_just_what_was_asked() {
    let settings = settings(
        Permissions::Ask,
        rules(&["Bash(ls *)"], &["Bash(rm *)"], &[]),
    );
    let none = Rules::default();
    let book = RuleBook::new(&none, &settings, None);
    for (tool_request, expected) in [
        (command("npm  test"), "Bash(npm test)"),
        (
            command("bash -lc 'ls && CI=1 make | wc'"),
            "Bash(CI=1 make) Bash(wc)",
        ),
        (
            command("git commit -m \"it's (ok)\""),
            r"Bash(git commit -m 'it'\''s (ok)')",
        ),
        (command("wc *.rs"), ""),
        (command("make > log"), ""),
        (command("make && rm x"), ""),
        (
            edit("app/[id].ts /tmp/x"),
            r"Edit(/app/\[id].ts) Edit(//tmp/x)",
        ),
        (ToolRequest::Read(vec![".".into()]), ""),
        (
            fetch("https://example.com/a"),
            "WebFetch(domain:example.com)",
        ),
        (ToolRequest::Mcp("mcp__a__b".into()), "mcp__a__b"),
    ] {
        let rules = book.rules_to_remember(&tool_request);
        assert_eq!(
            Vec::from_iter(rules.iter().map(Rule::to_string)).join(" "),
            expected
        );
    }
}

#[test]
fn a_refusal_is_remembered_only_if_it_is_clear_what_was_refused() {
    let settings = settings(
        Permissions::Ask,
        rules(&["Bash(git *)"], &["Bash(git push *)"], &[]),
    );
    let none = Rules::default();
    let against = |line| RuleBook::new(&none, &settings, None).rule_against(&command(line));

    assert_eq!(against("git push"), "Bash(git push)".parse().ok());
    assert_eq!(against("git push && echo done"), None);
}

#[test]
fn allow_edits_does_not_cover_the_git_folder() {
    let settings = settings(Permissions::AllowEdits, Rules::default());
    let book_rules = Rules::default();
    let book = RuleBook::new(&book_rules, &settings, None);
    for (paths, verdict) in [
        ("src/a.rs .gitignore .github/ci.yml", Allow),
        ("src/a.rs .git/hooks/pre-commit", Ask),
        ("src/../.GIT/config", Ask),
        ("lib/.git", Ask),
        (".git/hooks/***/../pre-commit", Ask),
    ] {
        assert_eq!(book.judge(&edit(paths), "edit").verdict, verdict, "{paths}");
    }
    let too_large = ToolRequest::Unseen(vec![crate::Tool::Edit]);
    assert_eq!(book.judge(&too_large, "edit").verdict, Ask);
}
