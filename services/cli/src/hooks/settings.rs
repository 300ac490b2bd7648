//! Adds our hooks to a tool's settings, or takes them out. The rest keeps its order, its layout and its comments.

use std::fs;

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstNode, CstRootNode},
    json,
};

use super::Tool;

pub fn edit(tool: Tool, install: bool) -> Result<()> {
    let file = tool.settings_file()?;
    // A link into the user's dotfiles stays a link.
    let file = file.canonicalize().unwrap_or(file);
    let known = file.exists().then(|| fs::read_to_string(&file)).transpose();
    let known = known
        .with_context(|| format!("cannot read {}", file.display()))?
        .unwrap_or_default();
    let text = edited(&known, tool, install)
        .with_context(|| format!("{} was left as it is", file.display()))?;
    if text != known {
        let mode = fs::metadata(&file).map(|file| file.permissions());
        crate::private_file::write(&file, &text)?;
        mode.into_iter()
            .try_for_each(|mode| fs::set_permissions(&file, mode))?;
    }
    Ok(())
}

fn edited(text: &str, tool: Tool, install: bool) -> Result<String> {
    let json = text.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(json, &ParseOptions::default())?;
    remove(&root, tool);
    if install {
        let hooks = root
            .object_value_or_create()
            .and_then(|settings| settings.object_value_or_create("hooks"));
        let (hooks, command) = (
            hooks.context("it, or its `hooks`, is not an object")?,
            tool.command()?,
        );
        for event in tool.events() {
            let groups = hooks
                .array_value_or_create(event)
                .with_context(|| format!("hooks.{event} is not an array"))?;
            groups.append(json!({"hooks": [{"type": "command", "command": (command.clone())}]}));
        }
    }
    Ok(format!("{}{root}", &text[..text.len() - json.len()]))
}

/// What held only our hooks goes with them.
fn remove(root: &CstRootNode, tool: Tool) -> Option<()> {
    let is_ours = |hook: &CstNode| {
        hook.to_serde_value().is_some_and(|hook| {
            hook["command"]
                .as_str()
                .is_some_and(|command| command.ends_with(&tool.arguments()))
        })
    };
    let property = root.object_value()?.get("hooks")?;
    let (events, mut removed) = (property.object_value()?, false);
    for event in events.properties() {
        let Some(groups) = event.array_value() else {
            continue;
        };
        for group in groups.elements() {
            let hooks = group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
                .map(|hooks| hooks.elements());
            let (ours, others): (Vec<_>, Vec<_>) = hooks.into_iter().flatten().partition(is_ours);
            removed |= !ours.is_empty();
            match (ours.is_empty(), others.is_empty(), groups.elements().len()) {
                (false, true, 1) => event.clone().remove(),
                (false, true, _) => group.remove(),
                _ => ours.into_iter().for_each(CstNode::remove),
            }
        }
    }
    (removed && events.properties().is_empty()).then(|| property.remove())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_the_file_stays_as_it_was() {
        let own_hook = "{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"command\": \"mine\"}]}\n    ]\n  }\n}\n";
        for text in [
            "\u{feff}{\r\n\t// mine\r\n\t\"z\": 1.10,\r\n\t\"a\": []\r\n}\r\n",
            own_hook,
        ] {
            let installed = edited(text, Tool::Claude, true).unwrap();
            assert_eq!(
                installed.matches(" hook --tool claude").count(),
                Tool::Claude.events().count()
            );
            assert_eq!(edited(&installed, Tool::Claude, true).unwrap(), installed);
            assert_eq!(edited(&installed, Tool::Claude, false).unwrap(), text);
        }
    }

    #[test]
    fn a_file_that_is_not_settings_is_refused() {
        for text in ["{", "[]", r#"{"hooks": 1}"#] {
            assert!(edited(text, Tool::Claude, true).is_err(), "{text}");
        }
    }
}
