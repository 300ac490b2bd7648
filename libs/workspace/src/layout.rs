//! The names of the folders that a sandbox sees of its session's folder. Checkpoints hold them too.

pub use daybook_checkpoint::WORK;

pub const HOME: &str = "home";

pub const TMP: &str = "tmp";
/// What a shared directory held when the session began.
pub const BASELINE: &str = "baseline";
/// Where an agent's goal tool leaves its word for the runner.
pub const DECLARATION_FILE: &str = "goal.json";
