//! Reading and listing sessions, and the runners that serve them.

use std::time::Duration;

use daybook_api::{
    CheckpointView, NoArg, Page, Paging, SessionFilter, SessionView,
    action::{
        CountActiveSessions, GetCheckpoint, ListAdapters, ListRunners, ListSessions, ReadLogs,
        ReadSession, ReadStatus,
    },
};
use daybook_bus::RunnerRequest;
use daybook_domain::{
    AdapterInfo, Capacity, Json, Life, RunEnded, Runner, RunnerId, Status, WorkspaceId,
};
use daybook_store::{SessionQuery, SessionRow};
use daybook_telemetry::now;

use super::{page_size, position, read_cursor, workspaces};
use crate::{
    call::{Call, Handle},
    failure::Result,
};

impl Handle for ReadSession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        read(call).await
    }
}

impl Handle for ReadStatus {
    async fn handle(call: &Call, _: NoArg) -> Result<Status> {
        Ok(call.row().await?.session.status())
    }
}

impl Handle for ListSessions {
    async fn handle(call: &Call, filter: SessionFilter) -> Result<Page<SessionView>> {
        let query = SessionQuery {
            workspace: filter.workspace_id.as_ref(),
            statuses: filter.status.as_slice(),
            owner: filter.owner.as_ref(),
            include_hidden: filter.include_archived.unwrap_or(false),
            before: None,
        };
        let page = page_of(call, query, filter.cursor.as_deref(), filter.limit).await?;
        let outlook = Outlook::for_sessions(call, &page.items).await?;
        Ok(page.map(|row| outlook.view(call, row)))
    }
}

impl Handle for CountActiveSessions {
    async fn handle(call: &Call, id: WorkspaceId) -> Result<u64> {
        call.store()
            .workspace(call.tenant(), &id)
            .await?
            .ok_or_else(workspaces::unknown)?;
        Ok(call.store().count_sessions(call.tenant(), &id).await?)
    }
}

impl Handle for ReadLogs {
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let SessionRow { log, session, .. } = call.row().await?;
        if let Some(run) = &session.run
            && let Ok(live) = call
                .inquire(
                    &session.settings.pool,
                    &run.runner,
                    &RunnerRequest::Stderr(run.id.clone()),
                    Duration::from_secs(2),
                )
                .await
            && !live.is_empty()
        {
            return Ok(live);
        }
        let Some(past) = session.past_run else {
            return Ok(String::new());
        };
        Ok(
            serde_json::from_str::<RunEnded>(&call.store().event(log.key, past.ended).await?.data)?
                .stderr,
        )
    }
}

impl Handle for GetCheckpoint {
    async fn handle(call: &Call, _: NoArg) -> Result<Option<CheckpointView>> {
        let session = call.row().await?.session;
        Ok(session.checkpoint.map(|checkpoint| CheckpointView {
            r#type: "resume-session".into(),
            harness_id: session.settings.adapter.clone(),
            specification_version: "harness-v1".into(),
            data: checkpoint.data,
        }))
    }
}

impl Handle for ListAdapters {
    async fn handle(call: &Call, _: NoArg) -> Result<Vec<AdapterInfo>> {
        Ok(AdapterInfo::common(
            call.store().runners(&call.caller.tenant.pools).await?,
        ))
    }
}

impl Handle for ListRunners {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Runner>> {
        let after: Option<RunnerId> = read_cursor(paging.cursor.as_deref())?;
        let mut runners = call.store().runners(&call.caller.tenant.pools).await?;
        runners.retain(|runner| Some(&runner.id) > after.as_ref());
        Ok(Page::of(runners, page_size(paging.limit)?, |runner| {
            runner.id.to_string()
        }))
    }
}

/// The sessions stamped with the lane, and the unstamped ones that its panes hold. With no lane, any.
pub async fn of_lane(call: &Call, lane: Option<u32>) -> Result<Vec<SessionView>> {
    call.permit::<ListSessions>()?;
    let (mut rows, mut workspace) = (Vec::new(), None);
    if let Some(lane) = lane {
        let Some(found) = call.store().workspace_of_lane(call.tenant(), lane).await? else {
            return Ok(Vec::new());
        };
        rows = call
            .store()
            .unstamped_sessions(call.tenant(), workspace.insert(found.id))
            .await?;
    }
    let query = SessionQuery {
        workspace: workspace.as_ref(),
        ..SessionQuery::default()
    };
    rows.extend(page_of(call, query, None, Some(usize::MAX)).await?.items);
    rows.sort_by_key(|row| std::cmp::Reverse((row.session.updated_at, row.log.key)));
    // One may have been stamped between the two reads.
    let mut seen = std::collections::HashSet::new();
    rows.retain(|row| seen.insert(row.log.key));
    let outlook = Outlook::for_sessions(call, &rows).await?;
    Ok(rows
        .into_iter()
        .map(|row| outlook.view(call, row))
        .collect())
}

pub(super) async fn read(call: &Call) -> Result<SessionView> {
    let row = call.row().await?;
    Ok(Outlook::for_sessions(call, std::slice::from_ref(&row))
        .await?
        .view(call, row))
}

pub(super) async fn page_of(
    call: &Call,
    query: SessionQuery<'_>,
    cursor: Option<&str>,
    limit: Option<usize>,
) -> Result<Page<SessionRow>> {
    let (limit, before) = (page_size(limit)?, position(cursor)?);
    let rows = call
        .store()
        .sessions(call.tenant(), SessionQuery { before, ..query }, limit + 1)
        .await?;
    Ok(Page::of(rows, limit, |row| {
        format!("{}.{}", row.session.updated_at.0, row.log.key.0)
    }))
}

/// What is needed to say why sessions wait for a run.
#[derive(Default)]
struct Outlook {
    runners: Vec<Runner>,
    at_run_limit: bool,
}

impl Outlook {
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

    fn view(&self, call: &Call, SessionRow { name, log, session }: SessionRow) -> SessionView {
        let settings = &session.settings;
        let capacity = match Capacity::of(&self.runners, &settings.pool, &settings.adapter) {
            Capacity::Free if self.at_run_limit => Capacity::Full,
            capacity => capacity,
        };
        SessionView {
            id: name.id,
            workspace_id: settings.workspace_id.clone(),
            adapter: settings.adapter.clone(),
            permissions: settings.permissions,
            task_id: settings.task_id.clone(),
            terminal: settings.in_terminal(),
            metadata: Json::of(&settings.metadata).read().unwrap_or_default(),
            status: session.status(),
            waiting: session.waiting(
                capacity,
                log.last_event_at,
                now(),
                call.gateway.config.runner.silence_notice(),
            ),
            attached: session.run.is_some(),
            runner: session.run.as_ref().map(|run| run.runner.clone()),
            archived: session.archived,
            destroyed: session.life == Life::Destroyed,
            head: log.head,
            usage: session.usage(),
            created_at: session.created_at,
            updated_at: session.updated_at,
            title: session.title,
            owner: session.owner,
        }
    }
}
