//! `pullRequest:open`. The session pushes and the leader calls the forge; this waits for both.

use std::sync::atomic::AtomicU64;

use daybook_api::{Code, action::OpenPullRequest};
use daybook_domain::{
    Accepted, Command, Event, PullRequest, PullRequestOptions, SessionId, Settings, limit,
};
use daybook_telemetry::now;

use super::{
    call::{Call, Handle, unexpected},
    checks::{check_branch, check_optional_text},
    jobs::{find_ending, not_ended_yet, start_timeout},
    waiting::LONGEST_WAIT,
};
use crate::failure::{Failure, Result, require};

const UNCHANGED: &str = "the session has changed nothing, so there is nothing to propose";

impl Handle for OpenPullRequest {
    async fn handle(call: &Call, options: PullRequestOptions) -> Result<PullRequest> {
        check_options("", &options)?;
        let row = call.load_session().await?;
        let accepted = request(call, &row.name.id, &row.session.settings, options).await?;
        let Accepted::Job { since, .. } = accepted else {
            return unexpected(&accepted);
        };
        let is_result = |event: &Event| match event {
            Event::PullRequestOpened(changed) | Event::PullRequestUpdated(changed) => {
                changed.requested
            }
            Event::PullRequestFailed(failed) => failed.turn_id.is_none(),
            _ => matches!(event, Event::WorkspaceUnchanged(_)),
        };
        let follower = call.follow_session().await?;
        let searched = AtomicU64::new(since.0);
        let find_result = || find_ending(call, is_result, &searched);
        match call
            .wait_until(follower, 3 * LONGEST_WAIT, find_result)
            .await?
        {
            Some(Event::PullRequestOpened(changed) | Event::PullRequestUpdated(changed)) => {
                Ok(changed.pull_request)
            }
            Some(Event::PullRequestFailed(failed)) => {
                Err(Code::JobFailed.because(failed.error).into())
            }
            Some(_) => Err(Code::JobFailed.because(UNCHANGED).into()),
            None => Err(not_ended_yet()),
        }
    }
}

/// `prefix` is where the options are in the caller's argument.
pub(super) fn check_options(prefix: &str, options: &PullRequestOptions) -> Result<()> {
    let path = |field| format!("{prefix}{field}");
    for (field, name) in [("branch", &options.branch), ("base", &options.base)] {
        if let Some(name) = name {
            check_branch(&path(field), name)?;
        }
    }
    check_optional_text(&path("title"), options.title.as_deref())?;
    let is_one_line = |title: &str| {
        !title.contains(char::is_control) && title.chars().count() <= limit::TITLE_CHARS
    };
    require(options.title.as_deref().is_none_or(is_one_line), || {
        let why = format!(
            "must be one line, of up to {} characters",
            limit::TITLE_CHARS
        );
        Code::Invalid.at(&path("title"), why)
    })?;
    let body = options
        .body
        .as_deref()
        .filter(|body| !body.trim().is_empty());
    check_optional_text(&path("body"), body)?;
    let rounds = 1..=limit::REVIEW_ROUNDS;
    require(
        options.max_rounds.is_none_or(|most| rounds.contains(&most)),
        || {
            let why = format!("must be from 1 to {}", limit::REVIEW_ROUNDS);
            Code::Invalid.at(&path("maxRounds"), why)
        },
    )
}

/// It waits for one that is under way, such as its role's, and then updates that.
async fn request(
    call: &Call,
    id: &SessionId,
    settings: &Settings,
    options: PullRequestOptions,
) -> Result<Accepted> {
    let start_timeout = start_timeout(call, settings).await?;
    let ask = || {
        call.command(Command::OpenPullRequest {
            options: options.clone(),
            own_branch: id.own_branch(),
            start_by: now().plus(start_timeout),
        })
    };
    let unless_under_way = || async {
        match ask().await {
            Err(Failure::Public(error)) if error.code == Code::Busy => Ok(None),
            answer => answer.map(Some),
        }
    };
    let follower = call.follow_session().await?;
    match call
        .wait_until(follower, start_timeout, unless_under_way)
        .await?
    {
        Some(accepted) => Ok(accepted),
        None => ask().await,
    }
}
