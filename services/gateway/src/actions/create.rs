//! `sessions:create`: turns a request and the tenant's configuration into the settings that the
//! session keeps.

use std::sync::Arc;

use daybook_api::{Code, CreatedSession, NewSession, NewWorkspace, action::CreateSession};
use daybook_bus::random_id;
use daybook_domain::{
    Accepted, Chosen, Command, Fields, Files, GOAL_SERVER, Json, Life, Permissions, Right, Rules,
    Scope, SessionId, Settings, Workspace, WorkspaceId, limit, secrets_named_in, text_block,
};
use daybook_telemetry::now;

use super::{
    audit::Subject,
    call::{Call, Handle, unexpected},
    checks::{check_network, check_optional_text, check_ref, check_size, check_usd},
    prompts, rules, sessions, workspaces,
};
use crate::failure::{Result, require};

impl Handle for CreateSession {
    fn subject(new: &NewSession) -> Subject {
        new.id.as_ref().map(Subject::named).unwrap_or_default()
    }

    async fn handle(call: &Call, mut new: NewSession) -> Result<CreatedSession> {
        let id = new
            .id
            .clone()
            .unwrap_or_else(|| SessionId::known(random_id("ses")));
        let call = &call.on(id.as_str());
        let input = new.prompt.take().map(read_input).transpose()?;
        let chosen = Chosen {
            adapter: new.adapter.clone(),
            permissions: new.permissions,
            rules: new.rules.clone().unwrap_or_default(),
            sandbox: new.sandbox,
            network: new.network.clone(),
            max_usd: new.max_usd,
            access: new.access,
        };
        let right = if input.is_some() {
            Right::Prompt
        } else {
            Right::Change
        };
        let exists = new.id.is_some() && check_resumable(call, &chosen, right).await?;
        let title = new.title.take();
        let settings = settings(call, new).await?;
        if !exists {
            check_offered(call, &settings).await?;
        }
        let (prompt, blob) = input.map(prompts::prepare).unzip();
        let create = Command::Create {
            title: title.map(|title| limit::first_chars(&title, 2 * limit::TITLE_CHARS).into()),
            settings: Arc::new(settings),
            chosen,
            prompt,
        };

        let created = call.command_with_blob(create, blob.flatten()).await?;
        let Accepted::Created { is_resume, turn } = created.accepted else {
            return unexpected(&created.accepted);
        };
        Ok(CreatedSession {
            session: sessions::read(&call.on(&created.id)).await?,
            is_resume,
            turn_id: turn,
        })
    }
}

/// Whether the session exists. It refuses before anything is touched, and whether or not another
/// adapter could run. The leader checks again, as another create may come between.
async fn check_resumable(call: &Call, chosen: &Chosen, right: Right) -> Result<bool> {
    let Some(row) = call.store().session(&call.session_ref()?).await? else {
        return Ok(false);
    };
    row.session.permit_reuse(&call.caller.requester(), right)?;
    let is_live = row.session.life == Life::Live;
    if is_live {
        row.session.check_resumable(chosen)?;
    }
    Ok(is_live)
}

/// Checks everything before it touches a workspace.
pub(super) async fn settings(call: &Call, new: NewSession) -> Result<Settings> {
    let permissions = new.permissions.unwrap_or_default();
    check_policy(call, permissions)?;
    let rules = new.rules.unwrap_or_default();
    rules::check_change(call, &Rules::default(), &rules)?;
    check_mode(call, new.mode.as_deref())?;
    check_optional_text("model", new.model.as_deref())?;
    check_network(call, new.network.as_ref())?;
    check_usd("maxUsd", new.max_usd)?;
    let plugins = call.store().enabled_plugins(call.tenant()).await?;
    let mut mcp_servers = plugins.mcp_servers;
    for (place, server) in new.mcp_servers.unwrap_or_default().into_iter().enumerate() {
        mcp_servers.push(mcp_server(call, &format!("mcpServers[{place}]"), server)?);
    }
    let metadata = new.metadata.unwrap_or_default();
    check_size(
        "metadata, instructions and mcpServers",
        &(&metadata, &new.instructions, &mcp_servers, &plugins.files),
        limit::SETTINGS_BYTES,
    )?;
    if let Some(name) = &new.git_ref {
        check_ref("ref", name)?;
    }

    let workspace = touch_workspace(call, new.workspace_id.as_ref(), &metadata).await?;
    let pool = workspaces::granted_pool(call, workspace.as_ref().map(|workspace| &workspace.pool))?;
    let network = new.network.or_else(|| workspace.as_ref()?.network.clone());
    let (workspace_id, mut files, workspace_rules) = match workspace {
        Some(workspace) => (Some(workspace.id), workspace.files, workspace.rules),
        None => (None, Files::Private, Rules::default()),
    };
    if let Some(name) = new.git_ref {
        let Files::Clone(clone) = &mut files else {
            return Err(Code::Invalid.at("ref", "needs a git workspace").into());
        };
        clone.git.git_ref = Some(name);
    }
    let default_adapter = &call.gateway.config.default_adapter;
    Ok(Settings {
        adapter: new.adapter.unwrap_or_else(|| default_adapter.clone()),
        pool,
        workspace_id,
        files,
        sandbox: new.sandbox,
        model: new.model,
        mode: new.mode,
        instructions: new.instructions,
        permissions,
        rules,
        role_rules: Rules::default(),
        workspace_rules,
        approval_timeout_ms: new.approval_timeout_ms,
        network,
        author: call.caller.author(),
        max_usd: new.max_usd,
        mcp_servers,
        plugins: plugins.files,
        on_interrupt: new.on_interrupt.unwrap_or_default(),
        metadata,
        task_id: None,
        pull_request: None,
        terminal_timeout_ms: None,
    })
}

/// The workspace of that id, or else that of `metadata.cwd`.
async fn touch_workspace(
    call: &Call,
    id: Option<&WorkspaceId>,
    metadata: &Fields,
) -> Result<Option<Workspace>> {
    let cwd: Option<String> = match metadata.get::<Json>("cwd") {
        Some(cwd) => cwd
            .read()
            .ok_or_else(|| Code::Invalid.at("metadata.cwd", "must be a path"))?,
        None => None,
    };
    if let Some(id) = id {
        let workspace = call
            .store()
            .touch_workspace(call.tenant(), id, now())
            .await?;
        return Ok(Some(workspace.ok_or_else(workspaces::unknown)?));
    }
    let Some(root) = cwd else { return Ok(None) };
    let new = NewWorkspace {
        root: Some(root),
        ..NewWorkspace::default()
    };
    Ok(Some(
        workspaces::create_or_touch(call, new, "metadata.cwd").await?,
    ))
}

pub(super) fn check_policy(call: &Call, permissions: Permissions) -> Result<()> {
    if permissions.approves() {
        call.caller.require(Scope::Approve, "an `allow-` policy")?;
    }
    Ok(())
}

/// An agent's mode can approve in advance.
pub(super) fn check_mode(call: &Call, mode: Option<&str>) -> Result<()> {
    if mode.is_some() {
        call.caller.require(Scope::Approve, "choosing a mode")?;
    }
    check_optional_text("mode", mode)
}

/// Checks an MCP server in ACP's form, and adds the empty lists without which agents refuse it.
pub(super) fn mcp_server(call: &Call, path: &str, mut server: Fields) -> Result<Json> {
    let invalid = |field: &str, why| Code::Invalid.at(&format!("{path}.{field}"), why);
    let name: String = server
        .get("name")
        .ok_or_else(|| invalid("name", "must be a string"))?;
    // Its tools would be approved in advance, like the goal tool.
    require(!name.to_lowercase().starts_with(GOAL_SERVER), || {
        invalid("name", "must not begin with `daybook`")
    })?;
    let lists: &[&str] = if server.contains("command") {
        call.caller
            .require(Scope::Exec, "an MCP server that is a command")?;
        &["args", "env"]
    } else if server.get::<String>("url").is_some() {
        if !server.contains("type") {
            server.insert("type", &"http");
        }
        &["headers"]
    } else {
        return Err(Code::Invalid.at(path, "needs a command or a url").into());
    };
    for list in lists {
        match server.text_of(list) {
            Some(value) => require(value.starts_with('['), || invalid(list, "must be an array"))?,
            None => server.insert(list, &Vec::<Json>::new()),
        }
    }
    let server = Json::of(&server);
    if secrets_named_in(server.text()).next().is_some() {
        call.caller
            .require(Scope::Admin, "giving a secret to an MCP server")?;
    }
    Ok(server)
}

/// With no live runner nothing is known, and the session waits for one.
pub(super) async fn check_offered(call: &Call, settings: &Settings) -> Result<()> {
    rules::check_mode_obeys(call, settings).await?;
    let Settings { pool, adapter, .. } = settings;
    let mut runners = call.store().runners(std::slice::from_ref(pool)).await?;
    runners.retain(|runner| !runner.draining);
    let Some(first) = runners.first() else {
        return Ok(());
    };
    let offers: Vec<_> = runners
        .iter()
        .filter_map(|runner| runner.offer(pool, adapter))
        .collect();
    if offers.is_empty() {
        let remedy = first.missing.get(adapter).cloned().unwrap_or_else(|| {
            let names: Vec<_> = first
                .adapters
                .iter()
                .map(|info| info.adapter.as_str())
                .collect();
            format!("there are: {}", names.join(", "))
        });
        let why = format!("no runner offers {adapter}: {remedy}");
        return Err(Code::NoAdapter.at("adapter", why).into());
    }
    if let Some(kind) = &settings.sandbox {
        require(
            offers.iter().any(|info| info.sandboxes.contains(kind)),
            || {
                Code::NoAdapter.at(
                    "sandbox",
                    "no runner allows it; `adapters:list` shows those that work",
                )
            },
        )?;
    }
    Ok(())
}

pub(super) fn read_input(prompt: Json) -> Result<Vec<Fields>> {
    if let Some(text) = prompt.read::<String>() {
        return Ok(vec![text_block(&text)]);
    }
    let blocks: Vec<Fields> = prompt.read().ok_or_else(|| {
        Code::Invalid.at("prompt", "must be text, or an array of ACP content blocks")
    })?;
    prompts::check_input("prompt", &blocks)?;
    Ok(blocks)
}
