//! Under `daybook dev`, a session works as the user's own shell would, and other tenants see no
//! more for that.

mod agent_setup;
mod checkouts;
mod git_settings;
mod toolchains;
mod uncommitted;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use daybook_tests::prelude::*;
use tempfile::TempDir;

const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];
/// With one commit, in the working directory.
const MONOREPO: &str = "git init -q -b main && mkdir -p apps/web libs && echo one > apps/web/page \
    && echo one > libs/shared && echo '*.log' > .gitignore && echo 'Be brief.' > CLAUDE.md \
    && git add -A && git -c user.name=Ada -c user.email=ada@home.test commit -qm first";

/// Their home has `files` and what `script` makes before the stack starts.
struct User {
    dev: Dev,
    api: Api,
}

#[derive(Default)]
struct Machine<'a> {
    files: &'a [(&'a str, &'a str)],
    script: &'a str,
    /// In these and in `files`, `{home}` is filled in.
    variables: &'a [(&'a str, &'a str)],
    config: &'a str,
}

impl Machine<'_> {
    async fn start(self) -> User {
        let home = TempDir::new().unwrap();
        let fill_in = |text: &str| text.replace("{home}", home.path().to_str().unwrap());
        for (name, content) in self.files {
            let file = home.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, fill_in(content)).unwrap();
        }
        sh(home.path(), self.script);
        let config = home.path().join("daybook.toml");
        let agent = binary("scripted-agent");
        let adapter = format!("[adapters.claude]\ncommand = [{agent:?}]");
        fs::write(&config, format!("{}\n{adapter}", fill_in(self.config))).unwrap();

        let mut command = Dev::command(&home, &["dev", "--listen", "127.0.0.1:0"]);
        command
            .env_clear()
            .env("HOME", home.path())
            .env("PATH", server_path());
        command.arg("--config").arg(config);
        command.arg("--data-dir").arg(home.path().join("daybook"));
        for (name, value) in self.variables {
            command.env(
                name,
                fill_in(value).replace("{path}", server_path().to_str().unwrap()),
            );
        }
        let dev = Dev {
            process: Process::start(command, home.path().join("dev.log")),
            home,
        };
        User {
            api: dev.api().await,
            dev,
        }
    }
}

impl User {
    fn path(&self, name: &str) -> PathBuf {
        self.dev.home.path().join(name)
    }

    /// In their home, outside any sandbox.
    fn sh(&self, script: &str) -> String {
        sh(self.dev.home.path(), script)
    }

    async fn session_in(&self, folder: &str, sandbox: &str) -> Session {
        let place = json!({"cwd": self.path(folder)});
        let new = json!({"adapter": "claude", "sandbox": sandbox, "metadata": place});
        self.api.create(new).await
    }

    async fn stranger(&self) -> Api {
        self.api
            .as_member("other", &["read", "write", "exec"])
            .await
    }

    /// Those of these files in their home of which the session can read anything.
    async fn readable(&self, session: &Session, files: &str) -> String {
        let home = self.dev.home.path().display();
        self.sh(&format!("ls {files}"));
        let script = format!("for f in {files}; do grep -qs . {home}/$f && echo $f; done; true");
        session.shell(&script).await
    }
}

fn sh(home: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(home).env_clear();
    let ended = command
        .env("HOME", home)
        .env("PATH", server_path())
        .output()
        .unwrap();
    assert!(ended.status.success(), "{script}: {ended:?}");
    String::from_utf8(ended.stdout).unwrap()
}

async fn changed(session: &Session) -> Value {
    session.just("workspace:diff").await["files"].take()
}
