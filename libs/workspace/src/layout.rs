//! The names of the folders that a sandbox sees of its session's folder. Checkpoints hold them too.

pub use daybook_checkpoint::WORK;

pub const HOME: &str = "home";

pub const TMP: &str = "tmp";
/// Beside those, and not to be changed by the sandbox: the upstream as it was cloned. The working
/// directory's repository borrows its objects.
pub const REPOSITORY: &str = "base.git";
/// What a shared directory held when the session began.
pub const BASELINE: &str = "baseline";
/// Where an agent's goal tool leaves its word for the runner.
pub const DECLARATION_FILE: &str = "goal.json";
