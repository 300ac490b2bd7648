//! Panes, and the hooks that terminals post.

use std::sync::Arc;

use daybook_api::{
    Code, HookEvent, NewPane, NoArg, Page, Paging, RegisteredPane,
    action::{CreateHookToken, GetPane, ListPanes, RegisterPane, RemovePane},
};
use daybook_bus::Change;
use daybook_domain::{
    AdapterId, CLAUDE, DEFAULT, Fields, Hook, Label, Pane, PaneCommand, PoolId, Refusal, RunId,
    Scope, Settings, Sighting, Token, TokenId, limit, sha256,
};
use daybook_telemetry::now;

use super::{after_id, page_size, workspaces};
use crate::{
    call::{Call, Handle},
    failure::Result,
};

impl Handle for RegisterPane {
    async fn handle(
        call: &Call,
        NewPane {
            workspace_id,
            slot,
            tool,
            session_id,
        }: NewPane,
    ) -> Result<RegisteredPane> {
        let lane = call
            .store()
            .touch_workspace(call.tenant(), &workspace_id, now())
            .await?
            .ok_or_else(workspaces::unknown)?
            .lane;
        let tool = tool.unwrap_or_else(|| AdapterId::known(CLAUDE));
        let pane = Pane {
            run_id: Pane::name(lane, slot),
            workspace_id,
            lane,
            tool,
            session_id,
        };
        call.change(Change::Pane(
            pane.run_id.clone(),
            PaneCommand::Register(pane.clone()),
        ))
        .await?;
        Ok(RegisteredPane {
            pane,
            hook_token: CreateHookToken::handle(call, NoArg {}).await?,
        })
    }
}

impl Handle for GetPane {
    async fn handle(call: &Call, id: RunId) -> Result<Pane> {
        Ok(call
            .store()
            .pane(call.tenant(), &id)
            .await?
            .and_then(|(_, pane)| pane)
            .ok_or(Refusal::NoPane)?)
    }
}

impl Handle for ListPanes {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Pane>> {
        let limit = page_size(paging.limit)?;
        let panes = call
            .store()
            .panes(call.tenant(), &after_id(paging.cursor)?, limit + 1)
            .await?;
        Ok(Page::of(panes, limit, |pane| pane.run_id.to_string()))
    }
}

impl Handle for RemovePane {
    async fn handle(call: &Call, id: RunId) -> Result<()> {
        call.change(Change::Pane(id, PaneCommand::Remove))
            .await
            .map(drop)
    }
}

impl Handle for CreateHookToken {
    /// It follows from the caller's own token, so asking again adds no other. It ends when that token does, and once
    /// revoked it is replaced by a new one.
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let (caller, name) = (&call.caller, Label::lossy(call.caller.actor.name()));
        let id = TokenId::known(format!(
            "tok_{}",
            &sha256(format!("hook id {name} {}", caller.proof))[..20]
        ));
        let secret = |token: &Token| {
            format!(
                "dbk_{}",
                sha256(format!(
                    "hooks {id} {} {}",
                    token.created_at.0, caller.proof
                ))
            )
        };
        let new = Token {
            id: id.clone(),
            tenant: call.tenant().clone(),
            name,
            scopes: vec![Scope::Hook],
            created_at: now(),
            expires_at: caller.expires_at,
        };
        call.store()
            .put_token(&new, &secret(&new), caller.token.as_ref())
            .await?;
        Ok(secret(&call.store().token(&id).await?.unwrap_or(new)))
    }
}

pub async fn record_hook(
    call: &Call,
    HookEvent {
        hook_type,
        data,
        run_id,
        tool,
    }: HookEvent,
) -> Result<()> {
    let session = data
        .get::<String>("session_id")
        .ok_or_else(|| Code::Invalid.at("data.session_id", "must be a string"))?;
    let text = |name| {
        data.get::<String>(name)
            .map(|text| limit::first_chars(&text, 4_096).to_owned())
    };
    let sighting = Sighting {
        session: session
            .parse()
            .map_err(|error| Code::Invalid.at("data.session_id", error))?,
        run_id: run_id
            .filter(|id| !id.is_empty())
            .map(|id| limit::first_chars(&id, 200).into()),
        tool: tool.filter(|name| !name.is_empty()).map(|name| {
            name.to_lowercase()
                .parse()
                .unwrap_or_else(|_| AdapterId::known("other"))
        }),
        started_by: text("source").filter(|_| hook_type == "SessionStart"),
    };
    let settings = Settings {
        metadata: Fields::default().with("cwd", &text("cwd")),
        terminal_timeout_ms: Some(call.gateway.config.projector.terminal_timeout.as_millis() as u64),
        ..Settings::new(
            sighting
                .tool
                .clone()
                .unwrap_or_else(|| AdapterId::known(CLAUDE)),
            PoolId::known(DEFAULT),
        )
    };
    call.change(Change::Hook(
        sighting,
        Hook::read(&hook_type, data),
        Arc::new(settings),
    ))
    .await
    .map(drop)
}
