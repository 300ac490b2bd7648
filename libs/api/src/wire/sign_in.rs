//! The routes behind `daybook login`, `logout` and `whoami`. They are no actions, since they need
//! no scope, and the first two no token.

use daybook_domain::{AdapterId, Author, Label, PrincipalId, Scope, Tenant};
use serde::{Deserialize, Serialize};

pub const LOGIN_PATH: &str = "/api/login";
pub const LOGIN_POLL_PATH: &str = "/api/login/poll";
pub const LOGOUT_PATH: &str = "/api/logout";
pub const ME_PATH: &str = "/api/me";

#[derive(Serialize, Deserialize)]
pub struct StartedLogin {
    /// For the person to compare with the one in their browser.
    pub code: String,
    /// Of the page where they confirm it.
    pub path: String,
    /// Only its holder gets the token.
    pub secret: String,
}

/// The answer is the token, or null until the person has confirmed.
#[derive(Serialize, Deserialize)]
pub struct LoginPoll {
    pub secret: String,
    /// Goes into the token's name.
    pub machine: Label,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Me {
    /// The principal's.
    pub id: PrincipalId,
    pub name: String,
    pub person: Option<Author>,
    pub tenant: Tenant,
    pub scopes: Vec<Scope>,
    pub default_adapter: AdapterId,
    /// Whether the tenant may name any directory of the runners'.
    pub has_directories: bool,
}
