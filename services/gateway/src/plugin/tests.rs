//! Plugins in the shapes that are published.

use std::{fs, io::Read};

use flate2::{Compression, write::GzEncoder};

use super::*;

const MANIFEST: &str = ".claude-plugin/plugin.json";
const KIT: (&str, &str) = (MANIFEST, r#"{"name": "kit"}"#);

fn try_read(files: &[(&str, &str)], name: Option<&str>) -> Result<ReadPlugin> {
    let file = |(path, text): &(&str, &str)| (PathBuf::from(path), File::text(text.to_string()));
    let archive = GzEncoder::new(Vec::new(), Compression::fast());
    let archive = archive::write_tar(&files.iter().map(file).collect(), archive)?;
    read(
        &archive.finish()?,
        name,
        &["kit-TOKEN".into(), "KEY".into()],
    )
}

fn plugin_of(files: &[(&str, &str)]) -> Plugin {
    try_read(files, None).unwrap().plugin
}

fn refusal(files: &[(&str, &str)], name: Option<&str>) -> String {
    format!("{:#}", try_read(files, name).err().unwrap())
}

fn command_names(plugin: &Plugin) -> Vec<&str> {
    let commands = plugin.commands.iter();
    commands.map(|command| command.name.as_str()).collect()
}

/// The plugin that is written for agents.
fn loaded(files: &[(&str, &str)]) -> Value {
    let bundle = try_read(files, None).unwrap().bundle.unwrap();
    let mut texts = json!({});
    let mut tar = tar::Archive::new(zstd::Decoder::new(&bundle[..]).unwrap());
    for entry in tar.entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        if let Ok(path) = entry.path().unwrap().strip_prefix(bundle::FOR_AGENTS) {
            texts[path.to_str().unwrap()] = text.into();
        }
    }
    texts
}

#[test]
fn a_plugin_without_a_manifest_is_named_after_its_folder() {
    let bare = [("commands/a.md", "A")];

    assert_eq!(plugin_of(&[("kit/commands/a.md", "A")]).id.as_str(), "kit");
    let named = try_read(&bare, Some("own")).unwrap();
    assert_eq!(command_names(&named.plugin), ["a"]);
    assert!(named.bundle.is_none());
    assert!(refusal(&bare, None).contains("pass `name`"));
    assert!(refusal(&[("kit/README.md", "A")], None).contains("it is no plugin"));
    assert!(refusal(&[KIT], Some("own")).contains("not own"));
}

#[test]
fn a_nested_command_is_named_with_its_folders() {
    let plugin = plugin_of(&[
        KIT,
        ("commands/api/test.md", "API"),
        ("commands/web/lint.md", "Lint"),
        ("commands/web/test.md", "Web"),
    ]);

    assert_eq!(command_names(&plugin), ["api:test", "web:lint", "web:test"]);
    assert_eq!(plugin.command("web:test").unwrap().body, "Web");
    assert_eq!(plugin.command("lint").unwrap().body, "Lint");
    assert_eq!(plugin.command("test"), None);
}

#[test]
fn listed_commands_and_agents_replace_their_folders_and_listed_skills_add_to_theirs() {
    let manifest = json!({
        "name": "kit",
        "commands": ["./more", "./one.md", {"inline": {"content": "Inline"}}],
        "agents": "./team/",
        "skills": ["./extra/two", "./gone"],
    });
    let plugin = plugin_of(&[
        (MANIFEST, &manifest.to_string()),
        ("commands/unlisted.md", "A"),
        ("agents/unlisted.md", "A"),
        ("more/deep/a.md", "A"),
        ("one.md", "A"),
        ("team/file.md", "---\nname: Code Reviewer\n---\nA"),
        (
            "skills/first/SKILL.md",
            "---\nuser-invocable: false\n---\nA",
        ),
        ("skills/first/sample/SKILL.md", "A"),
        (
            "skills/manual/SKILL.md",
            "---\ndisable-model-invocation: true\n---\nA",
        ),
        ("extra/two/SKILL.md", "A"),
    ]);

    let commands = ["deep:a", "one", "inline", "two", "manual"];
    assert_eq!(command_names(&plugin), commands);
    assert_eq!(plugin.agents, ["code-reviewer"]);
    assert_eq!(plugin.skills, ["two", "first"]);
    assert_eq!(plugin.diagnostics, ["gone: there is no SKILL.md there"]);
}

#[test]
fn a_skill_is_rewritten_so_that_any_agent_reads_it_and_it_approves_nothing() {
    let skill = "\u{feff}---\r\nname: Other\r\ndescription: Use when: asked\r\n\
                 argument-hint: [a] [b]\r\nallowed-tools: Bash(*)\r\nhooks:\r\n  Stop: []\r\n\
                 ---\r\nStatus: !`git status`\r\nRun ${CLAUDE_SKILL_DIR}/go, not `x!`\r\n";
    let files = [
        KIT,
        ("skills/pdf/SKILL.md", skill),
        ("skills/pdf/go", "#!/bin/sh\r\nls\r\n"),
    ];

    let loaded = loaded(&files);

    assert_eq!(
        loaded["skills/pdf/SKILL.md"],
        "---\nname: \"pdf\"\ndescription: \"Use when: asked\"\nargument-hint: \"[a] [b]\"\n---\n\n\
         Status: (run this, and use its output:) `git status`\n\
         Run {plugin_root:kit}/skills/pdf/go, not `x!`\n"
    );
    assert_eq!(loaded["skills/pdf/go"], "#!/bin/sh\nls\n");
    let plugin = plugin_of(&files);
    assert!(plugin.notes[0].contains("allowed-tools"));
    let hooks = "skills/pdf/SKILL.md: its `hooks` is not supported";
    assert_eq!(plugin.diagnostics, [hooks]);
}

#[test]
fn servers_come_from_every_place_and_get_only_their_own_secrets() {
    let default = json!({
        "own": {"command": "${CLAUDE_PLUGIN_ROOT}/run.sh", "args": [80, "${MODE:-fast}"]},
        "unbuilt": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/dist/index.js"]},
    });
    let other = json!({"mcpServers": {
        "web": {"url": "https://example.com", "headers": {"a": "Bearer ${TOKEN}"}},
        "nosy": {"url": "https://example.com/${KEY}"},
    }});
    let plugin = plugin_of(&[
        (
            MANIFEST,
            r#"{"name": "kit", "mcpServers": ["./.mcp.json", "./other.json"]}"#,
        ),
        (".mcp.json", &format!("\u{feff}{default}\r\n")),
        ("other.json", &other.to_string()),
        ("run.sh", ""),
    ]);

    let servers = json!(plugin.mcp_servers);
    assert_eq!(plugin.mcp_servers.len(), 2);
    assert_eq!(servers[0]["command"], "{plugin_root:kit}/run.sh");
    assert_eq!(servers[0]["args"], json!(["80", "fast"]));
    assert_eq!(
        servers[1]["headers"][0]["value"],
        "Bearer {secret:kit-TOKEN}"
    );
    assert!(plugin.diagnostics[0].contains("the secret kit-KEY"));
    assert!(plugin.diagnostics[1].contains("has no dist/index.js"));
    assert!(plugin.files.is_some());
}

#[test]
fn what_no_session_can_use_is_named_and_reaches_no_agent() {
    let hook = json!([{"hooks": [{"type": "command", "command": "true"}]}]);
    let hooks = json!({"hooks": {"PermissionRequest": hook, "PreToolUse": hook, "Stop": hook}});
    let files = [
        KIT,
        ("hooks/hooks.json", &hooks.to_string()),
        (".lsp.json", "{}"),
        ("output-styles/terse.md", "A"),
        ("settings.json", "{}"),
    ];

    let plugin = plugin_of(&files);

    assert_eq!(plugin.hooks, ["Stop"]);
    let named = [
        "PermissionRequest",
        "PreToolUse",
        "LSP",
        "output styles",
        "settings",
    ];
    assert_eq!(plugin.diagnostics.len(), named.len());
    for (diagnostic, part) in plugin.diagnostics.iter().zip(named) {
        assert!(diagnostic.contains(part), "{diagnostic}");
    }
    let loaded = loaded(&files);
    assert_eq!(loaded.as_object().unwrap().len(), 2);
    assert!(!loaded.to_string().contains("PreToolUse"));
}

#[test]
fn a_marketplace_gives_the_plugin_that_is_named() {
    let marketplace = json!({"metadata": {"pluginRoot": "./plugins"}, "plugins": [
        {"name": "docs", "source": "./", "skills": ["./skills/pdf"]},
        {"name": "kit", "source": "kit", "version": "2"},
        {"name": "far", "source": {"source": "github", "repo": "a/b"}},
    ]});
    let files = [
        (manifest::MARKETPLACE, &*marketplace.to_string()),
        ("skills/art/SKILL.md", "A"),
        ("skills/pdf/SKILL.md", "A"),
        ("plugins/kit/commands/a.md", "A"),
    ];

    let named = |name| try_read(&files, Some(name)).unwrap().plugin;
    assert_eq!(named("docs").skills, ["pdf"]);
    assert_eq!(command_names(&named("kit")), ["a"]);
    assert_eq!(named("kit").version.unwrap(), "2");
    assert!(refusal(&files, None).ends_with("docs, kit, far"));
    assert!(refusal(&files, Some("far")).contains("a/b"));
}

#[test]
fn a_folder_is_packed_without_its_own_keys_and_what_does_not_fit_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("SKILL.md", "A");
    write(".env", "KEY=private");
    let video = fs::File::create(folder.path().join("demo.mp4")).unwrap();
    video.set_len(PLUGIN_BYTES as u64 + 1).unwrap();

    let archive = pack(folder.path(), Some("solo")).unwrap();

    let plugin = read(&archive, None, &[]).unwrap().plugin;
    assert_eq!(plugin.skills, ["solo"]);
    assert!(plugin.diagnostics[0].starts_with("demo.mp4: "));
    let mut tar = String::new();
    let mut unzipped = flate2::read::GzDecoder::new(&archive[..]);
    unzipped.read_to_string(&mut tar).unwrap();
    assert!(!tar.contains("private"));
}

#[test]
fn a_plugin_has_up_to_16_mib_in_20000_files() {
    let filler = "x".repeat((16 << 20) - KIT.1.len());
    plugin_of(&[KIT, ("filler", &filler)]);
    let too_large = refusal(&[KIT, ("filler", &filler), ("more", "x")], None);
    assert!(too_large.contains("more than 16 MiB"), "{too_large}");

    let names: Vec<_> = (0..20_000).map(|number| number.to_string()).collect();
    let mut files = vec![KIT];
    files.extend(names.iter().map(|name| (name.as_str(), "")));
    plugin_of(&files[..20_000]);
    assert!(refusal(&files, None).contains("more than 20000 files"));
}

#[test]
fn a_plugins_manifest_has_up_to_10000_values() {
    // The object, the name and the array are three.
    let manifest = |values: usize| json!({"name": "kit", "x": vec![0; values - 3]}).to_string();

    plugin_of(&[(MANIFEST, &manifest(10_000))]);
    let too_many = refusal(&[(MANIFEST, &manifest(10_001))], None);
    assert!(
        too_many.contains("more than 10000 JSON values"),
        "{too_many}"
    );
}
