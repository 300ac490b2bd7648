//! What each action does, a file for each resource. `route.rs` finds the action that a path names.

mod account;
mod admission;
mod audit;
mod call;
mod checks;
mod command;
mod configure;
mod create;
mod diff;
mod export;
mod files;
mod fork;
mod goals;
mod history;
mod interactions;
mod jobs;
mod lifecycle;
mod live_turn;
mod options;
mod paging;
mod panes;
mod people;
mod plugins;
mod prompts;
mod pull_requests;
mod rewind;
mod route;
mod rules;
pub mod scheduler;
mod schedules;
mod search;
mod sessions;
mod tasks;
mod turn_end;
mod waiting;
mod webhooks;
mod workspace_settings;
mod workspaces;

pub use self::{
    call::Call,
    export::export,
    files::{download, upload},
    history::{event_stream, last_ended_turn},
    panes::record_hook,
    route::Route,
    sessions::{sessions_of_lane, wait_while_running},
    workspaces::last_used_workspace,
};
