//! Installing plugins, and submitting their commands.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_api::{
    Activation, ApiError, Code, CommandView, MAX_BODY_BYTES, NoArg, PluginFilter, PluginRef,
    PluginSource, PluginState, PluginSwitch, PluginView, TurnView,
    action::{
        ActivateCommand, GetPlugin, InstallPlugin, ListPluginCommands, ListPlugins, RemovePlugin,
        SetPluginEnabled,
    },
};
use daybook_domain::{Fields, IfBusy, Origin, Plugin, PluginCommand, PluginId, limit, text_block};

use super::{check_size, create, prompts, workspaces};
use crate::{
    call::{Call, Handle},
    failure::{Failure, Result, require},
    plugin,
};

impl Handle for InstallPlugin {
    async fn handle(call: &Call, source: PluginSource) -> Result<PluginView> {
        let (path, read): (_, Box<dyn FnOnce() -> anyhow::Result<Plugin> + Send>) =
            match (source.source, source.archive) {
                (Some(folder), None) => {
                    let folder = workspaces::local_folder(call, "source", &folder)?;
                    (
                        "source",
                        Box::new(move || plugin::read(&plugin::pack(&folder)?)),
                    )
                }
                (None, Some(mut encoded)) => {
                    encoded.retain(|c| !c.is_ascii_whitespace());
                    let archive = BASE64_STANDARD.decode(encoded).map_err(|error| {
                        Code::Invalid.at("archive", format!("is not base64: {error}"))
                    })?;
                    ("archive", Box::new(move || plugin::read(&archive)))
                }
                _ => {
                    return Err(Code::Invalid
                        .because("give exactly one of source and archive")
                        .into());
                }
            };
        let read = tokio::task::spawn_blocking(read)
            .await
            .map_err(Failure::internal)?;
        let mut plugin = read.map_err(|error| Code::Invalid.at(path, format!("{error:#}")))?;
        for server in &mut plugin.mcp_servers {
            *server = create::mcp_server(call, "mcpServers", server.read().unwrap_or_default())?;
        }
        check_size("mcpServers", &plugin.mcp_servers, limit::ARGUMENT_BYTES)?;
        call.once(async {
            Ok(view((
                plugin.clone(),
                call.store().put_plugin(call.tenant(), &plugin).await?,
            )))
        })
        .await
    }
}

impl Handle for ListPlugins {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<PluginView>> {
        Ok(call
            .store()
            .plugins(call.tenant(), None)
            .await?
            .into_iter()
            .map(view)
            .collect())
    }
}

impl Handle for GetPlugin {
    async fn handle(call: &Call, PluginRef { id }: PluginRef) -> Result<PluginView> {
        find(call, &id).await.map(view)
    }
}

impl Handle for ListPluginCommands {
    async fn handle(call: &Call, PluginFilter { id }: PluginFilter) -> Result<Vec<CommandView>> {
        let plugins = match id {
            Some(id) => vec![find(call, &id).await?],
            None => call.store().plugins(call.tenant(), None).await?,
        };
        let commands = plugins
            .into_iter()
            .filter(|(_, enabled)| *enabled)
            .flat_map(|(Plugin { id, commands, .. }, _)| {
                commands.into_iter().map(
                    move |PluginCommand {
                              name, description, ..
                          }| CommandView {
                        plugin_id: id.clone(),
                        name,
                        description,
                    },
                )
            });
        Ok(commands.collect())
    }
}

impl Handle for SetPluginEnabled {
    async fn handle(call: &Call, PluginSwitch { id, enabled }: PluginSwitch) -> Result<PluginView> {
        call.once(async {
            call.store()
                .enable_plugin(call.tenant(), &id, enabled)
                .await?;
            find(call, &id).await.map(view)
        })
        .await
    }
}

impl Handle for RemovePlugin {
    async fn handle(call: &Call, PluginRef { id }: PluginRef) -> Result<()> {
        call.once(async {
            require(
                call.store().delete_plugin(call.tenant(), &id).await?,
                unknown,
            )
        })
        .await
    }
}

impl Handle for ActivateCommand {
    async fn handle(
        call: &Call,
        Activation {
            plugin_id,
            command_name,
            args,
        }: Activation,
    ) -> Result<TurnView> {
        call.row().await?;
        let (plugin, enabled) = find(call, &plugin_id).await?;
        require(enabled, || {
            Code::NoPlugin.because(format!("the plugin {plugin_id} is disabled"))
        })?;
        let command = plugin
            .commands
            .iter()
            .find(|command| command.name == command_name);
        let command = command.ok_or_else(|| {
            Code::NoPlugin.at("commandName", format!("{plugin_id} has no such command"))
        })?;
        let prompt = command.prompt(args.as_deref().unwrap_or_default(), MAX_BODY_BYTES);
        let prompt =
            prompt.ok_or_else(|| Code::TooLarge.at("args", "make the prompt longer than 1 MiB"))?;
        prompts::submit(
            call,
            &[text_block(&prompt)],
            Origin::Plugin,
            IfBusy::Queue,
            Duration::ZERO,
        )
        .await
    }
}

async fn find(call: &Call, id: &PluginId) -> Result<(Plugin, bool)> {
    Ok(call
        .store()
        .plugins(call.tenant(), Some(id))
        .await?
        .pop()
        .ok_or_else(unknown)?)
}

fn unknown() -> ApiError {
    Code::NoPlugin.because("no such plugin")
}

fn view((plugin, enabled): (Plugin, bool)) -> PluginView {
    PluginView {
        id: plugin.id,
        state: if plugin.diagnostics.is_empty() {
            PluginState::Ok
        } else {
            PluginState::Error
        },
        enabled,
        version: plugin.version,
        description: plugin.description,
        commands: plugin
            .commands
            .into_iter()
            .map(|command| command.name)
            .collect(),
        mcp_servers: plugin
            .mcp_servers
            .iter()
            .filter_map(|server| server.read::<Fields>()?.get("name"))
            .collect(),
        diagnostics: plugin.diagnostics,
    }
}
