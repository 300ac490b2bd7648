//! `daybook options` and `configure`: what a session's agent offers, and changing what it uses.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use daybook_api::{
    NoArg, SessionChange, SessionOptions,
    action::{ConfigureSession, ReadOptions},
};
use daybook_domain::{AgentChoice, Permissions, SessionId, limit, to_json};

use crate::{
    args::wire_name, network_options::NetworkOptions, remote::Remote, rule_options::RuleOptions,
    terminal,
};

#[derive(Subcommand)]
pub enum Options {
    /// List the models, modes and slash commands of a session's agent
    Options { session: SessionId },
    /// Change a session's model, mode, permissions, rules, cap or network
    Configure {
        session: SessionId,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(Args)]
pub struct Change {
    /// One of those in `daybook options`, from the next turn on
    #[arg(long, short)]
    model: Option<String>,
    /// One of those in `daybook options`, from the next turn on
    #[arg(long)]
    mode: Option<String>,
    /// ask, reject, allow-reads, allow-edits or allow-all
    #[arg(long, short, value_parser = wire_name::<Permissions>)]
    permissions: Option<Permissions>,
    /// Start no call to a model once the session has spent this much
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// Remove the session's cap
    #[arg(long, conflicts_with = "max_usd")]
    no_max_usd: bool,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    rules: RuleOptions,
}

impl Options {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let client = &remote.client;
        match self {
            Self::Options { session } => {
                let options = client.call_on::<ReadOptions>(&session, &NoArg {}).await?;
                remote.print(&options, || show(&options));
            }
            Self::Configure { session, change } => {
                let change = SessionChange::from(change);
                ensure!(
                    to_json(&change) != to_json(&SessionChange::default()),
                    "name something to change, such as --model"
                );
                let changed = client
                    .call_on::<ConfigureSession>(&session, &change)
                    .await?;
                remote.print(&changed, || terminal::note(&format!("Changed {session}.")));
            }
        }
        Ok(())
    }
}

impl From<Change> for SessionChange {
    fn from(change: Change) -> Self {
        let has_cap = change.max_usd.is_some() || change.no_max_usd;
        Self {
            model: change.model,
            mode: change.mode,
            permissions: change.permissions,
            max_usd: has_cap.then_some(change.max_usd),
            network: change.network.into_network().map(Some),
            rules: change.rules.into_rules().map(Some),
        }
    }
}

fn show(options: &SessionOptions) {
    if !options.known {
        terminal::note("No agent has said yet what it offers. Send the session a prompt.");
        return;
    }
    show_choices("Models", &options.models, options.model.as_deref());
    show_choices("Modes", &options.modes, options.mode.as_deref());
    terminal::line("Commands");
    for command in &options.commands {
        show_entry(' ', &format!("/{}", command.name), &command.description);
    }
}

fn show_choices(heading: &str, choices: &[AgentChoice], in_use: Option<&str>) {
    terminal::line(heading);
    for choice in choices {
        let mark = if in_use == Some(&choice.id) { '*' } else { ' ' };
        let about = choice.description.as_ref().unwrap_or(&choice.name);
        show_entry(mark, &choice.id, about);
    }
    if let Some(id) = in_use.filter(|id| choices.iter().all(|choice| choice.id != *id)) {
        show_entry('*', id, "");
    }
}

fn show_entry(mark: char, name: &str, about: &str) {
    let about = limit::first_chars(about.lines().next().unwrap_or_default(), 80);
    terminal::line(format!("{mark} {name:<28} {about}").trim_end());
}
