//! A server in a container, for a machine that has Docker and not the servers, or with `DAYBOOK_TEST_CONTAINERS=1`.
//! It shares the host's network, so it has the same loopback ports as a local one.

use std::{path::Path, process::Command};

use testcontainers::{ContainerAsync, GenericImage, ImageExt, core::Mount, runners::AsyncRunner};

use crate::servers::succeed;

pub struct Container(ContainerAsync<GenericImage>);

impl Container {
    /// `local` is the server's own program, if this machine has it.
    pub fn is_wanted(local: Option<&Path>) -> bool {
        let has_docker = || {
            Command::new("docker")
                .arg("info")
                .output()
                .is_ok_and(|ran| ran.status.success())
        };
        std::env::var("DAYBOOK_TEST_CONTAINERS").is_ok_and(|value| value == "1")
            || local.is_none() && has_docker()
    }

    /// Runs `script` in the image that the variable names, or else the default one.
    pub async fn start(
        (variable, default): (&str, &str),
        user: &str,
        script: &str,
        shared: &Path,
    ) -> Self {
        let image = std::env::var(variable).unwrap_or(default.into());
        let (name, tag) = image.rsplit_once(':').expect("an image needs a tag");
        let shared = shared.to_str().unwrap();
        let request = GenericImage::new(name, tag)
            .with_entrypoint("sh")
            .with_cmd(["-c", script])
            .with_user(user);
        Self(
            request
                .with_network("host")
                .with_mount(Mount::bind_mount(shared, shared))
                .start()
                .await
                .unwrap(),
        )
    }

    pub fn docker(&self, verb: &str) -> Command {
        let mut command = Command::new("docker");
        command.args([verb, self.0.id()]);
        command
    }

    pub fn is_running(&self) -> bool {
        succeed(self.docker("inspect").arg("--format={{.State.Running}}")).trim() == "true"
    }
}
