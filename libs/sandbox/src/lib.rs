//! Confines and supervises a process. It knows nothing of sessions or NATS.
//!
//! [`Sandboxes`] finds out what this machine offers and hands out a [`Jail`], which says what a
//! program can reach. Every program starts under a [shim](run_shim), as a [`Process`].

mod descendants;
mod helper;
mod jail;
mod landlock;
mod process;
mod sandboxes;
mod shim;
mod system;

pub use helper::{helper_command, own_program};
pub use jail::Jail;
pub use process::{Captured, Env, Launch, Lease, PASSED_FD, Process, read_start};
pub use sandboxes::Sandboxes;
pub use shim::run_shim;
pub use system::{PROXY_VARIABLES, inherited, program_paths};
