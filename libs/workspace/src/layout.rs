//! The names of the folders that a sandbox sees of its session's folder. Checkpoints hold them too.

pub const HOME: &str = "home";
pub const WORK: &str = "work";
pub const TMP: &str = "tmp";
/// What a shared directory held when the session began.
pub const BASELINE: &str = "baseline";
