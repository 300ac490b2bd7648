//! `daybook`: the three services, a whole stack for development, and the commands that people use.

mod commands;
mod context;
mod demo;
mod dev;
mod editor;
mod follow;
mod hooks;
mod internal;
mod private_file;
mod remote;
mod services;
mod stdin;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    commands::{RemoteCommand, admin, doctor},
    remote::Connection,
};

/// Durable sessions for coding agents.
#[derive(Parser)]
#[command(name = "daybook", version)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start Postgres, NATS and the three services on this machine
    Dev(dev::Dev),
    #[command(flatten)]
    Remote(RemoteCommand),
    /// Forward a terminal agent's hook from stdin; it prints nothing and never fails
    Hook(hooks::HookCommand),
    /// Check the server, its runners, adapters and sandbox, and say how to fix what is wrong
    Doctor,
    /// Name the servers that you use, and switch between them
    #[command(subcommand)]
    Context(context::ContextCommand),
    /// Print a completion script for your shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Service(services::Service),
    /// Work on the database directly
    #[command(subcommand)]
    Admin(admin::Admin),
}

fn main() -> ExitCode {
    let done = internal::run().unwrap_or_else(|| {
        let cli = Cli::parse();
        let mut runtime = match cli.command {
            Command::Service(_) => tokio::runtime::Builder::new_multi_thread(),
            _ => tokio::runtime::Builder::new_current_thread(),
        };
        let runtime = runtime.enable_all().build()?;
        let done = runtime.block_on(run(cli));
        // A read of stdin may still be waiting.
        runtime.shutdown_background();
        done
    });
    done.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

async fn run(
    Cli {
        connection,
        command,
    }: Cli,
) -> Result<ExitCode> {
    match command {
        Command::Remote(command) => return command.run(&connection.open()?).await,
        Command::Doctor => return doctor::run(&connection).await,
        Command::Hook(hook) => hook.run(&connection).await?,
        Command::Dev(dev) => dev.run().await?,
        Command::Context(command) => command.run(connection.json)?,
        // On a worker, it hands over to its connections' tasks without waking another thread.
        Command::Service(service) => tokio::spawn(service.run()).await??,
        Command::Admin(admin) => admin.run().await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "daybook", &mut script);
            terminal::out(&String::from_utf8(script)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_arguments_clash() {
        Cli::command().debug_assert();
    }
}
