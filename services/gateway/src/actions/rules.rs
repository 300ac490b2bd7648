//! `rules:check`, and what it takes to change rules.

use daybook_api::{
    Code, RuleCheck,
    action::{CheckRules, CheckSessionRules, GetRole},
};
use daybook_domain::{
    DEFAULT, PoolId, RuleBook, Rules, Ruling, Run, Scope, Settings, ToolRequest, check_mode_asks,
    limit,
};

use super::{
    call::{Call, Handle},
    checks::{check_size, check_text},
    workspaces,
};
use crate::failure::{Result, require};

impl Handle for CheckRules {
    async fn handle(call: &Call, check: RuleCheck) -> Result<Ruling> {
        let adapter = call.gateway.config.default_adapter.clone();
        let mut settings = Settings::new(adapter, PoolId::known(DEFAULT));
        let mut workspace_id = check.workspace_id.clone();
        if let Some(name) = &check.role {
            let role = GetRole::handle(call, name.clone()).await?;
            settings.permissions = role.permissions;
            settings.role_rules = role.rules;
            workspace_id = workspace_id.or(role.workspace_id);
        }
        if let Some(id) = &workspace_id {
            let workspace = workspaces::find(call, id).await?;
            settings.files = workspace.files;
            settings.workspace_rules = workspace.rules;
        }
        judge(call, check, settings, None)
    }
}

impl Handle for CheckSessionRules {
    async fn handle(call: &Call, check: RuleCheck) -> Result<Ruling> {
        require(check.workspace_id.is_none() && check.role.is_none(), || {
            Code::Invalid.because("a session has its own workspace and role; leave them out")
        })?;
        let session = call.load_session().await?.session;
        judge(
            call,
            check,
            Settings::clone(&session.settings),
            session.run.as_ref(),
        )
    }
}

/// For `new` rules that take the place of `old` ones, at any level.
pub(super) fn check_change(call: &Call, old: &Rules, new: &Rules) -> Result<()> {
    check_size("rules", new, limit::RULES_BYTES)?;
    if new.are_looser_than(old) {
        let what = "adding an `allow` rule, or removing an `ask` or a `deny` rule,";
        call.caller.require(Scope::Approve, what)?;
    }
    Ok(())
}

/// Refuses a mode that would keep the rules from seeing anything. With no live runner that is not
/// known, and the next turn fails instead.
pub(super) async fn check_mode_obeys(call: &Call, settings: &Settings) -> Result<()> {
    let Settings { pool, adapter, .. } = settings;
    let book = RuleBook::new(&call.caller.tenant.rules, settings, None);
    if let Some(mode) = &settings.mode
        && !book.restricted_tools().is_empty()
    {
        let runners = call.store().runners(std::slice::from_ref(pool)).await?;
        for offer in runners
            .iter()
            .filter_map(|runner| runner.offer(pool, adapter))
        {
            check_mode_asks(mode, &offer.asking_modes)?;
        }
    }
    Ok(())
}

fn judge(
    call: &Call,
    check: RuleCheck,
    mut settings: Settings,
    run: Option<&Run>,
) -> Result<Ruling> {
    let (tool_request, tool_kind) = read_tool_request(&check)?;
    check_size("rules", &check.rules, limit::RULES_BYTES)?;
    settings.rules = check.rules.unwrap_or(settings.rules);
    settings.permissions = check.permissions.unwrap_or(settings.permissions);
    Ok(RuleBook::new(&call.caller.tenant.rules, &settings, run).judge(&tool_request, tool_kind))
}

/// With the kind that ACP would give it.
fn read_tool_request(check: &RuleCheck) -> Result<(ToolRequest, &'static str)> {
    let fields = [
        ("command", &check.command),
        ("read", &check.read),
        ("edit", &check.edit),
        ("url", &check.url),
        ("tool", &check.tool),
    ];
    let mut given = fields.into_iter().filter(|(_, text)| text.is_some());
    let (Some((field, Some(text))), None) = (given.next(), given.next()) else {
        let why = "give exactly one of command, read, edit, url and tool";
        return Err(Code::Invalid.because(why).into());
    };
    check_text(field, text)?;
    let text = text.clone();
    Ok(match field {
        "command" => (
            ToolRequest::Command {
                line: text,
                directory: None,
            },
            "execute",
        ),
        "read" => (ToolRequest::Read(vec![text]), "read"),
        "edit" => (ToolRequest::Edit(vec![text]), "edit"),
        "url" if text.contains("://") => (ToolRequest::Fetch(vec![text]), "fetch"),
        "url" => {
            return Err(Code::Invalid
                .at(field, "must be like https://example.com")
                .into());
        }
        _ if text.starts_with("mcp__") => (ToolRequest::Mcp(text), "other"),
        _ => {
            return Err(Code::Invalid
                .at(field, "must be like mcp__SERVER__TOOL")
                .into());
        }
    })
}
