//! Panes, and the hooks that terminals post.

use std::sync::Arc;

use daybook_api::{
    Action, Code, HookEvent, NewPane, NoArg, Page, Paging, RegisteredPane,
    action::{CreateHookToken, GetPane, ListPanes, RegisterPane, RemovePane},
};
use daybook_bus::Change;
use daybook_domain::{
    AdapterId, CLAUDE, DEFAULT, Fields, Hook, HookSource, Label, Life, Pane, PaneCommand, PoolId,
    Refusal, Right, RunId, Scope, SessionId, SessionRef, Settings, Token, limit, sha256,
};
use daybook_mask::mask_hook;
use daybook_store::Parent;
use daybook_telemetry::now;

use super::{
    audit::Subject,
    call::{Call, Handle},
    paging::{after_id, page_size},
    workspaces,
};
use crate::{auth::hook_token_id, failure::Result};

impl Handle for RegisterPane {
    async fn handle(call: &Call, new: NewPane) -> Result<RegisteredPane> {
        if let Some(id) = &new.session_id {
            check_recordable(call, id).await?;
        }
        let workspace = call
            .store()
            .touch_workspace(call.tenant(), &new.workspace_id, now())
            .await?;
        let lane = workspace.ok_or_else(workspaces::unknown)?.lane;
        let pane = Pane {
            run_id: Pane::name(lane, new.slot),
            workspace_id: new.workspace_id,
            lane,
            tool: new.tool.unwrap_or_else(|| AdapterId::known(CLAUDE)),
            session_id: new.session_id,
        };
        let register = PaneCommand::Register(pane.clone());
        call.change(Change::Pane(pane.run_id.clone(), register))
            .await?;
        let hook_token = CreateHookToken::handle(call, NoArg {}).await?;
        Ok(RegisteredPane { pane, hook_token })
    }
}

impl Handle for GetPane {
    async fn handle(call: &Call, id: RunId) -> Result<Pane> {
        let pane = call.store().pane(call.tenant(), &id).await?;
        Ok(pane.ok_or(Refusal::NoPane)?)
    }
}

impl Handle for ListPanes {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Pane>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let panes = call.store().panes(call.tenant(), after, limit + 1).await?;
        Ok(Page::of(panes, limit, |pane| pane.run_id.to_string()))
    }
}

impl Handle for RemovePane {
    async fn handle(call: &Call, id: RunId) -> Result<()> {
        call.change(Change::Pane(id, PaneCommand::Remove)).await?;
        Ok(())
    }
}

impl Handle for CreateHookToken {
    /// It follows from the caller's own token, so asking again adds no other. It ends when that
    /// token does, and once revoked it is replaced by a new one.
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let caller = &call.caller;
        let name = Label::lossy(caller.actor.name());
        let id = hook_token_id(&name, caller.principal.person_id(), &caller.proof);
        let secret = |token: &Token| {
            let seed = format!("hooks {id} {} {}", token.created_at.0, caller.proof);
            format!("dbk_{}", sha256(seed))
        };
        let new = Token {
            id: id.clone(),
            tenant: call.tenant().clone(),
            name,
            scopes: vec![Scope::Hook],
            created_at: now(),
            expires_at: caller.expires_at,
            person: caller.principal.person_id().cloned(),
            made_by: caller.made_by.clone(),
        };
        let parent = caller
            .token
            .as_ref()
            .map_or(Parent::RpcToken, Parent::Token);
        let create = async |store| {
            let call = call.with_store(store);
            call.lock_maker().await?;
            if let Some(stored) = call.store().token(&id).await? {
                return Ok(secret(&stored));
            }
            call.store()
                .put_token(&new, &secret(&new), Some(parent))
                .await?;
            call.audit(Self::INFO.name, &Subject::named(&id)).await?;
            Ok(secret(&new))
        };
        call.store().transaction(create).await
    }
}

/// A pane is of no use with a session whose hooks would all be refused.
async fn check_recordable(call: &Call, id: &SessionId) -> Result<()> {
    let name = SessionRef::new(call.tenant(), id);
    match call.store().session(&name).await? {
        Some(row) if row.session.life == Life::Purged => Err(Refusal::Purged.into()),
        Some(row) if !row.session.settings.in_terminal() => {
            row.session
                .permit_reuse(&call.caller.requester(), Right::Read)?;
            let why = format!(
                "a runner drives this session, and its agent's memory is not on your machine; \
                 go on with `daybook send {id}`"
            );
            Err(Code::WrongDriver.because(why).into())
        }
        Some(_) | None => Ok(()),
    }
}

pub async fn record_hook(call: &Call, mut event: HookEvent) -> Result<()> {
    let secrets = match &call.gateway.secret_key {
        Some(key) => call.store().secret_values(key, call.tenant()).await?,
        None => Vec::new(),
    };
    // Before anything is cut, so that no cut falls inside a secret.
    mask_hook(&mut event.data, secrets);
    let source = hook_source(&event)?;
    let tool = source
        .tool
        .clone()
        .unwrap_or_else(|| AdapterId::known(CLAUDE));
    let timeout = call.gateway.config.projector.terminal_timeout;
    let settings = Settings {
        metadata: Fields::default().with("cwd", &text_field(&event, "cwd")),
        terminal_timeout_ms: Some(timeout.as_millis() as u64),
        ..Settings::new(tool, PoolId::known(DEFAULT))
    };
    let hook = Hook::read(&event.hook_type, event.data);
    let subject = Subject::named(&source.session);
    let recorded = call
        .change(Change::Hook(source, hook, Arc::new(settings)))
        .await;
    call.audit_if_refused("hooks:event", &subject, false, recorded.map(drop))
        .await
}

fn hook_source(event: &HookEvent) -> Result<HookSource> {
    const PATH: &str = "data.session_id";
    let session: String = event
        .data
        .get("session_id")
        .ok_or_else(|| Code::Invalid.at(PATH, "must be a string"))?;
    let run_id = event.run_id.as_deref().filter(|id| !id.is_empty());
    let tool = event.tool.as_deref().filter(|name| !name.is_empty());
    let tool_id = |name: &str| {
        name.to_lowercase()
            .parse()
            .unwrap_or_else(|_| AdapterId::known("other"))
    };
    Ok(HookSource {
        session: session
            .parse()
            .map_err(|error| Code::Invalid.at(PATH, error))?,
        run_id: run_id.map(|id| limit::first_chars(id, 200).into()),
        tool: tool.map(tool_id),
        started_by: match event.hook_type.as_str() {
            "SessionStart" => text_field(event, "source"),
            _ => None,
        },
    })
}

fn text_field(event: &HookEvent, name: &str) -> Option<String> {
    let text: String = event.data.get(name)?;
    Some(limit::first_chars(&text, 4_096).into())
}
