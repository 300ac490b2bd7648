//! Starts a run's agent with its HOME, keys and memory, and stops it again.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use daybook_acp::{Agent, Error, SessionSpec};
use daybook_bus::random_secret;
use daybook_config::Adapter;
use daybook_domain::{
    Fields, GOAL_SERVER, Json, Price, Report, Restored, limit, secrets_named_in, text_block,
    to_json,
};
use daybook_sandbox::{Jail, Process, helper_command, inherited, own_program, program_paths};
use serde_json::json;
use tokio::{task::JoinHandle, time::timeout};

use super::place::Place;
use crate::{folder::HOME, goal_tool::DECLARATION_FILE, login::Logins};

/// How long each step of stopping may take: `session/close`, the end of its input, and SIGTERM.
pub const STOP_STEP: Duration = Duration::from_secs(2);

pub struct LiveAgent {
    pub acp: Agent,
    pub process: Process,
    stderr: JoinHandle<()>,
    pub logins: Logins,
    pub price: Option<Price>,
    pub resumed: bool,
    /// What a prompt is wrapped in: what it must catch up on, and the session's instructions. It is kept
    /// until the agent shows that it took a prompt.
    pub briefing: Option<(Option<Fields>, Option<Fields>)>,
}

pub async fn start(place: Arc<Place>) -> Result<LiveAgent> {
    let (runner, settings) = (&place.supplier.runner, &place.assignment.settings);
    let (adapter, program) = runner
        .adapters
        .find(&settings.adapter)
        .map_err(|remedy| anyhow!(remedy))?;
    let logins = furnish_home(&place, adapter)?;
    let (jail, command, mcp_servers) = equip(&place, adapter, &program).await?;

    let mut process = jail.spawn(command)?;
    let pipes = (
        process.child.stdin.take(),
        process.child.stdout.take(),
        process.child.stderr.take(),
    );
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        anyhow::bail!("the agent has no pipes")
    };
    let stderr = tokio::spawn(place.supplier.run.stderr.clone().follow(stderr));
    let mut agent = LiveAgent {
        acp: Agent::new(stdin, stdout),
        process,
        stderr,
        logins,
        price: None,
        resumed: false,
        briefing: None,
    };

    let (cwd, notes) = (jail.cwd.to_string_lossy(), &place.notes);
    // The saved state may be what the agent dies of, so the last try goes without it.
    let is_last_try = place.assignment.failed_starts + 1 >= limit::FAILED_STARTS;
    let can_load = !is_last_try
        && !adapter.state.is_empty()
        && (!adapter.same_cwd || notes.cwd.as_deref() == Some(&cwd));
    let spec = SessionSpec {
        cwd: &cwd,
        mcp_servers: &mcp_servers,
        resume: notes
            .session_id
            .as_deref()
            .filter(|_| can_load && place.assignment.has_history)
            .map(|id| (id, notes.cost_usd)),
        model: settings.model.as_deref(),
        mode: settings.mode.as_deref(),
        auth_methods: adapter.auth_methods.as_deref(),
    };
    let patience = runner.config.runner.start_timeout;
    let opened = match timeout(patience, agent.acp.open(spec)).await {
        Ok(Ok(opened)) => opened,
        Ok(Err(error)) => return Err(anyhow!(agent.explain(&place, &error).await)),
        Err(_) => {
            return Err(anyhow!(
                agent
                    .explain(
                        &place,
                        &Error::Broke(format!("did not start in {patience:?}"))
                    )
                    .await
            ));
        }
    };
    if !opened.can_resume {
        runner.adapters.note_forgetful(&settings.adapter);
    }
    if let Some(error) = opened.resume_error {
        place.fault(
            "restore",
            &format!("the agent could not load its session, so it gets a transcript: {error}"),
        );
    }
    let prices = &runner.config.prices;
    agent.price = opened
        .model
        .and_then(|model| prices.get(&model))
        .or(prices.get(settings.adapter.as_str()))
        .copied();
    agent.resumed = opened.resumed;

    let restored = match (place.assignment.has_history, opened.resumed) {
        (false, _) => Restored::None,
        (true, true) => Restored::Native,
        (true, false) => Restored::Transcript,
    };
    let instructions = settings.instructions.as_ref().map(|text| {
        text_block(&format!(
            "<daybook-instructions>\n{text}\n</daybook-instructions>"
        ))
    });
    agent.briefing = Some((catch_up(&place, restored).await?, instructions));
    place.outbox.push(Report::Ready {
        restored,
        sandbox: jail.kind,
    });
    Ok(agent)
}

impl LiveAgent {
    /// Says what went wrong. For an agent that has exited, that is its status and the end of its stderr.
    pub async fn explain(&mut self, place: &Place, error: &Error) -> String {
        let what = match error {
            Error::Refused { .. } if error.is_about_access() => {
                return format!(
                    "{error}. Log in to the agent, or give it a key (`pass_env` names them)."
                );
            }
            Error::Refused { .. } => return error.to_string(),
            Error::Broke(_) => error.to_string(),
            Error::Closed => match timeout(STOP_STEP, self.process.wait()).await {
                Ok(status) => {
                    timeout(STOP_STEP, &mut self.stderr).await.ok();
                    format!("the agent exited with status {status}")
                }
                Err(_) => error.to_string(),
            },
        };
        self.logins.take_refreshes();
        match place.supplier.run.stderr.tail().trim() {
            "" => what,
            stderr => format!(
                "{what}; its stderr ends: {}",
                limit::last_chars(stderr, 2 * limit::PREVIEW_CHARS)
            ),
        }
    }
}

/// Writes the adapter's files into HOME. Later ones win: the user's own, the preset's, and the operator's.
fn furnish_home(place: &Place, adapter: &Adapter) -> Result<Logins> {
    let put = |file: &String, content: &[u8]| {
        place
            .inside
            .write(&Path::new(HOME).join(file), content)
            .with_context(|| format!("cannot write ~/{file}"))
    };
    let user_home = place.user_home();
    for file in &adapter.user_files {
        if let Some(content) = user_home
            .as_ref()
            .and_then(|home| std::fs::read(home.join(file)).ok())
        {
            put(file, &content)?;
        }
    }
    adapter
        .write
        .iter()
        .try_for_each(|(file, content)| put(file, content.as_bytes()))?;
    for (file, source) in &adapter.files {
        let content = std::fs::read(source)
            .with_context(|| format!("cannot read the adapter's file for ~/{file}"))?;

        put(file, &content)?;
    }
    Logins::lend(
        place.inside.clone(),
        user_home.as_deref(),
        &adapter.login,
        [place.masker().clone(), place.logins.clone()],
    )
}

/// The agent's sandbox, command line and MCP servers, with their secrets filled in.
async fn equip(
    place: &Place,
    adapter: &Adapter,
    program: &Path,
) -> Result<(Jail, Vec<String>, Vec<Json>)> {
    let mut servers = to_json(&place.assignment.settings.mcp_servers);
    let for_servers: Vec<String> = secrets_named_in(&servers).map(String::from).collect();
    // They may have changed since the run began.
    let secrets = super::keys::learn(place).await?;
    for name in for_servers {
        let quoted = to_json(secrets.get(&name).with_context(|| {
            format!("an MCP server needs the secret {name}, which does not exist")
        })?);
        servers = servers.replace(&format!("{{secret:{name}}}"), &quoted[1..quoted.len() - 1]);
    }
    let mut servers: Vec<Json> = serde_json::from_str(&servers)?;
    let goal_tool = helper_command("goal-tool");
    let args = json!([
        goal_tool[1],
        goal_tool[2],
        place.root.join(DECLARATION_FILE)
    ]);
    servers.push(Json::of(
        &json!({"name": GOAL_SERVER, "command": goal_tool[0], "args": args, "env": []}),
    ));

    let mut jail = place.jail.clone();
    let (home, cwd, random) = (
        jail.env["HOME"].clone(),
        jail.cwd.to_string_lossy().into_owned(),
        random_secret(),
    );
    let filled = |text: &String| {
        text.replace("{home}", &home)
            .replace("{daybook}", &own_program().to_string_lossy())
            .replace("{random}", &random)
            .replace("{cwd_json}", &to_json(&cwd))
            .replace("{cwd}", &cwd)
    };
    jail.env.extend(inherited(&adapter.plain_env));
    jail.env.extend(
        adapter
            .env
            .iter()
            .map(|(name, value)| (name.clone(), filled(value))),
    );
    for name in &adapter.pass_env {
        let the_runners = || {
            std::env::var(name)
                .ok()
                .filter(|_| !adapter.env.contains_key(name))
        };
        if let Some(value) = secrets.get(name).cloned().or_else(the_runners) {
            jail.env.insert(name.clone(), value);
        }
    }
    let scripts = adapter.command[1..]
        .iter()
        .map(Path::new)
        .filter(|arg| arg.is_absolute() && arg.is_file());
    jail.read
        .extend(scripts.chain([program]).flat_map(program_paths));
    let command = [program.to_string_lossy().into_owned()]
        .into_iter()
        .chain(adapter.command[1..].iter().map(filled));
    Ok((jail, command.collect(), servers))
}

/// What the agent is told of turns that it cannot remember, or whose changes may be gone.
async fn catch_up(place: &Place, restored: Restored) -> Result<Option<Fields>> {
    let lost = &place.assignment.lost_turns;
    let (opening, only) = match restored {
        Restored::None => return Ok(None),
        Restored::Native if lost.is_empty() => return Ok(None),
        Restored::Native => (
            "This session was restored from a checkpoint that lacks the turns below.",
            Some(lost.clone()),
        ),
        Restored::Transcript => (
            "You are taking over this session. Here is the conversation so far.",
            None,
        ),
    };
    let caution = match &lost.iter().map(ToString::to_string).collect::<Vec<_>>()[..] {
        [] => String::new(),
        turns => format!(
            " Changes to files from these turns may be missing, so check before you rely on them: {}.",
            turns.join(", ")
        ),
    };
    let recap = place.supplier.recap(only).await?;
    Ok(Some(text_block(&format!(
        "<daybook-history>\n{opening}{caution}\n\n{recap}</daybook-history>"
    ))))
}
