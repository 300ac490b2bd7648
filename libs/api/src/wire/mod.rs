//! Arguments and results, a file for each resource. An argument refuses fields that it does not
//! know.

mod account;
mod agent;
mod automation;
mod fork;
mod options;
mod pane;
mod people;
mod plugin;
mod rules;
mod session;
mod sign_in;
mod task;
mod workspace;

pub use account::*;
pub use agent::*;
pub use automation::*;
pub use fork::*;
pub use options::*;
pub use pane::*;
pub use people::*;
pub use plugin::*;
pub use rules::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use session::*;
pub use sign_in::*;
pub use task::*;
pub use workspace::*;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoArg {}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    pub cursor: Option<String>,
    /// The default is 100, and the most 1,000.
    pub limit: Option<usize>,
}
