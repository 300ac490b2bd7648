//! What a session is, and every decision about one. Nothing here does I/O or reads a clock.
//!
//! [`decide`] turns an input into events, and [`LogState::evolve`] folds an event into a
//! [`Session`], a [`Task`] or a [`Pane`]. Everything that the services do next, such as a
//! [`Directive`] or an [`Agenda`], is a function of that state.

mod agenda;
mod aggregate;
mod author;
mod checkpoint;
mod command;
mod conversation;
pub mod decide;
mod diff;
mod directive;
mod event;
mod evolve;
mod fields;
mod file;
mod fork;
mod form;
mod gemini_shell;
mod goal;
mod hook;
mod id;
mod interaction;
mod job;
mod json;
pub mod json_text;
pub mod limit;
pub mod memory;
mod network;
mod pane;
mod plugin;
mod refusal;
mod report;
mod rewind;
mod run;
mod runner;
pub mod search;
mod session;
mod settings;
mod spending;
mod task;
mod tenant;
#[cfg(test)]
mod tests;
mod transcript;
mod turn;
mod usage;

pub use agenda::*;
pub use aggregate::*;
pub use author::*;
pub use checkpoint::*;
pub use command::*;
pub use conversation::*;
pub use diff::*;
pub use directive::*;
pub use event::*;
pub use fields::*;
pub use file::*;
pub use fork::*;
pub use form::*;
pub use gemini_shell::*;
pub use goal::*;
pub use hook::*;
pub use id::*;
pub use interaction::*;
pub use job::*;
pub use json::*;
pub use network::*;
pub use pane::*;
pub use plugin::*;
pub use refusal::*;
pub use report::*;
pub use rewind::*;
pub use run::*;
pub use runner::*;
pub use session::*;
pub use settings::*;
pub use spending::*;
pub use task::*;
pub use tenant::*;
pub use transcript::*;
pub use turn::*;
pub use usage::*;
