//! Installing plugins, and submitting their commands.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_api::{
    Action, Activation, ApiError, Code, CommandView, MAX_BODY_BYTES, NoArg, PluginFilter,
    PluginRef, PluginSource, PluginState, PluginSwitch, PluginView, TurnView,
    action::{
        ActivateCommand, GetPlugin, InstallPlugin, ListPluginCommands, ListPlugins, RemovePlugin,
        SetPluginEnabled,
    },
};
use daybook_domain::{Fields, IfBusy, Json, Origin, PluginId, Scope, limit, text_block};
use daybook_store::InstalledPlugin;

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::check_size,
    create, prompts, workspaces,
};
use crate::{
    failure::{Failure, Result, require},
    plugin::{self, ReadPlugin},
};

/// Of the tenant's, among which a plugin's own are looked for.
const MOST_SECRETS: usize = 100_000;

impl Handle for InstallPlugin {
    async fn handle(call: &Call, source: PluginSource) -> Result<PluginView> {
        let secrets = call
            .store()
            .secret_names(call.tenant(), "", MOST_SECRETS)
            .await?;
        let secrets: Vec<_> = secrets.iter().map(|row| row.name.to_string()).collect();
        let name = source.name.map(|name| name.to_string());
        let ReadPlugin { mut plugin, bundle } = match (source.source, source.archive) {
            (Some(folder), None) => {
                let folder = workspaces::local_folder(call, "source", &folder)?;
                let read = move || {
                    let name = name.as_deref();
                    plugin::read(&plugin::pack(&folder, name)?, name, &secrets)
                };
                read_plugin("source", read).await?
            }
            (None, Some(encoded)) => {
                let archive = decode_archive(encoded)?;
                let read = move || plugin::read(&archive, name.as_deref(), &secrets);
                read_plugin("archive", read).await?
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
        if !plugin.hooks.is_empty() {
            call.caller.require(Scope::Exec, "a plugin with hooks")?;
        }
        let call = call.intending(Self::INFO.name, Subject::named(&plugin.id));
        let put = async |call: Call| {
            let put = call
                .store()
                .put_plugin(call.tenant(), plugin, bundle.as_deref());
            Ok(view(put.await?))
        };
        call.once(put).await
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
    fn subject(switch: &PluginSwitch) -> Subject {
        Subject::named(&switch.id).with_details(switch)
    }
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
    fn subject(PluginRef { id }: &PluginRef) -> Subject {
        Subject::named(id)
    }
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
        let row = call.load_session().await?;
        let id = &activation.plugin_id;
        let InstalledPlugin { plugin, enabled } = find(call, id).await?;
        require(enabled, || {
            Code::NoPlugin.because(format!("the plugin {id} is disabled"))
        })?;
        let command = plugin
            .command(&activation.command_name)
            .ok_or_else(|| Code::NoPlugin.at("commandName", format!("{id} has no such command")))?;
        let mut own_files = row.session.settings.plugins.iter();
        let has_files = own_files.any(|files| Some(&files.hash) == plugin.files.as_ref());
        require(has_files || !id.is_named_in(&command.body), || {
            Code::NoPlugin.because(format!(
                "this command uses the files of {id}, which this session lacks or has in another \
                 version; run it in a new session"
            ))
        })?;
        let prompt = command
            .prompt(
                &row.name.id,
                activation.args.as_deref().unwrap_or_default(),
                MAX_BODY_BYTES,
            )
            .ok_or_else(|| Code::TooLarge.at("args", "make the prompt longer than 1 MiB"))?;
        let input = [text_block(&prompt)];
        prompts::submit(
            call,
            input.into(),
            Origin::Plugin,
            IfBusy::Queue,
            Duration::ZERO,
        )
        .await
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
    read: impl FnOnce() -> anyhow::Result<ReadPlugin> + Send + 'static,
) -> Result<ReadPlugin> {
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

fn view(
    InstalledPlugin {
        mut plugin,
        enabled,
    }: InstalledPlugin,
) -> PluginView {
    if plugin.is_empty() {
        let why = "it has no command, skill, agent, hook or MCP server that a session can use";
        plugin.diagnostics.push(why.into());
    }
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
        skills: plugin.skills,
        agents: plugin.agents,
        hooks: plugin.hooks,
        diagnostics: plugin.diagnostics,
        notes: plugin.notes,
    }
}
