//! Confines and supervises a process. It knows nothing of sessions or NATS.
//!
//! [`Sandboxes`] finds out what this machine offers and hands out a [`Jail`], which says what a
//! program can reach. Every program starts under a [shim](run_shim), as a [`Process`]. A jail whose
//! network is [guarded](Jail::guard_network) can connect only to itself and to one [`Exit`].

mod descendants;
mod exit;
mod helper;
mod jail;
mod landlock;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod linux;
mod memory;
mod process;
mod sandboxes;
mod shim;
mod system;
mod toolchains;

pub use descendants::{adopt_orphans, count_descendants, kill_leftovers};
pub use exit::{Exit, OnRefused};
pub use helper::{helper_command, is_on_path, own_program};
pub use jail::Jail;
pub use linux::{remove_shared_memory, serve_network_helper};
pub use memory::{KILLED_STATUS, memory_bytes, memory_kills};
pub use process::{Captured, Env, Launch, Lease, PASSED_FD, Process, read_start};
pub use sandboxes::Sandboxes;
pub use shim::run_shim;
pub use system::{PROXY_VARIABLES, inherited, program_paths};
