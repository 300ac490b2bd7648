//! The `daybook` command on a real terminal: a pane of a tmux server that is the test's own.

use std::{path::PathBuf, process::Command};

use crate::{Stack, process::succeed};

pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    /// When the command ends, the screen shows `exit STATUS`.
    pub fn of(stack: &Stack, command: tokio::process::Command) -> Self {
        let command = command.as_std();
        let terminal = Self {
            socket: stack.path(&format!("tmux-{}", rand::random::<u32>())),
        };
        let mut tmux = terminal.tmux();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => tmux.env(name, value),
                None => tmux.env_remove(name),
            };
        }
        let script = r#"trap : INT; unset TMUX; "$0" "$@"; echo exit $?; sleep 1000"#;
        tmux.current_dir(stack.path("code"))
            .args(["new-session", "-d", "-x", "200", "-y", "100"])
            .args(["sh", "-c", script])
            .arg(command.get_program())
            .args(command.get_args().map(for_tmux));
        succeed(&mut tmux);
        terminal
    }

    pub fn press(&self, keys: &[&str]) {
        succeed(self.tmux().arg("send-keys").args(keys));
    }

    pub async fn shows(&self, text: &str) {
        crate::until(text, async || self.screen().contains(text)).await;
    }

    fn screen(&self) -> String {
        succeed(self.tmux().args(["capture-pane", "-p"]))
    }

    fn tmux(&self) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-f", "/dev/null", "-S"]).arg(&self.socket);
        command
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", self.screen().trim());
        }
        self.tmux().arg("kill-server").output().ok();
    }
}

/// tmux takes a final `;` for the end of its own command.
fn for_tmux(arg: &std::ffi::OsStr) -> String {
    let arg = arg.to_str().unwrap();
    match arg.strip_suffix(';') {
        Some(start) => format!("{start}\\;"),
        None => arg.into(),
    }
}
