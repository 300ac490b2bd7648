//! A real Gitea, with one user whose repositories are private.

use std::{fs, path::PathBuf, process::Command};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, free_port, process::succeed, until};

pub struct Gitea {
    pub url: String,
    pub process: Process,
    _dir: TempDir,
}

impl Gitea {
    pub const USER: &str = "ada";
    pub const PASSWORD: &str = "password-of-the-tests";

    pub async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let config = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\n\
             DISABLE_SSH = true\nLFS_START_SERVER = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\n\
             [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [cron]\nENABLED = false\n\
             [cron.update_checker]\nENABLED = false\n\
             [log]\nLEVEL = warn\n"
        );
        fs::write(dir.path().join("app.ini"), config).unwrap();
        let gitea = |args: &[&str]| {
            let mut command = Command::new(program());
            command.args(args).current_dir(&dir).env("HOME", dir.path());
            command.arg("--config").arg(dir.path().join("app.ini"));
            command.arg("--work-path").arg(dir.path());
            command
        };
        succeed(&mut gitea(&["migrate"]));
        let user = [
            "--username",
            Self::USER,
            "--password",
            Self::PASSWORD,
            "--email",
            "ada@example.com",
        ];
        let create = ["admin", "user", "create", "--must-change-password=false"];
        succeed(&mut gitea(&[&create[..], &user].concat()));
        let process = Process::start(gitea(&["web"]), dir.path().join("gitea.log"));
        let health = format!("{url}/api/healthz");
        until("Gitea", async || {
            let answer = crate::Api::new(&health, "")
                .request(Method::GET, "")
                .send()
                .await;
            answer.is_ok_and(|answer| answer.status() == 200)
        })
        .await;
        Self {
            url,
            process,
            _dir: dir,
        }
    }

    /// Calls its API as the user.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        self.call_as(Self::USER, method, path, body).await
    }

    pub async fn call_as(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        Self::succeed(self.request(user, method, path).json(&body)).await
    }

    pub fn request(&self, user: &str, method: Method, path: &str) -> RequestBuilder {
        let request = reqwest::Client::new().request(method, format!("{}/api/v1{path}", self.url));
        request.basic_auth(user, Some(Self::PASSWORD))
    }

    /// Sends a request that must succeed.
    pub async fn succeed(request: RequestBuilder) -> Value {
        let answer = request.send().await.unwrap();
        let (url, status) = (answer.url().clone(), answer.status());
        let text = answer.text().await.unwrap();
        assert!(status.is_success(), "{url}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Everyone has the same password.
    pub async fn sign_up(&self, user: &str) {
        let password = Self::PASSWORD;
        let form = format!(
            "user_name={user}&email={user}@example.com&password={password}&retype={password}"
        );
        let request = reqwest::Client::new().post(format!("{}/user/sign_up", self.url));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        Self::succeed(request.body(form)).await;
    }

    /// With the scopes that the manual asks for.
    pub async fn token_of(&self, user: &str) -> String {
        let scopes = [
            "write:repository",
            "write:issue",
            "read:organization",
            "read:user",
        ];
        let new = json!({"name": "daybook", "scopes": scopes});
        let path = format!("/users/{user}/tokens");
        let token = self.call_as(user, Method::POST, &path, new).await;
        token["sha1"].as_str().unwrap().into()
    }

    /// `repository` is `OWNER/NAME`.
    pub async fn add_collaborator(&self, repository: &str, user: &str, permission: &str) {
        let path = format!("/repos/{repository}/collaborators/{user}");
        let access = json!({"permission": permission});
        self.call(Method::PUT, &path, access).await;
    }

    /// Returns its URL.
    pub async fn create_repository(&self, name: &str) -> String {
        let new = json!({"name": name, "private": true, "default_branch": "main"});
        self.call(Method::POST, "/user/repos", new).await;
        format!("{}/{}/{name}.git", self.url, Self::USER)
    }

    /// A line for a shell, after which its git is the user's.
    pub fn log_in(&self) -> String {
        let helper = format!(
            "!f() {{ echo username={}; echo password={}; }}; f",
            Self::USER,
            Self::PASSWORD
        );
        format!(
            "git config --global credential.helper '{helper}'; \
             git lfs install --skip-repo >/dev/null"
        )
    }
}

/// Where `scripts/need` puts it, unless the machine has its own.
fn program() -> PathBuf {
    crate::programs::fetched("gitea", "gitea").expect("Gitea is missing: run `scripts/need gitea`")
}
