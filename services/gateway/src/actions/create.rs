//! `sessions:create`: turns a request and the tenant's configuration into the settings that the session keeps.

use std::sync::Arc;

use daybook_api::{Code, CreatedSession, NewSession, NewWorkspace, action::CreateSession};
use daybook_bus::{Change, random_id};
use daybook_domain::{
    Accepted, Command, Fields, Files, GOAL_SERVER, Json, Life, Permissions, Refusal, Scope,
    SessionId, Settings, limit, name_of, secrets_named_in, text_block,
};
use daybook_telemetry::now;

use super::{check_size, check_text, prompts, sessions, workspaces};
use crate::{
    call::{Call, Handle, unexpected},
    failure::{Result, require},
};

impl Handle for CreateSession {
    async fn handle(call: &Call, mut new: NewSession) -> Result<CreatedSession> {
        let call = call.on(&new
            .id
            .clone()
            .unwrap_or_else(|| SessionId::known(random_id("ses"))));
        let input = new.prompt.take().map(read_input).transpose()?;
        let known = if new.id.is_some() {
            call.store().session(&call.name()?).await?
        } else {
            None
        };
        match known.as_ref().map(|row| &row.session) {
            Some(session) if session.life == Life::Purged => return Err(Refusal::Purged.into()),
            // Said before anything is touched, and whether or not the other adapter could run.
            Some(session) if session.life == Life::Live => {
                session.check_adapter(new.adapter.as_ref())?;
                check_safeguards(&new, &session.settings)?;
            }
            _ => {}
        }
        let (title, adapter_chosen) = (new.title.take(), new.adapter.is_some());
        let settings = settings(&call, new).await?;
        if known
            .as_ref()
            .is_none_or(|row| row.session.life != Life::Live)
        {
            check_offered(&call, &settings).await?;
        }

        let prompt = match input {
            Some(input) => Some(prompts::stow(&call, &input).await?),
            None => None,
        };
        let has_blob = prompt.as_ref().is_some_and(|prompt| prompt.blob.is_some());
        let title = title.map(|title| limit::first_chars(&title, 2 * limit::TITLE_CHARS).into());
        let created = call
            .change(Change::Session(
                call.name()?.id,
                Command::Create {
                    title,
                    settings: Arc::new(settings),
                    adapter_chosen,
                    prompt,
                },
            ))
            .await;
        // The request was refused, or was a repeat that made no session of this name.
        let settled = !matches!(&created, Err(crate::failure::Failure::Public(error)) if error.code == Code::Unavailable);
        if has_blob && settled && call.store().session(&call.name()?).await?.is_none() {
            call.store().release_blobs(&call.name()?).await?;
        }
        match created? {
            (id, Accepted::Created { is_resume, turn }) => Ok(CreatedSession {
                session: sessions::read(&call.on(&SessionId::known(id))).await?,
                is_resume,
                turn_id: turn,
            }),
            (_, other) => unexpected(&other),
        }
    }
}

/// A session keeps its settings. A caller who asks for other safeguards must not be left thinking that they hold.
fn check_safeguards(new: &NewSession, kept: &Settings) -> Result<()> {
    let differs = |path, value: String| {
        Code::Invalid.at(
            path,
            format!("this session exists, and keeps {value}; use a new id"),
        )
    };
    require(
        new.permissions
            .is_none_or(|wanted| wanted == kept.permissions),
        || differs("permissions", name_of(&kept.permissions)),
    )?;
    require(
        new.sandbox
            .is_none_or(|wanted| Some(wanted) == kept.sandbox),
        || {
            differs(
                "sandbox",
                kept.sandbox
                    .map_or("its runner's default".into(), |kind| name_of(&kind)),
            )
        },
    )
}

/// Checks everything before it touches a workspace.
pub(super) async fn settings(call: &Call, new: NewSession) -> Result<Settings> {
    let caller = &call.caller;
    let permissions = new.permissions.unwrap_or_default();
    check_policy(call, permissions)?;
    if new.mode.is_some() {
        caller.require(Scope::Approve, "choosing a mode")?;
    }
    for (path, text) in [("model", &new.model), ("mode", &new.mode)] {
        text.iter().try_for_each(|text| check_text(path, text))?;
    }
    let mut mcp_servers = call.store().plugin_servers(call.tenant()).await?;
    for (place, server) in new.mcp_servers.into_iter().flatten().enumerate() {
        mcp_servers.push(mcp_server(call, &format!("mcpServers[{place}]"), server)?);
    }
    let metadata = new.metadata.unwrap_or_default();
    check_size(
        "metadata, instructions and mcpServers",
        &(&metadata, &new.instructions, &mcp_servers),
        limit::SETTINGS_BYTES,
    )?;
    new.git_ref
        .iter()
        .try_for_each(|name| workspaces::check_ref("ref", name))?;

    let cwd = metadata.0.get("cwd").filter(|cwd| cwd.text() != "null");
    let cwd = cwd
        .map(|cwd| {
            cwd.read::<String>()
                .ok_or_else(|| Code::Invalid.at("metadata.cwd", "must be a path"))
        })
        .transpose()?;
    let workspace = match (&new.workspace_id, cwd) {
        (Some(id), _) => Some(
            call.store()
                .touch_workspace(call.tenant(), id, now())
                .await?
                .ok_or_else(workspaces::unknown)?,
        ),
        (None, Some(root)) => Some(
            workspaces::create_or_touch(
                call,
                NewWorkspace {
                    root: Some(root),
                    ..NewWorkspace::default()
                },
                "metadata.cwd",
            )
            .await?,
        ),
        (None, None) => None,
    };
    let pool = workspaces::granted_pool(call, workspace.as_ref().map(|workspace| &workspace.pool))?;
    let (workspace_id, mut files) = workspace.map_or((None, Files::Private), |workspace| {
        (Some(workspace.id), workspace.files)
    });
    match (&mut files, new.git_ref) {
        (Files::Clone { git, .. }, Some(name)) => git.git_ref = Some(name),
        (_, Some(_)) => return Err(Code::Invalid.at("ref", "needs a git workspace").into()),
        (_, None) => {}
    }
    Ok(Settings {
        adapter: new
            .adapter
            .unwrap_or_else(|| call.gateway.config.default_adapter.clone()),
        pool,
        workspace_id,
        files,
        sandbox: new.sandbox,
        model: new.model,
        mode: new.mode,
        instructions: new.instructions,
        permissions,
        approval_timeout_ms: new.approval_timeout_ms,
        mcp_servers,
        on_interrupt: new.on_interrupt.unwrap_or_default(),
        metadata,
        task_id: None,
        terminal_timeout_ms: None,
    })
}

pub(super) fn check_policy(call: &Call, permissions: Permissions) -> Result<()> {
    if permissions.approves() {
        call.caller.require(Scope::Approve, "an `allow-` policy")
    } else {
        Ok(())
    }
}

/// Checks an MCP server in ACP's form, and adds the empty lists without which agents refuse it.
pub(super) fn mcp_server(call: &Call, path: &str, mut server: Fields) -> Result<Json> {
    let name = server
        .get::<String>("name")
        .ok_or_else(|| Code::Invalid.at(&format!("{path}.name"), "must be a string"))?;
    // Its tools would be approved in advance, like the goal tool.
    require(!name.to_lowercase().starts_with(GOAL_SERVER), || {
        Code::Invalid.at(&format!("{path}.name"), "must not begin with `daybook`")
    })?;
    let lists: &[&str] = match (
        server.0.contains_key("command"),
        server.get::<String>("url"),
    ) {
        (true, _) => {
            call.caller
                .require(Scope::Exec, "an MCP server that is a command")?;
            &["args", "env"]
        }
        (false, Some(_)) => {
            server
                .0
                .entry("type".into())
                .or_insert_with(|| Json::of(&"http"));
            &["headers"]
        }
        (false, None) => return Err(Code::Invalid.at(path, "needs a command or a url").into()),
    };
    for list in lists {
        let value = server
            .0
            .entry((*list).into())
            .or_insert_with(|| Json::of(&[(); 0]));
        require(value.text().starts_with('['), || {
            Code::Invalid.at(&format!("{path}.{list}"), "must be an array")
        })?;
    }
    let server = Json::of(&server);
    if secrets_named_in(server.text()).next().is_some() {
        call.caller
            .require(Scope::Admin, "giving a secret to an MCP server")?;
    }
    Ok(server)
}

/// With no live runner nothing is known, and the session waits for one.
pub(super) async fn check_offered(
    call: &Call,
    Settings {
        pool,
        adapter,
        sandbox,
        ..
    }: &Settings,
) -> Result<()> {
    let mut runners = call.store().runners(std::slice::from_ref(pool)).await?;
    runners.retain(|runner| !runner.draining);
    let offers: Vec<_> = runners
        .iter()
        .filter_map(|runner| runner.offer(pool, adapter))
        .collect();
    if let Some(runner) = runners.first().filter(|_| offers.is_empty()) {
        let offered: Vec<_> = runner
            .adapters
            .iter()
            .map(|info| info.adapter.as_str())
            .collect();
        let remedy = runner
            .missing
            .get(adapter)
            .cloned()
            .unwrap_or_else(|| format!("there are: {}", offered.join(", ")));
        return Err(Code::NoAdapter
            .at("adapter", format!("no runner offers {adapter}: {remedy}"))
            .into());
    }
    let has_sandbox =
        |kind| offers.is_empty() || offers.iter().any(|info| info.sandboxes.contains(&kind));
    require(sandbox.is_none_or(has_sandbox), || {
        Code::NoAdapter.at(
            "sandbox",
            "no runner allows it; `adapters:list` shows those that work",
        )
    })
}

fn read_input(prompt: Json) -> Result<Vec<Fields>> {
    let blocks = prompt
        .read::<String>()
        .map(|text| vec![text_block(&text)])
        .or_else(|| prompt.read());
    let blocks = blocks.ok_or_else(|| {
        Code::Invalid.at("prompt", "must be text, or an array of ACP content blocks")
    })?;
    prompts::check_input("prompt", &blocks)?;
    Ok(blocks)
}
