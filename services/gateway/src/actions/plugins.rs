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
use daybook_domain::{Fields, IfBusy, Json, Origin, Plugin, PluginId, limit, text_block};
use daybook_store::InstalledPlugin;

use super::{
    call::{Call, Handle},
    checks::check_size,
    create, prompts, workspaces,
};
use crate::{
    failure::{Failure, Result, require},
    plugin,
};

impl Handle for InstallPlugin {
    async fn handle(call: &Call, source: PluginSource) -> Result<PluginView> {
        let mut plugin = match (source.source, source.archive) {
            (Some(folder), None) => {
                let folder = workspaces::local_folder(call, "source", &folder)?;
                read_plugin("source", move || plugin::read(&plugin::pack(&folder)?)).await?
            }
            (None, Some(encoded)) => {
                let archive = decode_archive(encoded)?;
                read_plugin("archive", move || plugin::read(&archive)).await?
            }
            _ => {
                return Err(Code::Invalid
                    .because("give exactly one of source and archive")
                    .into());
            }
        };
        for server in &mut plugin.mcp_servers {
            *server = create::mcp_server(call, "mcpServers", server.read().unwrap_or_default())?;
        }
        check_size("mcpServers", &plugin.mcp_servers, limit::ARGUMENT_BYTES)?;
        call.once(async |call| Ok(view(call.store().put_plugin(call.tenant(), plugin).await?)))
            .await
    }
}

impl Handle for ListPlugins {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<PluginView>> {
        let plugins = call.store().plugins(call.tenant(), None).await?;
        Ok(plugins.into_iter().map(view).collect())
    }
}

impl Handle for GetPlugin {
    async fn handle(call: &Call, PluginRef { id }: PluginRef) -> Result<PluginView> {
        Ok(view(find(call, &id).await?))
    }
}

impl Handle for ListPluginCommands {
    async fn handle(call: &Call, PluginFilter { id }: PluginFilter) -> Result<Vec<CommandView>> {
        let plugins = match id {
            Some(id) => vec![find(call, &id).await?],
            None => call.store().plugins(call.tenant(), None).await?,
        };
        let mut commands = Vec::new();
        for installed in plugins.into_iter().filter(|installed| installed.enabled) {
            for command in installed.plugin.commands {
                commands.push(CommandView {
                    plugin_id: installed.plugin.id.clone(),
                    name: command.name,
                    description: command.description,
                });
            }
        }
        Ok(commands)
    }
}

impl Handle for SetPluginEnabled {
    async fn handle(call: &Call, PluginSwitch { id, enabled }: PluginSwitch) -> Result<PluginView> {
        let switch = async |call: Call| {
            call.store()
                .enable_plugin(call.tenant(), &id, enabled)
                .await?;
            Ok(view(find(&call, &id).await?))
        };
        call.once(switch).await
    }
}

impl Handle for RemovePlugin {
    async fn handle(call: &Call, PluginRef { id }: PluginRef) -> Result<()> {
        let remove = async |call: Call| {
            let existed = call.store().delete_plugin(call.tenant(), &id).await?;
            require(existed, unknown)
        };
        call.once(remove).await
    }
}

impl Handle for ActivateCommand {
    async fn handle(call: &Call, activation: Activation) -> Result<TurnView> {
        call.load_session().await?;
        let id = &activation.plugin_id;
        let InstalledPlugin { plugin, enabled } = find(call, id).await?;
        require(enabled, || {
            Code::NoPlugin.because(format!("the plugin {id} is disabled"))
        })?;
        let command = plugin
            .commands
            .iter()
            .find(|command| command.name == activation.command_name)
            .ok_or_else(|| Code::NoPlugin.at("commandName", format!("{id} has no such command")))?;
        let prompt = command
            .prompt(
                activation.args.as_deref().unwrap_or_default(),
                MAX_BODY_BYTES,
            )
            .ok_or_else(|| Code::TooLarge.at("args", "make the prompt longer than 1 MiB"))?;
        let input = [text_block(&prompt)];
        prompts::submit(call, &input, Origin::Plugin, IfBusy::Queue, Duration::ZERO).await
    }
}

fn decode_archive(mut encoded: String) -> Result<Vec<u8>> {
    encoded.retain(|c| !c.is_ascii_whitespace());
    let decoded = BASE64_STANDARD.decode(encoded);
    Ok(decoded.map_err(|error| Code::Invalid.at("archive", format!("is not base64: {error}")))?)
}

/// Runs `read` off the async threads. Its error is about the field at `path`.
async fn read_plugin(
    path: &str,
    read: impl FnOnce() -> anyhow::Result<Plugin> + Send + 'static,
) -> Result<Plugin> {
    let plugin = tokio::task::spawn_blocking(read)
        .await
        .map_err(Failure::internal)?;
    Ok(plugin.map_err(|error| Code::Invalid.at(path, format!("{error:#}")))?)
}

async fn find(call: &Call, id: &PluginId) -> Result<InstalledPlugin> {
    let mut found = call.store().plugins(call.tenant(), Some(id)).await?;
    Ok(found.pop().ok_or_else(unknown)?)
}

fn unknown() -> ApiError {
    Code::NoPlugin.because("no such plugin")
}

fn view(InstalledPlugin { plugin, enabled }: InstalledPlugin) -> PluginView {
    let server_name = |server: &Json| server.read::<Fields>()?.get("name");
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
        mcp_servers: plugin.mcp_servers.iter().filter_map(server_name).collect(),
        diagnostics: plugin.diagnostics,
    }
}
