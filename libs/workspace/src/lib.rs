//! A session's folder: clone, setup, diff, push, checkpoint and restore. It knows nothing of agents
//! or NATS, and is handed what it needs: a jail, a credential, a timeout.
//!
//! [`Folders`] hands out a [`Folder`], and a [`Workspace`] is that folder with a sandbox around it.
//! What runs in the sandbox controls the files, so they are touched in only two ways: from inside
//! that same sandbox, by the [tracker](serve_tracker) and the [files helper](serve_files_helper),
//! or through a [`ConfinedDir`].

mod attachments;
mod cache;
mod checkout;
mod confined_dir;
mod file_access;
mod files;
mod folder;
mod git;
mod git_config;
pub mod git_url;
mod helper_client;
mod layout;
mod locks;
mod origin;
mod project;
mod protocol;
mod push;
mod remote;
mod tracker;
mod tracker_client;
mod tracker_protocol;
mod tree;
mod users_git;
mod workspace;

pub use attachments::ATTACHMENTS;
pub use cache::{BaseRequest, Cache, Fetched, Recipe};
pub use checkout::Checkout;
pub use confined_dir::{ConfinedDir, Stamp};
pub use file_access::Download;
pub use files::{serve_files_helper, serve_upstream_helper};
pub use folder::{Damage, Folder, Folders, Label, boot_id};
pub use git_config::GitConfig;
pub use layout::{DECLARATION_FILE, HOME};
pub use origin::{Origin, Repository};
pub use project::ProjectPrograms;
pub use protocol::{CommitSpec, ListSpec, Placed, ReadSpec};
pub use push::Pushed;
pub use remote::{Credential, Remote, RemoteAccess, Remotes};
pub use tracker::serve_tracker;
pub use tracker_client::{ChunkStore, TrackerProcess};
pub use tracker_protocol::{FolderState, RestoreCause, SaveSpec, Snapshot};
pub use tree::{bytes_under, remove_own_entries};
pub use users_git::UsersGit;
pub use workspace::{Tracked, Workspace};
