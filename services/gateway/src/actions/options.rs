//! What a session's agent offers, and changing what the session uses.

use std::time::{Duration, Instant};

use daybook_api::{
    NoArg, SessionChange, SessionOptions, SessionView,
    action::{ConfigureSession, ReadOptions},
};
use daybook_domain::{
    BlobId, Capacity, Choices, Command, Event, Fields, Job, Scope, Seq, SessionConfigured,
    Settings, SlashCommand,
};
use daybook_store::SessionRow;

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::{check_network, check_optional_text, check_usd},
    create::{check_mode, check_policy},
    jobs, rules, sessions,
};
use crate::failure::{Failure, Result};

/// An agent lists its commands a moment after its session is open, or never.
const COMMANDS_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Handle for ReadOptions {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionOptions> {
        let mut row = call.load_session().await?;
        // An agent that cannot start says why at the first prompt.
        if ask_agent_if_unknown(call, &row).await.unwrap_or(false) {
            row = wait_for_commands(call).await?;
        }
        let choices = read_choices(call, &row).await?;
        let mut commands = Vec::new();
        if let Some(seq) = row.session.options.commands_at
            && let Event::AgentUpdate(update) = event_at(call, &row, seq).await?
        {
            commands = SlashCommand::all_in(&whole(call, &row, update).await?);
        }
        let (options, settings) = (row.session.options, row.session.settings);
        Ok(SessionOptions {
            known: options.choices_at.is_some(),
            model: options.model.or_else(|| settings.model.clone()),
            mode: options.mode.or_else(|| settings.mode.clone()),
            models: choices.models,
            modes: choices.modes,
            commands,
        })
    }
}

impl Handle for ConfigureSession {
    fn subject(change: &SessionChange) -> Subject {
        Subject::default().with_details(&SessionConfigured::from(change.clone()))
    }

    async fn handle(call: &Call, change: SessionChange) -> Result<SessionView> {
        let change = SessionConfigured::from(change);
        check_policy(call, change.permissions.unwrap_or_default())?;
        check_mode(call, change.mode.as_deref())?;
        check_optional_text("model", change.model.as_deref())?;
        check_network(call, change.network.as_ref().and_then(Option::as_ref))?;
        check_usd("maxUsd", change.max_usd.flatten())?;
        let mut row = call.load_session().await?;
        if change.raises_cap_of(&row.session.settings) {
            call.caller.require(Scope::Approve, "raising maxUsd")?;
        }
        if let Some(new) = &change.rules {
            rules::check_change(call, &row.session.settings.rules, new)?;
        }
        if change.mode.is_some() || change.rules.is_some() {
            let mut changed = Settings::clone(&row.session.settings);
            change.apply_to(&mut changed);
            rules::check_mode_obeys(call, &changed).await?;
        }

        if change.model.is_some() || change.mode.is_some() {
            // An agent that cannot be asked now judges the choice at the next turn.
            if ask_agent_if_unknown(call, &row).await.unwrap_or(false) {
                row = call.load_session().await?;
            }
            read_choices(call, &row)
                .await?
                .check_change(&change, &row.session)?;
        }
        call.command(Command::Configure(change)).await?;
        sessions::read(call).await
    }
}

/// Returns whether it did. It waits for no runner, and starts no agent for one who may only read.
async fn ask_agent_if_unknown(call: &Call, row: &SessionRow) -> Result<bool> {
    let session = &row.session;
    let is_known = session.options.choices_at.is_some();
    if is_known || session.check_open().is_err() || !call.caller.has(Scope::Write) {
        return Ok(false);
    }
    let settings = &session.settings;
    if session.run.is_none() && jobs::capacity_for(call, settings).await? != Capacity::Free {
        return Ok(false);
    }
    // The caller's key is for its own command.
    let mut own = call.clone();
    own.idempotency = None;
    own.intent = None;
    jobs::run_unless_needless(&own, settings, Job::ListOptions {}).await?;
    Ok(true)
}

async fn wait_for_commands(call: &Call) -> Result<SessionRow> {
    let began = Instant::now();
    loop {
        let row = call.load_session().await?;
        if row.session.options.commands_at.is_some() || began.elapsed() >= COMMANDS_TIMEOUT {
            return Ok(row);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn read_choices(call: &Call, row: &SessionRow) -> Result<Choices> {
    let Some(seq) = row.session.options.choices_at else {
        return Ok(Choices::default());
    };
    Ok(match event_at(call, row, seq).await? {
        Event::RunReady(ready) => *ready.options.unwrap_or_default(),
        Event::AgentUpdate(update) => Choices::of_update(&update),
        _ => Choices::default(),
    })
}

async fn event_at(call: &Call, row: &SessionRow, seq: Seq) -> Result<Event> {
    let recorded = call.store().event(row.log.key, seq).await?.decode()?;
    let unknown = || Failure::internal("the state names an event of an unknown type");
    Ok(recorded.ok_or_else(unknown)?.event)
}

async fn whole(call: &Call, row: &SessionRow, update: Fields) -> Result<Fields> {
    if let Some(id) = update.get::<BlobId>("blob")
        && let Some(payload) = call.store().blob(&row.name, &id).await?
    {
        return Ok(serde_json::from_slice(&payload)?);
    }
    Ok(update)
}
