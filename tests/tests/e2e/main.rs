//! Daybook from the outside, against real Postgres, NATS and processes. One binary, because linking is slow.

mod bad_agents;
mod cli;
mod dev;
mod failover;
mod git_server;
mod goals;
mod interactions;
mod life;
mod nats_permissions;
mod outages;
mod plugins;
mod purge;
mod sandbox;
mod secrets;
mod shell;
mod spending;
mod streams;
mod transport;
mod turns;
mod workspaces;
