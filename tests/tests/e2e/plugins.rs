//! Installing plugins and running their commands.

use base64::prelude::*;
use daybook_tests::prelude::*;

/// The argument of `plugins:install` for these files.
pub fn archive(files: &[(&str, &[u8])]) -> Value {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for (name, content) in files {
        let mut header = tar::Header::new_old();
        // The library's own setter refuses the paths that these tests need.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, *content).unwrap();
    }
    json!({"archive": BASE64_STANDARD.encode(tar.into_inner().unwrap().finish().unwrap())})
}

#[tokio::test]
async fn a_plugin_is_copied_and_its_commands_become_prompts() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let session = stack.session().await;
    assert_eq!(api.ok("plugins:list", json!({})).await, json!([]));
    let files = [
        (
            "kimi.plugin.json",
            r#"{"name": "tools", "mcpServers": {"docs": {"url": "http://127.0.0.1:1"}}}"#,
        ),
        (
            "commands/greet.md",
            "---\ndescription: Greets\n---\nsay hello $ARGUMENTS!",
        ),
        ("commands/plain.md", "say plain"),
    ];
    let folder = stack.folder("tools", &files);

    assert_has!(api.ok("plugins:install", json!({"source": folder})).await, {
        "id": "tools",
        "state": "ok",
    });
    std::fs::remove_dir_all(folder).unwrap();

    assert_has!(api.ok("plugins:listCommands", json!({})).await, [
        {"pluginId": "tools", "name": "greet", "description": "Greets"}, {"name": "plain"},
    ]);
    let activate = async |name| {
        session
            .call(
                "plugins:activateCommand",
                json!({"pluginId": "tools", "commandName": name, "args": "you"}),
            )
            .await
    };
    activate("greet").await.data();
    activate("plain").await.data();
    assert_eq!(
        stack.agents.await_prompts(2).await,
        ["say hello you!", "say plain\n\nyou"]
    );
    stack.session().await.run("hello").await;
    assert_eq!(
        stack.agents.params("session/new")[1]["mcpServers"][0]["name"],
        "docs"
    );
    api.ok(
        "plugins:setEnabled",
        json!({"id": "tools", "enabled": false}),
    )
    .await;
    activate("greet").await.refused(40407);
    api.ok("plugins:remove", json!({"id": "tools"})).await;
    api.call("plugins:getInfo", json!({"id": "tools"}))
        .await
        .refused(40407);
}

#[tokio::test]
async fn the_command_line_uploads_a_folder_saved_on_windows_and_a_bad_entry_is_named() {
    let stack = Stack::start().await;
    let files = [
        (
            ".claude-plugin/plugin.json",
            "\u{feff}{\r\n\"name\": \"win\", \"commands\": [\".\\\\cmd\", \"gone.md\"]}\r\n",
        ),
        (
            "cmd/ok.md",
            "\u{feff}---\r\ndescription: Fine\r\n---\r\n\r\nsay a\r\nsay b\r\n",
        ),
        ("cmd/open.md", "---\ndescription: never closed"),
    ];

    let plugin = stack
        .cli(&["plugins", "install", "--json", &stack.folder("win", &files)])
        .await
        .json();

    assert_has!(plugin, {"state": "error", "commands": ["ok"]});
    assert_mentions!(plugin["diagnostics"], "gone.md", "cmd/open.md");
    assert_eq!(
        stack
            .cli(&["plugins", "run", &stack.session().await.id, "win", "ok"])
            .await
            .ok(),
        "ab\n"
    );
}

#[tokio::test]
async fn what_leaves_the_folder_or_unpacks_too_far_is_refused() {
    let stack = Stack::start().await;
    let manifest = ("kimi.plugin.json", &br#"{"name": "p"}"#[..]);
    std::fs::write(stack.path("home/private.md"), "private").unwrap();
    let linked = stack.folder("linked", &[("kimi.plugin.json", r#"{"name": "p"}"#)]);
    std::os::unix::fs::symlink(stack.path("home"), format!("{linked}/commands")).unwrap();

    for (source, cause) in [
        (archive(&[manifest, ("../up.md", b"x")]), "leaves"),
        (
            archive(&[(
                "kimi.plugin.json",
                br#"{"name": "p", "commands": ["../x"]}"#,
            )]),
            "leaves",
        ),
        (json!({"source": linked}), "leaves"),
        (
            archive(&[manifest, ("commands/big.md", &vec![b'x'; 17 << 20])]),
            "more than 16 MiB",
        ),
        (archive(&[("kimi.plugin.json", b"{}")]), "name"),
    ] {
        assert_mentions!(
            stack
                .api
                .call("plugins:install", source)
                .await
                .refused(40001),
            cause
        );
    }
    assert_eq!(stack.api.ok("plugins:list", json!({})).await, json!([]));
}

#[tokio::test]
async fn a_plugin_with_nothing_that_a_session_can_use_is_not_ok() {
    let stack = Stack::start().await;
    let files = [("kimi.plugin.json", &br#"{"name": "p"}"#[..])];

    let plugin = stack.api.ok("plugins:install", archive(&files)).await;

    assert_eq!(plugin["state"], "error");
    assert_mentions!(plugin["diagnostics"], "it has no command");
}

#[tokio::test]
async fn a_session_keeps_the_files_that_it_began_with_until_the_plugin_is_removed() {
    let stack = Stack::start().await;
    // It does not compress, so it is larger than most requests may be, and is sent in parts.
    let numbers = (0..50_000).map(|number| daybook_domain::sha256(number.to_string()));
    let large = numbers.collect::<String>();
    let install = async |version: &str| {
        let script = format!("#!/bin/sh\r\necho {version} $1\r\n");
        let files = [
            ("commands/go.md", "sh ${CLAUDE_PLUGIN_ROOT}/go $0"),
            ("go", &script),
            ("large", &large),
            (".mcp.json", r#"{"own": {"command": "./go"}}"#),
        ];
        let folder = stack.folder("kit", &files);
        stack.cli(&["plugins", "install", &folder]).await.ok();
    };
    let earlier = stack.session().await;
    install("one").await;
    let session = stack.session().await;
    let run = async |id: &str| stack.cli(&["plugins", "run", id, "kit", "go", "a"]).await;

    assert_mentions!(run(&earlier.id).await.failed(), "new session");
    assert_eq!(run(&session.id).await.ok(), "one a\n");
    let servers = &stack.agents.params("session/new")[0]["mcpServers"];
    let command = servers[0]["command"].as_str().unwrap();
    assert!(command.starts_with('/'), "{command}");

    install("two").await;
    session.call("session:stop", json!({})).await.data();
    let go = format!("sh {command} || echo gone");
    assert_eq!(session.run(&go).await["text"], "one\n");

    stack.api.ok("plugins:remove", json!({"id": "kit"})).await;
    session.call("session:stop", json!({})).await.data();
    assert_mentions!(session.run(&go).await["text"], "gone");
    let faults = json!(session.events().await.of("fault.recorded"));
    assert_mentions!(faults, "the plugin kit was removed");
}

#[tokio::test]
async fn a_plugin_gets_no_secret_of_the_tenants_by_spelling_it_out() {
    let stack = Stack::start().await;
    for name in ["DEPLOY", "kit-TOKEN"] {
        let secret = json!({"name": name, "value": format!("the value of {name}")});
        stack.api.ok("secrets:put", secret).await;
    }
    let server = |key: &str| json!({"command": "true", "env": {"KEY": key}});
    let servers = json!({
        "plain": server("{secret:DEPLOY}"),
        "default": server("${UNSET:-{secret:DEPLOY}}"),
        "own": server("${TOKEN}"),
    });
    let folder = stack.folder("kit", &[(".mcp.json", &servers.to_string())]);
    stack.cli(&["plugins", "install", &folder]).await.ok();

    stack.session().await.run("hello").await;

    let opened = &stack.agents.params("session/new")[0];
    let servers = opened["mcpServers"].as_array().unwrap().iter();
    let with_key = servers.filter(|server| server["env"][0]["name"] == "KEY");
    let keys: Vec<_> = with_key.map(|server| &server["env"][0]["value"]).collect();
    assert_eq!(keys, ["the value of kit-TOKEN"]);
}
