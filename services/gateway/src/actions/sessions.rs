//! Reading and listing sessions, and the runners that serve them.

use std::{cmp::Reverse, collections::HashSet, time::Duration};

use daybook_api::{
    Action, CheckpointView, FilterValues, NoArg, Page, Paging, SessionFilter, SessionView,
    action::{
        CountActiveSessions, GetCheckpoint, ListAdapters, ListRunners, ListSessionFilters,
        ListSessions, ReadLogs, ReadSession, ReadStatus, SearchSessions,
    },
};
use daybook_bus::RunnerRequest;
use daybook_domain::{
    AdapterInfo, Capacity, Life, RunEnded, Runner, RunnerId, Scope, Settings, Status, WorkspaceId,
    search::Query,
};
use daybook_store::{SessionQuery, SessionRow};
use daybook_telemetry::now;

use super::{
    call::{Call, Handle},
    paging::{LARGEST_PAGE_SIZE, page_size, read_cursor, read_position, write_position},
    search,
    waiting::wait_time,
    workspaces,
};
use crate::failure::Result;

const STDERR_TIMEOUT: Duration = Duration::from_secs(2);

impl Handle for ReadSession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        read(call).await
    }
}

impl Handle for ReadStatus {
    async fn handle(call: &Call, _: NoArg) -> Result<Status> {
        Ok(call.load_session().await?.session.status())
    }
}

impl Handle for ListSessions {
    async fn handle(call: &Call, filter: SessionFilter) -> Result<Page<SessionView>> {
        let text = search::parse_query(filter.query.as_deref())?;
        let page = filtered_page(call, &filter, text.as_ref()).await?;
        let pools = PoolState::for_sessions(call, &page.items).await?;
        Ok(page.map(|row| view(call, row, &pools)))
    }
}

impl Handle for ListSessionFilters {
    async fn handle(call: &Call, _: NoArg) -> Result<FilterValues> {
        let found = call
            .store()
            .owners_and_adapters(call.tenant(), &call.caller.principal);
        let (owners, adapters) = found.await?;
        Ok(FilterValues { owners, adapters })
    }
}

impl Handle for CountActiveSessions {
    async fn handle(call: &Call, id: WorkspaceId) -> Result<u64> {
        workspaces::find(call, &id).await?;
        Ok(call
            .store()
            .count_sessions(call.tenant(), &id, &call.caller.principal)
            .await?)
    }
}

impl Handle for ReadLogs {
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let SessionRow { log, session, .. } = call.load_session().await?;
        if let Some(run) = &session.run {
            let request = RunnerRequest::Stderr(run.id.clone());
            let live = call
                .ask_runner(
                    &session.settings.pool,
                    &run.runner,
                    &request,
                    STDERR_TIMEOUT,
                )
                .await
                .unwrap_or_default();
            if !live.is_empty() {
                return Ok(live);
            }
        }
        let Some(past) = session.past_run else {
            return Ok(String::new());
        };
        let event = call.store().event(log.key, past.ended).await?;
        Ok(serde_json::from_str::<RunEnded>(&event.data)?.stderr)
    }
}

impl Handle for GetCheckpoint {
    async fn handle(call: &Call, _: NoArg) -> Result<Option<CheckpointView>> {
        let session = call.load_session().await?.session;
        Ok(session.checkpoint.map(|checkpoint| CheckpointView {
            r#type: "resume-session".into(),
            harness_id: session.settings.adapter.clone(),
            specification_version: "harness-v1".into(),
            missing: checkpoint.notes().missing,
            skipped: checkpoint.skipped,
            data: checkpoint.data,
        }))
    }
}

impl Handle for ListAdapters {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<AdapterInfo>> {
        let runners = call.store().runners(&call.caller.tenant.pools).await?;
        Ok(AdapterInfo::common(runners))
    }
}

impl Handle for ListRunners {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Runner>> {
        let mut runners = call.store().runners(&call.caller.tenant.pools).await?;
        if let Some(after) = read_cursor::<RunnerId>(paging.cursor.as_deref())? {
            runners.retain(|runner| runner.id > after);
        }
        Ok(Page::of(runners, page_size(paging.limit)?, |runner| {
            runner.id.to_string()
        }))
    }
}

/// The sessions of the lane's workspace, and those without one that its panes hold. With no lane,
/// any.
pub async fn sessions_of_lane(call: &Call, lane: Option<u32>) -> Result<Vec<SessionView>> {
    call.admit_like::<ListSessions>().await?;
    let mut rows = Vec::new();
    let mut workspace = None;
    if let Some(lane) = lane {
        let Some(found) = call.store().workspace_of_lane(call.tenant(), lane).await? else {
            return Ok(Vec::new());
        };
        rows = call
            .store()
            .sessions_held_by_panes(call.tenant(), &found.id)
            .await?;
        workspace = Some(found.id);
    }
    let query = SessionQuery {
        workspace: workspace.as_ref(),
        ..SessionQuery::default()
    };
    rows.extend(
        page_of(call, query, None, Some(LARGEST_PAGE_SIZE))
            .await?
            .items,
    );
    rows.sort_by_key(|row| Reverse(row.position()));
    // One may have been given its workspace between the two reads.
    let mut seen = HashSet::new();
    rows.retain(|row| seen.insert(row.log.key));
    let pools = PoolState::for_sessions(call, &rows).await?;
    Ok(rows
        .into_iter()
        .map(|row| view(call, row, &pools))
        .collect())
}

/// Returns once the session is idle or needs an answer, or the time is up.
pub async fn wait_while_running(call: &Call, wait_ms: u64) -> Result<()> {
    call.admit_like::<ReadStatus>().await?;
    let follower = call.follow_session().await?;
    let if_not_running = || async {
        let status = call.load_session().await?.session.status();
        Ok(Some(status).filter(|status| *status != Status::Running))
    };
    call.wait_until(follower, wait_time(Some(wait_ms)), if_not_running)
        .await?;
    Ok(())
}

pub(super) async fn read(call: &Call) -> Result<SessionView> {
    view_of(call, call.load_session().await?).await
}

pub(super) async fn view_of(call: &Call, row: SessionRow) -> Result<SessionView> {
    let pools = PoolState::for_sessions(call, std::slice::from_ref(&row)).await?;
    Ok(view(call, row, &pools))
}

/// What `sessions:list` and `sessions:search` both answer from. `text` is the filter's `query`.
pub(super) async fn filtered_page(
    call: &Call,
    filter: &SessionFilter,
    text: Option<&Query>,
) -> Result<Page<SessionRow>> {
    let query = SessionQuery {
        workspace: filter.workspace_id.as_ref(),
        statuses: filter.status.as_slice(),
        owner: filter.owner.as_ref(),
        adapter: filter.adapter.as_ref(),
        text,
        include_hidden: filter.include_archived.unwrap_or(false),
        ..SessionQuery::default()
    };
    if filter.include_private == Some(true) {
        call.caller.require(Scope::Admin, "includePrivate")?;
        let action = if text.is_some() {
            SearchSessions::INFO
        } else {
            ListSessions::INFO
        };
        call.audit_repeatable(action.name).await?;
        return page_of_all(call, query, filter.cursor.as_deref(), filter.limit).await;
    }
    page_of(call, query, filter.cursor.as_deref(), filter.limit).await
}

/// Of those that the caller may see.
pub(super) async fn page_of(
    call: &Call,
    query: SessionQuery<'_>,
    cursor: Option<&str>,
    limit: Option<usize>,
) -> Result<Page<SessionRow>> {
    let seen_by = Some(&call.caller.principal);
    page_of_all(call, SessionQuery { seen_by, ..query }, cursor, limit).await
}

async fn page_of_all(
    call: &Call,
    mut query: SessionQuery<'_>,
    cursor: Option<&str>,
    limit: Option<usize>,
) -> Result<Page<SessionRow>> {
    let limit = page_size(limit)?;
    query.before = read_position(cursor)?;
    let rows = call
        .store()
        .sessions(call.tenant(), query, limit + 1)
        .await?;
    Ok(Page::of(rows, limit, |row| write_position(row.position())))
}

/// What is needed to say why sessions wait for a run.
#[derive(Default)]
struct PoolState {
    runners: Vec<Runner>,
    at_run_limit: bool,
}

impl PoolState {
    async fn for_sessions(call: &Call, rows: &[SessionRow]) -> Result<Self> {
        if !rows.iter().any(|row| row.session.needs_run()) {
            return Ok(Self::default());
        }
        let tenant = &call.caller.tenant;
        let at_run_limit = match tenant.max_runs {
            Some(max) => call.store().count_runs(&tenant.id).await? >= u64::from(max),
            None => false,
        };
        Ok(Self {
            runners: call.store().runners(&tenant.pools).await?,
            at_run_limit,
        })
    }

    fn capacity(&self, settings: &Settings) -> Capacity {
        match Capacity::of(&self.runners, &settings.pool, &settings.adapter) {
            Capacity::Free if self.at_run_limit => Capacity::Full,
            capacity => capacity,
        }
    }
}

fn view(call: &Call, row: SessionRow, pools: &PoolState) -> SessionView {
    let SessionRow { name, log, session } = row;
    let settings = &session.settings;
    let silence = call.gateway.config.runner.silence_notice();
    SessionView {
        id: name.id,
        workspace_id: settings.workspace_id.clone(),
        adapter: settings.adapter.clone(),
        model: settings.model.clone(),
        mode: settings.mode.clone(),
        permissions: settings.permissions,
        rules: settings.rules.clone(),
        role_rules: settings.role_rules.clone(),
        workspace_rules: settings.workspace_rules.clone(),
        network: settings.network.clone(),
        max_usd: settings.max_usd,
        task_id: settings.task_id.clone(),
        pull_request: session.pull_request().cloned(),
        forked_from: session.forked_from().cloned(),
        inherited_head: session
            .heritage
            .as_ref()
            .map(|heritage| heritage.inherited_head),
        rewound_ranges: session.rewound(),
        unsaved_turns: session.ended_unsaved_turns(),
        terminal: settings.in_terminal(),
        metadata: settings.metadata.clone(),
        status: session.status(),
        waiting: session.waiting(pools.capacity(settings), log.last_event_at, now(), silence),
        attached: session.run.is_some(),
        runner: session.run.as_ref().map(|run| run.runner.clone()),
        archived: session.archived,
        destroyed: session.life == Life::Destroyed,
        head: log.head,
        usage: session.usage(),
        created_at: session.created_at,
        updated_at: session.updated_at,
        rights: session.rights_of(&call.caller.requester()),
        owner_id: session.sharing.owner.map(|owner| owner.id),
        access: session.sharing.access,
        people: session.sharing.people,
        title: session.title,
        owner: session.owner,
    }
}
