//! Daybook from the outside, against real Postgres, NATS and processes. One binary, because linking
//! is slow.

mod bad_agents;
mod campaign;
mod cli;
mod console;
mod dev;
mod failover;
mod git_server;
mod goals;
mod hooks;
mod interactions;
mod lifecycle;
mod limits;
mod mcp;
mod nats_permissions;
mod nats_rpc;
mod outages;
mod packs;
mod plugins;
mod purge;
mod recover;
mod sandbox;
mod secrets;
mod shell;
mod snapshots;
mod spending;
mod stored;
mod streams;
mod tasks;
mod telemetry;
mod tenants;
mod transport;
mod turns;
mod workspaces;
