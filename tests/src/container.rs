//! A server in a container, for a machine that has Docker and not the servers, or with
//! `DAYBOOK_TEST_CONTAINERS=1`. It shares the host's network, so it has the same loopback ports as
//! a local one.

use std::{path::Path, process::Command};

use testcontainers::{ContainerAsync, GenericImage, ImageExt, core::Mount, runners::AsyncRunner};

use crate::process::succeed;

pub struct Container(ContainerAsync<GenericImage>);

pub struct Image {
    /// The environment variable that can name another image.
    pub variable: &'static str,
    pub default: &'static str,
}

impl Container {
    /// `local` is the server's own program, if this machine has it.
    pub fn is_wanted(local: Option<&Path>) -> bool {
        let has_docker = || {
            Command::new("docker")
                .arg("info")
                .output()
                .is_ok_and(|ran| ran.status.success())
        };
        let is_forced = std::env::var("DAYBOOK_TEST_CONTAINERS").is_ok_and(|value| value == "1");
        is_forced || (local.is_none() && has_docker())
    }

    /// Runs `script` in the image, with the folder `shared` mounted at the same path.
    pub async fn start(image: &Image, user: &str, script: &str, shared: &Path) -> Self {
        let image = std::env::var(image.variable).unwrap_or(image.default.into());
        let (name, tag) = image.rsplit_once(':').expect("an image needs a tag");
        let shared = shared.to_str().unwrap();
        let request = GenericImage::new(name, tag)
            .with_entrypoint("sh")
            .with_cmd(["-c", script])
            .with_user(user)
            .with_network("host")
            .with_mount(Mount::bind_mount(shared, shared));
        Self(request.start().await.unwrap())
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
