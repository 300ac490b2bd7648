//! The tour's tasks, schedules, webhooks and pull requests.

use daybook_tests::prelude::*;

use super::Tour;
use crate::host::Daybook;

/// Returns the workspace of a new repository on `gitea`.
pub async fn workspace_on(gitea: &Gitea, daybook: &Daybook) -> Value {
    let repository = json!({"name": "app", "auto_init": true});
    gitea
        .call(reqwest::Method::POST, "/user/repos", repository)
        .await;
    let secret = json!({"name": "FORGE", "value": gitea.token_of(Gitea::USER).await});
    daybook.api.ok("secrets:put", secret).await;
    let url = format!("{}/{}/app.git", gitea.url, Gitea::USER);
    let git = json!({"git": {"url": url, "credential": "FORGE", "forge": "gitea"}});
    daybook.api.ok("workspaces:createOrTouch", git).await["id"].take()
}

impl Tour<'_> {
    pub async fn a_task(&mut self) {
        self.core("roles:put", json!({"name": "worker"})).await;
        self.core("roles:get", json!("worker")).await;
        let task = json!({"role": "worker", "text": "fail"});
        let id = self.core("tasks:submit", task).await["id"].take();
        self.core("tasks:wait", json!({"id": id, "waitMs": 30_000}))
            .await;
        for action in ["get", "retry", "cancel", "purge"] {
            self.core(&format!("tasks:{action}"), id.clone()).await;
        }
        let schedule =
            json!({"name": "leap", "cron": "0 0 29 2 *", "role": "worker", "text": "hi"});
        self.core("schedules:put", schedule).await;
        self.core("schedules:list", json!({})).await;
        self.core("schedules:delete", json!("leap")).await;
        self.core("roles:delete", json!("worker")).await;
    }

    pub async fn a_webhook(&mut self) {
        let url = "https://bot.invalid";
        let webhook = json!({"name": "bot", "url": url, "types": ["pane.removed"]});
        self.core("webhooks:put", webhook).await;
        self.core("webhooks:list", json!({})).await;
        self.core("webhooks:deliveries", json!({"name": "bot"}))
            .await;
        self.core("webhooks:delete", json!("bot")).await;
    }

    pub async fn a_pull_request(&mut self) {
        let new = json!({"workspaceId": self.forge_workspace});
        let session = self.daybook.api.create(new).await;
        session.run("sh echo more >> README.md").await;
        self.on(&session, "pullRequest:open", json!({})).await;
        session.just("session:purge").await;
    }
}
