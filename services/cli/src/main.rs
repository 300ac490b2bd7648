//! `daybook`: the three services, a whole stack for development, and the commands that people use.

mod args;
mod attach;
mod checkout;
mod commands;
mod contexts;
mod demo;
mod dev;
mod editor;
mod environment;
mod follow;
mod hooks;
mod internal;
mod losses;
mod nats_access;
mod network_options;
mod private_file;
mod remote;
mod rule_options;
mod runtime_file;
mod services;
mod session_options;
mod stdin;
mod table;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    commands::{RemoteCommand, admin, context, doctor, login},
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
    /// Sign in through a browser, here or on another device, and save a context
    Login(login::Login),
    /// End the context's sign-in, and forget it
    Logout,
    /// Show who you are to the server, and what you may do
    Whoami,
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

/// A flood of tool updates spends a sixth of its time in the C library's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = if internal::is_requested() {
        internal::run()
    } else {
        run_in_runtime(Cli::parse())
    };
    result.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run_in_runtime(cli: Cli) -> Result<ExitCode> {
    let mut builder = match cli.command {
        Command::Service(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(run(cli.command, cli.connection));
    // Dropping the runtime would wait for a read of stdin that may never return.
    runtime.shutdown_background();
    result
}

async fn run(command: Command, connection: Connection) -> Result<ExitCode> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
    )]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    match command {
        Command::Remote(command) => return command.run(&connection.open()?).await,
        Command::Doctor => return Ok(doctor::run(&connection).await),
        Command::Hook(hook) => hook.run(&connection).await?,
        Command::Dev(dev) => dev.run().await?,
        Command::Login(login) => login.run(connection.json).await?,
        Command::Logout => login::logout(&connection).await?,
        Command::Whoami => login::whoami(&connection.open()?).await?,
        Command::Context(command) => command.run(connection.json)?,
        // As a task on a worker thread, it can wake its connections' tasks on that same thread.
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
