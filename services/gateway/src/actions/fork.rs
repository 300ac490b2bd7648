//! `session:fork`: copies a session's conversation up to the end of a turn, has the new session
//! hold that turn's checkpoint, and then has the leader create it.

use std::sync::Arc;

use daybook_api::{CreatedSession, ForkedSession, NewFork, action::ForkSession};
use daybook_bus::{Applied, random_id};
use daybook_domain::{
    Accepted, Chosen, Command, Fields, Files, Fork, ForkChosen, ForkedFrom, InheritanceId, Refusal,
    Right, SessionForked, SessionId, Settings, TurnEnd, TurnId, limit,
};
use daybook_store::SessionRow;
use daybook_telemetry::now;

use super::{
    call::{Call, Handle, unexpected},
    create, prompts, sessions, turn_end, workspaces,
};
use crate::failure::Result;

impl Handle for ForkSession {
    async fn handle(call: &Call, new: NewFork) -> Result<ForkedSession> {
        let applied = match call.earlier_answer().await? {
            Some(applied) => applied,
            None => fork(call, new).await?,
        };
        let Accepted::Created { is_resume, turn } = applied.accepted else {
            return unexpected(&applied.accepted);
        };
        let row = call.on(&applied.id).load_session().await?;
        Ok(ForkedSession {
            files: row.session.settings.has_own_files(),
            created: CreatedSession {
                session: sessions::view_of(call, row).await?,
                is_resume,
                turn_id: turn,
            },
        })
    }
}

async fn fork(call: &Call, new: NewFork) -> Result<Applied> {
    let input = new.prompt.map(create::read_input).transpose()?;
    let (prompt, blob) = input.map(prompts::prepare).unzip();
    let parent = call.load_session().await?;
    parent.session.check_forkable()?;
    let mut settings = parent.session.settings_of_fork(new.adapter.clone());
    settings.author = call.caller.author().or(settings.author);
    check_allowed(call, &settings).await?;
    if let Some(id) = &settings.workspace_id {
        let workspace = call.store().touch_workspace(call.tenant(), id, now());
        settings.workspace_rules = workspace.await?.ok_or_else(workspaces::unknown)?.rules;
    }
    let chosen = ForkChosen {
        turn_id: new.turn_id,
        adapter: new.adapter,
        access: parent.session.access_of_fork(new.access)?,
    };
    let id = new.id.unwrap_or_else(|| SessionId::known(random_id("ses")));
    let on_fork = &call.on(id.as_str());
    let fork = on_fork.session_ref()?;

    if let Some(SessionRow { session, .. }) = call.store().session(&fork).await? {
        session.permit_reuse(&call.caller.requester(), Right::Change)?;
        session.check_is_fork_of(&parent.name.id, &chosen)?;
        let resume = Command::Create {
            title: session.title,
            settings: session.settings,
            chosen: Chosen::default(),
            prompt,
        };
        return on_fork.command_with_blob(resume, blob.flatten()).await;
    }

    create::check_offered(call, &settings).await?;
    let at = find_turn_end(call, &parent, new.turn_id).await?;
    let title = match new.title {
        Some(title) => Some(limit::first_chars(&title, 2 * limit::TITLE_CHARS).into()),
        None => parent.session.title_of_fork(),
    };
    let upload = on_fork.begin_upload().await?;
    let copy = async {
        let store = call.store();
        turn_end::hold(call, &parent, &at, &fork, &upload).await?;
        if let Some(blob) = blob.flatten() {
            store.upload_blob(&fork, &upload, &blob).await?;
        }
        let inheritance = InheritanceId::known(&upload);
        let inherited = store.inherit(&inheritance, &parent, at.seq).await?;
        let forked = SessionForked {
            forked_from: ForkedFrom {
                session_id: parent.name.id.clone(),
                turn_id: at.turn_id,
            },
            files: settings.has_own_files(),
            next_turn: inherited.next_turn,
            inheritance,
            inherited_head: inherited.head,
            checkpoint: parent.session.checkpoint_of_fork(at, &settings.adapter),
        };
        Ok(Command::Fork(Box::new(Fork {
            title,
            settings: Arc::new(settings),
            forked,
            chosen,
            prompt,
        })))
    };
    Ok(on_fork.command_with_upload(&upload, copy).await??)
}

/// The caller and the tenant must be allowed to create a session with these settings now. What
/// they approve in advance is part of the right to fork.
async fn check_allowed(call: &Call, settings: &Settings) -> Result<()> {
    let of_plugins = call.store().enabled_plugins(call.tenant()).await?;
    for (place, server) in settings.mcp_servers.iter().enumerate() {
        if !of_plugins.mcp_servers.contains(server) {
            let server: Fields = server.read().unwrap_or_default();
            create::mcp_server(call, &format!("mcpServers[{place}]"), server)?;
        }
    }
    workspaces::granted_pool(call, Some(&settings.pool))?;
    if let Files::Directory { root } = &settings.files {
        workspaces::local_folder(call, "root", root)?;
    }
    Ok(())
}

/// With no turn named: the last of the conversation that has ended.
async fn find_turn_end(call: &Call, parent: &SessionRow, turn: Option<TurnId>) -> Result<TurnEnd> {
    let turn_id = match turn {
        Some(turn_id) => turn_id,
        None => {
            // Only the newest can still be running.
            let newest = call
                .store()
                .conversation(parent, parent.log.head, 2)
                .await?;
            let ended = newest.iter().find(|turn| turn.ended.is_some());
            ended.ok_or(Refusal::NoEndedTurn)?.id
        }
    };
    Ok(turn_end::find(call, parent, turn_id).await??)
}
