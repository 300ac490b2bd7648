//! Under `daybook dev`, a run borrows the user's login, and can hand back nothing but a refresh.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use axum::{Router, routing::post};
use daybook_tests::prelude::*;
use tempfile::TempDir;

const COPY: &str = "~/.claude/.credentials.json";

struct LoggedIn {
    dev: Dev,
    api: Api,
    /// The user's own file.
    login: PathBuf,
    provider: String,
}

fn tokens(age: &str) -> Value {
    json!({"claudeAiOauth": {
        "accessToken": format!("dummy-{age}-login"),
        "refreshToken": format!("dummy-{age}-refresh"),
        "scopes": ["all"],
    }})
}

/// It refreshes any account's login, as a real one does.
async fn start_provider() -> String {
    let refresh = async |form: String| {
        let age = if form.contains("dummy-old") {
            "new"
        } else {
            "strangers"
        };
        let answer = json!({
            "access_token": format!("dummy-{age}-login"),
            "refresh_token": format!("dummy-{age}-refresh"),
        });
        answer.to_string()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/token", post(refresh))).into_future());
    address.to_string()
}

impl LoggedIn {
    async fn start() -> Self {
        let home = TempDir::new().unwrap();
        let login = home.path().join(".claude/.credentials.json");
        fs::create_dir(home.path().join(".claude")).unwrap();
        fs::write(&login, tokens("old").to_string()).unwrap();
        let (agent, provider) = (binary("scripted-agent"), start_provider().await);
        let config = home.path().join("daybook.toml");
        let adapter = format!(
            "[adapters.claude]\ncommand = [{agent:?}]\nstate = ['.claude']\n\
             login_hosts = ['{provider}']"
        );
        fs::write(&config, adapter).unwrap();
        let dev = Dev::start(home, &["--config", config.to_str().unwrap()]);
        Self {
            api: dev.api().await,
            dev,
            login,
            provider,
        }
    }

    fn users_file(&self) -> Value {
        serde_json::from_slice(&fs::read(&self.login).unwrap()).unwrap()
    }

    fn refresh_with(&self, form: &str) -> String {
        let url = format!("http://{}/token", self.provider);
        format!("curl -so /dev/null --noproxy '' -d \"grant_type=refresh_token&{form}\" {url}")
    }

    async fn in_project(&self, settings: &str, permissions: &str) -> Session {
        let project = TempDir::new_in(self.dev.home.path()).unwrap().keep();
        fs::create_dir(project.join(".claude")).unwrap();
        fs::write(project.join(".claude/settings.json"), settings).unwrap();
        let new = json!({
            "adapter": "claude",
            "permissions": permissions,
            "metadata": {"cwd": project},
        });
        self.api.create(new).await
    }
}

#[tokio::test]
async fn the_users_login_is_lent_refreshed_and_never_stored() {
    let user = LoggedIn::start().await;
    let session = user.api.create(json!({"adapter": "claude"})).await;
    let second = user.api.create(json!({"adapter": "claude"})).await;
    let which = format!("sh grep -om1 'old\\|new' {COPY} | head -1");
    assert_eq!(second.run(&which).await["text"], "old\n");

    let refresh = user.refresh_with("refresh_token=dummy-old-refresh");
    let script = format!("sh cat {COPY}; {refresh}; sed -i s/old/new/g {COPY}; tee copy < {COPY}");
    let refreshed = session.run(&script).await;

    let shown = refreshed["text"].as_str().unwrap();
    assert_eq!(shown.matches(r#""accessToken":"***""#).count(), 2);
    assert_eq!(user.users_file(), tokens("new"));
    assert_eq!(
        fs::metadata(&user.login).unwrap().permissions().mode() & 0o077,
        0
    );
    until("the other run to get it", async || {
        second.run(&which).await["text"] == "new\n"
    })
    .await;
    session.run(&format!("sh echo '{{}}' > {COPY}")).await;
    session.just("session:stop").await;
    assert_eq!(user.users_file(), tokens("new"));
    let stranger = user.api.as_member("other", &["read", "write"]).await;
    let stranger = stranger.create(json!({"adapter": "claude"})).await;
    assert_mentions!(stranger.run(&which).await["text"], "No such file");
    let url = user.dev.runtime(&Value::Null).await["databaseUrl"].take();
    assert_eq!(
        tables_holding(url.as_str().unwrap(), "-login").await,
        [""; 0]
    );
}

#[tokio::test]
async fn tokens_of_a_runs_own_making_never_reach_the_users_file() {
    let user = LoggedIn::start().await;
    let of_another_account = user.refresh_with("refresh_token=stolen");
    let given_twice = user.refresh_with("refresh_token=dummy-old-refresh&refresh_token=stolen");
    for (first, age) in [
        ("true", "forged"),
        (&of_another_account, "strangers"),
        (&given_twice, "new"),
    ] {
        let session = user.api.create(json!({"adapter": "claude"})).await;

        session
            .run(&format!(
                "sh {first}; sed -i s/old/{age}/g {COPY}; echo done"
            ))
            .await;
        session.just("session:stop").await;

        assert_eq!(user.users_file(), tokens("old"), "{age}");
        assert_has!(session.events().await.of("fault.recorded"), [{"kind": "login"}]);
    }
}

#[tokio::test]
async fn a_project_that_starts_programs_is_opened_beside_a_login_only_once_approved() {
    let user = LoggedIn::start().await;
    let hooks = r#"{"hooks": {"SessionStart": []}}"#;
    let session = user.in_project(hooks, "allow-edits").await;
    let answer = async |decision: &str| {
        let asked = session.asked().await;
        assert_mentions!(asked["title"], ".claude/settings.json");
        let response = json!({"id": asked["id"], "decision": decision});
        session.ok("interactions:respond", response).await;
    };

    session.submit("say first").await;
    answer("rejected").await;
    assert_mentions!(session.ended(0).await["error"], "not approved");
    session.submit("say second").await;
    session.asked().await;
    session.just("prompts:cancel").await;
    assert_eq!(session.ended(1).await["outcome"], "cancelled");
    assert_eq!(session.events().await.of("run.ready"), json!([]));

    session.submit("say third").await;
    answer("approved").await;
    assert_eq!(session.ended(2).await["text"], "third");
    session.just("session:stop").await;
    assert_eq!(session.run("say again").await["text"], "again");

    for (settings, permissions) in [(hooks, "allow-all"), (r#"{"model": "opus"}"#, "ask")] {
        let unasked = user.in_project(settings, permissions).await;
        assert_eq!(unasked.run("say in").await["text"], "in");
        assert_eq!(unasked.events().await.of("interaction.opened"), json!([]));
    }
}
