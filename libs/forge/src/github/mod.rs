//! GitHub, and GitHub Enterprise.

mod checks;

use chrono::{DateTime, Utc};
use daybook_domain::{Comment, PullRequestState};
use hyper::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    Change, NewPullRequest, Opened, Status,
    address::escape,
    comments::{Dated, GHOST},
    error::{Failure, if_found},
    http::Api,
};

pub struct Github<'a> {
    pub api: &'a mut Api,
    pub repository: &'a str,
}

impl Github<'_> {
    pub async fn find_open(&mut self, branch: &str) -> Result<Option<Opened>, Failure> {
        // The owner in the URL may be a former one.
        let repository: Repository = self.api.get(self.repository).await?;
        let head = format!("{}:{branch}", repository.owner.login);
        let path = format!(
            "{}/pulls?state=open&head={}",
            self.repository,
            escape(&head)
        );
        for pull in self.api.list::<Pull>(&path).await? {
            let is_from_here = pull.head.repo.is_some_and(|from| from.id == repository.id);
            if is_from_here && pull.head.branch == branch {
                return Opened::at(pull.number, &pull.html_url, false).map(Some);
            }
        }
        Ok(None)
    }

    pub async fn create(&mut self, new: &NewPullRequest) -> Result<Opened, Failure> {
        let repository: Repository = self.api.get(self.repository).await?;
        let body = json!({
            "head": new.branch,
            "base": new.base.as_ref().unwrap_or(&repository.default_branch),
            "title": new.title,
            "body": new.body,
            "draft": new.draft,
        });
        let path = format!("{}/pulls", self.repository);
        let pull: Pull = self.api.write(Method::POST, &path, body).await?;
        Opened::at(pull.number, &pull.html_url, true)
    }

    pub async fn update(&mut self, number: u64, change: &Change) -> Result<(), Failure> {
        let path = format!("{}/pulls/{number}", self.repository);
        let pull: Pull = if change.title.is_some() || change.body.is_some() || change.base.is_some()
        {
            let body = json!({"title": change.title, "body": change.body, "base": change.base});
            self.api.write(Method::PATCH, &path, body).await?
        } else {
            self.api.get(&path).await?
        };
        match change.draft {
            Some(is_draft) if is_draft != pull.draft => {
                self.set_draft(&pull.node_id, is_draft).await
            }
            Some(_) | None => Ok(()),
        }
    }

    pub async fn status(&mut self, number: u64) -> Result<Status, Failure> {
        let path = format!("{}/pulls/{number}", self.repository);
        let pull: Pull = self.api.get(&path).await?;
        let checks = self.checks(&pull.head.sha).await?;
        let state = match pull.state.as_str() {
            "closed" if pull.merged => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            _ => PullRequestState::Open,
        };
        Ok(Status {
            state,
            head: pull.head.sha,
            checks,
        })
    }

    pub async fn comments(&mut self, number: u64) -> Result<Vec<Dated>, Failure> {
        let path = format!("{}/issues/{number}/comments", self.repository);
        let conversation: Vec<Note> = self.api.list(&path).await?;
        // Before the reviews, so that the review of each is known.
        let path = format!("{}/pulls/{number}/comments", self.repository);
        let mut on_lines: Vec<Note> = self.api.list(&path).await?;
        let path = format!("{}/pulls/{number}/reviews", self.repository);
        let reviews: Vec<Review> = self.api.list(&path).await?;

        let mut comments = Vec::new();
        comments.extend(conversation.into_iter().map(|note| note.dated("comment")));
        for review in reviews {
            match review.state.as_str() {
                "PENDING" => on_lines.retain(|note| note.pull_request_review_id != Some(review.id)),
                "DISMISSED" => {}
                _ => comments.extend(review.dated()),
            }
        }
        comments.extend(on_lines.into_iter().map(|note| note.dated("line")));
        Ok(comments)
    }

    pub async fn is_writer(&mut self, login: &str) -> Result<bool, Failure> {
        if login == GHOST || login.ends_with("[bot]") {
            return Ok(false);
        }
        let login = escape(login);
        let path = format!("{}/collaborators/{login}/permission", self.repository);
        let Some(access) = if_found(self.api.get::<Access>(&path).await)? else {
            return Ok(false);
        };
        let is_person = access.user.is_some_and(|user| user.kind == "User");
        // `maintain` shows as `write` here, and a custom role as the role that it extends.
        Ok(is_person && matches!(access.permission.as_str(), "write" | "admin"))
    }

    pub async fn comment(&mut self, number: u64, body: &str) -> Result<(), Failure> {
        let path = format!("{}/issues/{number}/comments", self.repository);
        let body = json!({"body": body});
        let _: IgnoredAny = self.api.write(Method::POST, &path, body).await?;
        Ok(())
    }

    async fn set_draft(&mut self, node_id: &str, is_draft: bool) -> Result<(), Failure> {
        let mutation = if is_draft {
            "convertPullRequestToDraft"
        } else {
            "markPullRequestReadyForReview"
        };
        let query = format!(
            "mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        );
        let body = json!({"query": query, "variables": {"id": node_id}});
        // From both `/` and Enterprise Server's `/api/v3/`, this leads to the right place.
        let answer: Graphql = self.api.write(Method::POST, "../graphql", body).await?;
        let Some(error) = answer.errors.first() else {
            return Ok(());
        };
        self.api.check_rate_limit()?;
        let what = format!("did not change the draft state: {}", error.message);
        Err(self.api.refused(&what))
    }
}

#[derive(Deserialize)]
struct Repository {
    id: u64,
    owner: User,
    default_branch: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    node_id: String,
    html_url: String,
    state: String,
    #[serde(default)]
    merged: bool,
    #[serde(default)]
    draft: bool,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    /// `None` for a fork that was deleted.
    repo: Option<HeadRepository>,
}

#[derive(Deserialize)]
struct HeadRepository {
    id: u64,
}

#[derive(Deserialize)]
struct Graphql {
    #[serde(default)]
    errors: Vec<GraphqlError>,
}

#[derive(Deserialize)]
struct GraphqlError {
    message: String,
}

/// A comment of the conversation, or on a line.
#[derive(Deserialize)]
struct Note {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: DateTime<Utc>,
    pull_request_review_id: Option<u64>,
    path: Option<String>,
    /// `None` once a later commit has changed that line.
    line: Option<u32>,
    original_line: Option<u32>,
}

impl Note {
    fn dated(self, kind: &str) -> Dated {
        Dated {
            at: self.created_at,
            comment: Comment {
                id: format!("{kind}-{}", self.id),
                author: login_of(self.user),
                body: self.body.unwrap_or_default(),
                path: self.path,
                line: self.line.or(self.original_line),
                approves: false,
            },
        }
    }
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    state: String,
    submitted_at: Option<DateTime<Utc>>,
}

impl Review {
    fn dated(self) -> Option<Dated> {
        Some(Dated {
            at: self.submitted_at?,
            comment: Comment {
                id: format!("review-{}", self.id),
                author: login_of(self.user),
                body: self.body?,
                path: None,
                line: None,
                approves: self.state == "APPROVED",
            },
        })
    }
}

fn login_of(user: Option<User>) -> String {
    user.map_or(GHOST.into(), |user| user.login)
}
