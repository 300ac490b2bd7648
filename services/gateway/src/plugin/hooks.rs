//! Reads a plugin's hooks, and keeps those that cannot approve a tool.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use daybook_domain::{bundle, to_json};
use serde_json::{Value, json};

use super::{Config, Reader, archive::File, manifest::listed};

const EVENTS: [&str; 12] = [
    "Notification",
    "PostCompact",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "UserPromptSubmit",
];

impl Reader<'_> {
    pub(super) fn read_hooks(&mut self) -> Result<()> {
        let mut kept: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for Config { place, value } in self.configs("hooks", bundle::HOOKS)? {
            for (event, groups) in value.as_object().into_iter().flatten() {
                if event == "description" {
                    continue;
                }
                match self.hook_groups(event, groups) {
                    Ok(groups) if groups.is_empty() => {}
                    Ok(groups) => kept.entry(event.clone()).or_default().extend(groups),
                    Err(error) => self.leave_out(format!("{place}: {event}"), error),
                }
            }
        }
        if kept.is_empty() {
            return Ok(());
        }
        self.plugin.hooks = kept.keys().cloned().collect();
        let text = self.with_placeholders(&to_json(&json!({"hooks": kept})));
        self.give_agents(bundle::HOOKS.into(), File::text(text))
    }

    fn hook_groups(&self, event: &str, groups: &Value) -> Result<Vec<Value>> {
        ensure!(
            !matches!(event, "PreToolUse" | "PermissionRequest"),
            "such a hook could approve a tool in place of the session's permissions"
        );
        ensure!(EVENTS.contains(&event), "this hook is not supported");
        let mut kept = Vec::new();
        for group in listed(groups) {
            ensure!(group["hooks"].is_array(), "each entry needs `hooks`");
            let mut hooks = Vec::new();
            for hook in listed(&group["hooks"]) {
                hooks.push(with_environment(hook)?);
            }
            let mut group = group.clone();
            group["hooks"] = hooks.into();
            kept.push(group);
        }
        Ok(kept)
    }
}

/// Claude Code would set these variables to the plugin that is written for it, which lacks the
/// scripts.
fn with_environment(hook: &Value) -> Result<Value> {
    const ROOT: &str = "CLAUDE_PLUGIN_ROOT";
    const DATA: &str = "CLAUDE_PLUGIN_DATA";
    ensure!(
        !hook.to_string().contains("${user_config."),
        "`${{user_config.KEY}}` is not filled in"
    );
    let mut changed = hook.clone();
    match (hook["type"].as_str(), &hook["command"], &hook["args"]) {
        (Some("prompt"), _, _) => {}
        (Some("command"), Value::String(command), Value::Array(args)) => {
            let variables = [ROOT, DATA].map(|name| json!(format!("{name}=${{{name}}}")));
            changed["command"] = "env".into();
            changed["args"] = [&variables[..], &[json!(command)], &args[..]]
                .concat()
                .into();
        }
        (Some("command"), Value::String(command), _) => {
            let export = format!(r#"export {ROOT}="${{{ROOT}}}" {DATA}="${{{DATA}}}""#);
            changed["command"] = format!("{export}; {command}").into();
        }
        _ => bail!("only hooks with a command or a prompt are supported"),
    }
    Ok(changed)
}
