//! What a forge says of a pull request, in the same words for every forge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    /// GitHub Enterprise too.
    Github,
    Gitlab,
    /// Forgejo too.
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

/// A check of a pull request's last commit, such as a job of its CI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// Always one of HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// Also one that was cancelled, or is allowed to fail.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// Unique among all kinds of comment on its pull request.
    pub id: String,
    /// The name with which its author signs in.
    pub author: String,
    pub body: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// It is the text of a review that approves.
    pub approves: bool,
}

impl ForgeKind {
    /// For the public hosts.
    pub fn of_host(host: &str) -> Option<Self> {
        match host {
            "github.com" => Some(Self::Github),
            "gitlab.com" => Some(Self::Gitlab),
            "codeberg.org" | "gitea.com" => Some(Self::Gitea),
            _ if host.ends_with(".ghe.com") => Some(Self::Github),
            _ => None,
        }
    }
}
