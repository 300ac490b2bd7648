//! The author of a workspace's commits.

use daybook_domain::to_json;
use tokio::{process::Command, sync::OnceCell};

/// The default is Daybook's own name and address.
#[derive(Clone, Default)]
pub struct GitIdentity {
    name: Option<String>,
    email: Option<String>,
}

impl GitIdentity {
    /// From the global git configuration of this machine's user, which is read once.
    pub async fn of_user() -> Self {
        static USER: OnceCell<GitIdentity> = OnceCell::const_new();
        let read = async || Self {
            name: global_setting("user.name").await,
            email: global_setting("user.email").await,
        };
        USER.get_or_init(read).await.clone()
    }

    pub(crate) fn to_gitconfig(&self) -> String {
        let name = to_json(self.name.as_deref().unwrap_or("Daybook"));
        let email = to_json(self.email.as_deref().unwrap_or("daybook@localhost"));
        format!("[user]\nname = {name}\nemail = {email}\n")
    }
}

async fn global_setting(key: &str) -> Option<String> {
    let output = Command::new("git")
        .args(["config", "--global", key])
        .output()
        .await
        .ok()?;
    match str::from_utf8(&output.stdout).ok()?.trim() {
        "" => None,
        value => Some(value.to_owned()),
    }
}
