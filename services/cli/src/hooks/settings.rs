//! Adds our hooks to a tool's settings, or takes them out. The rest of the file keeps its order,
//! its layout and its comments.

use std::fs;

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstNode, CstObjectProp, CstRootNode},
    json,
};

use super::tool::Tool;
use crate::private_file;

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Install,
    Uninstall,
}

pub fn edit(tool: Tool, edit: Edit) -> Result<()> {
    let file = tool.settings_file()?;
    // A link into the user's dotfiles stays a link.
    let file = file.canonicalize().unwrap_or(file);
    let before = if file.exists() {
        fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?
    } else {
        String::new()
    };
    let after = edited(&before, tool, edit)
        .with_context(|| format!("{} was left as it is", file.display()))?;
    if after == before {
        return Ok(());
    }
    let old_metadata = fs::metadata(&file);
    private_file::write(&file, &after)?;
    if let Ok(metadata) = old_metadata {
        fs::set_permissions(&file, metadata.permissions())?;
    }
    Ok(())
}

fn edited(text: &str, tool: Tool, edit: Edit) -> Result<String> {
    let json = text.trim_start_matches('\u{feff}');
    let byte_order_mark = &text[..text.len() - json.len()];
    let root = CstRootNode::parse(json, &ParseOptions::default())?;
    // Also before an install, so that installing twice adds nothing.
    remove_hooks(&root, tool);
    if edit == Edit::Install {
        add_hooks(&root, tool)?;
    }
    Ok(format!("{byte_order_mark}{root}"))
}

fn add_hooks(root: &CstRootNode, tool: Tool) -> Result<()> {
    let events = root
        .object_value_or_create()
        .and_then(|settings| settings.object_value_or_create("hooks"))
        .context("it, or its `hooks`, is not an object")?;
    let command = tool.hook_command()?;
    for event in tool.events() {
        let groups = events
            .array_value_or_create(event)
            .with_context(|| format!("hooks.{event} is not an array"))?;
        groups.append(json!({"hooks": [{"type": "command", "command": (command.clone())}]}));
    }
    Ok(())
}

/// The shape is `{"hooks": {EVENT: [GROUP]}}`, and a group is `{"hooks": [HOOK]}`. A group, an
/// event or the whole `hooks` is removed too if it held only ours.
fn remove_hooks(root: &CstRootNode, tool: Tool) {
    let Some(property) = root
        .object_value()
        .and_then(|settings| settings.get("hooks"))
    else {
        return;
    };
    let Some(events) = property.object_value() else {
        return;
    };
    let had_events = !events.properties().is_empty();
    for event in events.properties() {
        remove_from_event(event, tool);
    }
    if had_events && events.properties().is_empty() {
        property.remove();
    }
}

fn remove_from_event(event: CstObjectProp, tool: Tool) {
    let Some(groups) = event.array_value() else {
        return;
    };
    for group in groups.elements() {
        let Some(hooks) = group
            .as_object()
            .and_then(|group| group.array_value("hooks"))
        else {
            continue;
        };
        let mut ours = hooks.elements();
        ours.retain(|hook| is_ours(hook, tool));
        let holds_only_ours = !ours.is_empty() && ours.len() == hooks.elements().len();
        if !holds_only_ours {
            for hook in ours {
                hook.remove();
            }
        } else if groups.elements().len() > 1 {
            group.remove();
        } else {
            event.remove();
            return;
        }
    }
}

fn is_ours(hook: &CstNode, tool: Tool) -> bool {
    let hook = hook.to_serde_value().unwrap_or_default();
    let command = hook["command"].as_str().unwrap_or_default();
    command.ends_with(&tool.hook_command_suffix())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_the_file_stays_as_it_was() {
        let own_hook = r#"{
  "hooks": {
    "Stop": [
      {"hooks": [{"command": "mine"}]}
    ]
  }
}
"#;
        for text in [
            "\u{feff}{\r\n\t// mine\r\n\t\"z\": 1.10,\r\n\t\"a\": []\r\n}\r\n",
            own_hook,
        ] {
            let installed = edited(text, Tool::Claude, Edit::Install).unwrap();
            assert_eq!(
                installed.matches(" hook --tool claude").count(),
                Tool::Claude.events().len()
            );
            assert_eq!(
                edited(&installed, Tool::Claude, Edit::Install).unwrap(),
                installed
            );
            assert_eq!(
                edited(&installed, Tool::Claude, Edit::Uninstall).unwrap(),
                text
            );
        }
    }

    #[test]
    fn a_file_that_is_not_settings_is_refused() {
        for text in ["{", "[]", r#"{"hooks": 1}"#] {
            assert!(edited(text, Tool::Claude, Edit::Install).is_err(), "{text}");
        }
    }
}
