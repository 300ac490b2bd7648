//! Reads a plugin's MCP servers into ACP's form.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail, ensure};
use daybook_domain::{Json, bundle, secrets_named_in};
use serde_json::{Value, json};

use super::{Config, Reader, archive::listed_path, manifest::listed};

const SCRIPT_EXTENSIONS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".py", ".sh"];

impl Reader<'_> {
    /// Of two servers with one name, the later is used.
    pub(super) fn read_servers(&mut self, secrets: &[String]) -> Result<()> {
        let mut servers = BTreeMap::new();
        for Config { place, value } in self.configs("mcpServers", ".mcp.json")? {
            for (name, server) in value.as_object().into_iter().flatten() {
                if name != "$schema" {
                    servers.insert(name.clone(), (place.clone(), server.clone()));
                }
            }
        }
        for (name, (place, mut server)) in servers {
            let expanded = self.expand_all(&mut server, secrets);
            let server = expanded.and_then(|()| self.server(&name, &server));
            match server.and_then(|server| self.with_own_secrets_only(server)) {
                Ok(server) => self.plugin.mcp_servers.push(Json::of(&server)),
                Err(error) => self.leave_out(format!("{place}: mcpServers.{name}"), error),
            }
        }
        Ok(())
    }

    /// A published plugin can spell out `{secret:NAME}` itself.
    fn with_own_secrets_only(&self, server: Value) -> Result<Value> {
        let own = format!("{}-", self.plugin.id);
        for secret in secrets_named_in(&server.to_string()) {
            ensure!(
                secret.starts_with(&own),
                "it names the secret {secret}, and a plugin gets only those that begin with {own}"
            );
        }
        Ok(server)
    }

    fn server(&self, name: &str, server: &Value) -> Result<Value> {
        // Agents make the names of its tools from it.
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if let Value::String(command) = &server["command"] {
            return self.stdio_server(&name, command, server);
        }
        let Some(url) = server["url"].as_str().filter(|url| !url.is_empty()) else {
            bail!("it needs a command or a url");
        };
        for key in ["oauth", "headersHelper"] {
            ensure!(server[key].is_null(), "its `{key}` is not supported");
        }
        ensure!(server["type"] != "ws", "WebSockets are not supported");
        Ok(json!({
            "name": name,
            "type": if server["type"] == "sse" { "sse" } else { "http" },
            "url": url,
            "headers": name_value_pairs(&server["headers"]),
        }))
    }

    fn stdio_server(&self, name: &str, command: &str, server: &Value) -> Result<Value> {
        let id = &self.plugin.id;
        let mut words = vec![command.to_owned()];
        words.extend(listed(&server["args"]).iter().map(as_text));
        for word in &mut words {
            self.resolve_own_file(word)?;
        }
        if let Some(cwd) = server["cwd"].as_str() {
            // ACP has no working directory for a server.
            let cwd = match cwd.strip_prefix('.') {
                Some(_) => format!("{}/{cwd}", id.root_placeholder()),
                None => cwd.into(),
            };
            let change = ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#, &cwd];
            words.splice(..0, change.map(String::from));
        }
        let mut env = name_value_pairs(&server["env"]);
        if id.is_named_in(&json!([words, env]).to_string()) {
            env.extend(name_value_pairs(&json!({
                "CLAUDE_PLUGIN_ROOT": id.root_placeholder(),
                "CLAUDE_PLUGIN_DATA": id.data_placeholder(),
                "CLAUDE_PROJECT_DIR": bundle::PROJECT_DIR,
            })));
        }
        Ok(json!({"name": name, "command": words[0], "args": words[1..], "env": env}))
    }

    /// A script is often missing since it has to be built first.
    fn resolve_own_file(&self, word: &mut String) -> Result<()> {
        let root = format!("{}/", self.plugin.id.root_placeholder());
        if let Some(path) = word.strip_prefix("./")
            && self.files.contains_key(Path::new(path))
        {
            *word = format!("{root}{path}");
        } else if let Some(path) = word.strip_prefix(&root)
            && SCRIPT_EXTENSIONS.iter().any(|end| path.ends_with(end))
        {
            ensure!(
                self.files.contains_key(&listed_path(path)?),
                "the plugin has no {path}; build it, and install it again"
            );
        }
        Ok(())
    }

    fn expand_all(&self, value: &mut Value, secrets: &[String]) -> Result<()> {
        match value {
            Value::String(text) => *text = self.expand(text, secrets)?,
            Value::Array(items) => {
                for item in items {
                    self.expand_all(item, secrets)?;
                }
            }
            Value::Object(members) => {
                for member in members.values_mut() {
                    self.expand_all(member, secrets)?;
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        Ok(())
    }

    /// Replaces each `${NAME}` and `${NAME:-default}`.
    fn expand(&self, text: &str, secrets: &[String]) -> Result<String> {
        let text = self.with_placeholders(text);
        let mut expanded = String::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((variable, after)) = split_at_closing_brace(after)
        {
            expanded += before;
            expanded += &self.value_of(variable, secrets)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// A variable is a secret with the plugin's name in front, so that a plugin gets none of the
    /// tenant's keys just by naming it.
    fn value_of(&self, variable: &str, secrets: &[String]) -> Result<String> {
        let (name, default) = match variable.split_once(":-") {
            Some((name, default)) => (name, Some(default.to_owned())),
            None => (variable, None),
        };
        let (name, default) = match name.strip_prefix("user_config.") {
            Some(key) => (key, self.default_option(key)),
            None => (name, default),
        };
        let id = &self.plugin.id;
        let secret = format!("{id}-{name}");
        Ok(match (name, default) {
            ("CLAUDE_PLUGIN_ROOT", _) => id.root_placeholder(),
            ("CLAUDE_PLUGIN_DATA", _) => id.data_placeholder(),
            ("CLAUDE_PROJECT_DIR" | "PWD", _) => bundle::PROJECT_DIR.into(),
            ("HOME", _) => bundle::HOME_DIR.into(),
            _ if secrets.contains(&secret) => format!("{{secret:{secret}}}"),
            (_, Some(default)) => default,
            (_, None) => {
                bail!("it needs {name}; store it as the secret {secret}, and install it again")
            }
        })
    }

    fn default_option(&self, key: &str) -> Option<String> {
        let option = self.manifest["userConfig"].get(key)?;
        match &option["default"] {
            Value::Null if option["required"] == true => None,
            Value::Null => Some(String::new()),
            default => Some(as_text(default)),
        }
    }
}

/// A default may hold braces of its own.
fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => return Some((&text[..at], &text[at + 1..])),
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

fn name_value_pairs(object: &Value) -> Vec<Value> {
    let members = object.as_object().into_iter().flatten();
    members
        .map(|(name, value)| json!({"name": name, "value": as_text(value)}))
        .collect()
}

/// Agents refuse a whole session for a number where they expect text.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
