//! The requests here are as the five agents send them, less what no rule reads.

use serde_json::{Value, json};

use super::{command, edit, fetch};
use crate::{Fields, Json, Tool, ToolRequest};

fn read(call: &Value) -> ToolRequest {
    let call: Fields = Json::of(call).read().unwrap();
    let servers = [Json::of(&json!({"name": "my_own"}))];
    ToolRequest::of(Some(&call), None, &servers)
}

#[test]
fn each_agents_command_is_found() {
    let in_sub = ToolRequest::Command {
        line: "ls".into(),
        directory: Some("sub".into()),
    };
    let note =
        json!([{"type": "content", "content": {"type": "text", "text": "[in sub] (a [b])"}}]);
    for (mut call, expected) in [
        (
            json!({"title": "ls (Lists)", "rawInput": {"command": "ls"}}),
            command("ls"),
        ),
        (
            json!({"title": "List files", "rawInput": {"command": "ls", "cwd": "sub"}}),
            in_sub.clone(),
        ),
        (json!({"title": "ls", "content": note}), in_sub),
        (
            json!({"rawInput": {"command": ["sh", "-c", "a 'b'"]}}),
            command(r"'sh' '-c' 'a '\''b'\'''"),
        ),
    ] {
        call["kind"] = "execute".into();
        assert_eq!(read(&call), expected);
    }
    let described = json!({"kind": "execute", "title": "npm test", "rawInput": {"script": "rm x"}});
    assert!(matches!(read(&described), ToolRequest::Unseen(tools) if tools.contains(&Tool::Bash)));
}

#[test]
fn each_agents_mcp_tool_is_found() {
    let halves = json!({"server_name": "my_own", "tool_name": "ping"});
    for call in [
        json!({"kind": "other", "name": "mcp__my_own__ping"}),
        json!({"kind": "read", "_meta": {"toolName": "mcp__my_own__ping"}}),
        json!({"kind": "other", "_meta": {"gemini-cli": {"mcp": halves}}}),
        json!({"kind": "execute", "rawInput": {"server": "my_own", "tool": "ping"}}),
        json!({"kind": "other", "title": "my_own_ping"}),
    ] {
        assert_eq!(
            read(&call),
            ToolRequest::Mcp("mcp__my_own__ping".into()),
            "{call}"
        );
    }
}

#[test]
fn every_path_of_an_edit_is_found() {
    let call = json!({
        "kind": "move",
        "locations": [{"path": "a"}, {"path": "b"}],
        "content": [{"type": "diff", "path": "c"}, {"type": "content"}],
        "rawInput": {"file_path": "a", "destination": "d"},
    });
    assert_eq!(read(&call), edit("a b c d"));
}

#[test]
fn geminis_urls_count_only_if_its_title_has_the_whole_prompt() {
    let asks = |prompt: &str| {
        let title = format!("Processing URLs and instructions from prompt: \"{prompt}\"");
        read(&json!({"kind": "fetch", "title": title}))
    };
    assert_eq!(
        asks("http://a.test and http://b.test"),
        fetch("http://a.test http://b.test")
    );
    assert_eq!(asks("http://a.test and ht..."), fetch(""));
}

#[test]
fn claudes_other_tools_that_run_and_edit_are_found() {
    let call = |name, input| read(&json!({"kind": "other", "name": name, "rawInput": input}));
    assert_eq!(call("Monitor", json!({"command": "ls"})), command("ls"));
    assert_eq!(
        call("NotebookEdit", json!({"notebook_path": "a"})),
        edit("a")
    );
}
