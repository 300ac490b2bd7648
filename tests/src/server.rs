//! What a test can do to Postgres or NATS, wherever it runs.

use crate::{Process, Signal, container::Container, process::succeed};

pub enum Server {
    Local(Box<Process>),
    Container(Box<Container>),
}

impl Server {
    pub fn set_frozen(&mut self, frozen: bool) {
        match self {
            Self::Local(process) => {
                process.signal(if frozen { Signal::STOP } else { Signal::CONT });
            }
            Self::Container(container) => {
                succeed(&mut container.docker(if frozen { "pause" } else { "unpause" }));
            }
        }
    }

    pub fn kill(&mut self) {
        match self {
            Self::Local(process) => process.kill(),
            Self::Container(container) => {
                // It fails for one that is down already.
                container.docker("kill").output().unwrap();
                succeed(&mut container.docker("wait"));
            }
        }
    }

    /// Kills it first, if it still runs.
    pub fn restart(&mut self) {
        self.kill();
        match self {
            Self::Local(process) => process.restart(),
            Self::Container(container) => {
                succeed(&mut container.docker("start"));
            }
        }
    }

    pub fn has_exited(&mut self) -> bool {
        match self {
            Self::Local(process) => process.has_exited(),
            Self::Container(container) => !container.is_running(),
        }
    }
}
