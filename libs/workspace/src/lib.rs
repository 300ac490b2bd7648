//! A session's folder: clone, setup, diff, push, checkpoint and restore. It knows nothing of agents
//! or NATS, and is handed what it needs: a jail, a credential, a timeout.
//!
//! [`Folders`] hands out a [`Folder`], and a [`Workspace`] is that folder with a sandbox around it.
//! What runs in the sandbox controls the files, so they are touched in only two ways: by the
//! [files helper](serve_files_helper) inside that same sandbox, or through a [`ConfinedDir`].

mod confined_dir;
mod files;
mod folder;
mod git_identity;
mod helper_client;
mod layout;
mod protocol;
mod remote;
mod workspace;

pub use confined_dir::{ConfinedDir, Stamp};
pub use files::serve_files_helper;
pub use folder::{Folder, Folders, Label};
pub use git_identity::GitIdentity;
pub use layout::HOME;
pub use protocol::SaveSpec;
pub use remote::{Remote, RemoteAccess};
pub use workspace::{Commit, Snapshot, Workspace};
