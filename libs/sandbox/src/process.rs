//! Starts a program under a [shim](crate::run_shim), so that nothing it starts outlives it or us.

use std::{
    collections::BTreeMap,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use command_fds::{CommandFdExt, FdMapping};
use daybook_domain::to_json;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::unix::{OwnedReadHalf, OwnedWriteHalf},
    process::{Child, Command},
    sync::{mpsc, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{helper::own_program, landlock::Rules};

/// The shim's end of the control socket, whose other end is ours.
pub(crate) const CONTROL_FD: i32 = 3;
/// Where the program finds the file that [`Process::spawn`] was given for it.
pub const PASSED_FD: i32 = 4;
/// What puts the program under its jail's guard.
pub(crate) const GUARD_FD: i32 = 5;
/// On the control socket. Any other number is how many milliseconds the program may run for.
pub(crate) const TERMINATE: u64 = u64::MAX;

pub type Env = BTreeMap<String, String>;
/// Until when a program may run. Past that it is suspended, until a later time comes.
pub type Lease = watch::Receiver<Option<Instant>>;

/// What the shim is to run. It travels as an argument, which others can see, so it holds no secret.
#[derive(Default, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// The user and group to run as.
    pub user: Option<(u32, u32)>,
    pub landlock: Option<Rules>,
    /// Whether the shim is given a descriptor for its jail's guard.
    pub is_guarded: bool,
}

/// Dropping it kills the program and all its descendants.
pub struct Process {
    /// The shim, whose standard streams and exit status are the program's.
    pub child: Child,
    /// Dropping it closes the socket, and the shim then kills them all.
    control: Option<Control>,
}

/// Our end of the control socket.
struct Control {
    replies: OwnedReadHalf,
    terminate: mpsc::Sender<()>,
    _writer: AbortOnDropHandle<()>,
}

/// What a program left behind.
pub struct Captured {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// `None` if its time ran out.
    pub code: Option<i32>,
}

impl Launch {
    /// The shim's command, with piped streams. The program inherits its environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(own_program());
        command.args(["internal", "shim", &to_json(self)]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

impl Process {
    /// `command` comes from [`Launch::command`].
    pub fn spawn(command: Command, passed: Option<OwnedFd>) -> io::Result<Self> {
        Self::spawn_with(command, None, passed, PASSED_FD)
    }

    pub(crate) fn spawn_with(
        mut command: Command,
        lease: Option<Lease>,
        passed: Option<OwnedFd>,
        passed_as: i32,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut mappings = vec![FdMapping {
            parent_fd: theirs.into(),
            child_fd: CONTROL_FD,
        }];
        mappings.extend(passed.map(|parent_fd| FdMapping {
            parent_fd,
            child_fd: passed_as,
        }));
        let child = command
            .fd_mappings(mappings)
            .map_err(io::Error::other)?
            .spawn()?;
        ours.set_nonblocking(true)?;
        let (replies, requests) = tokio::net::UnixStream::from_std(ours)?.into_split();
        let (terminate, terminated) = mpsc::channel(1);
        let writer =
            AbortOnDropHandle::new(tokio::spawn(write_requests(requests, lease, terminated)));
        Ok(Self {
            child,
            control: Some(Control {
                replies,
                terminate,
                _writer: writer,
            }),
        })
    }

    /// The program's own process id. It can be asked once, and fails if the program could not be
    /// started.
    pub async fn pid(&mut self) -> io::Result<u32> {
        let control = self.control.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        control.replies.read_u32().await
    }

    /// SIGTERM, to the program and its descendants.
    pub fn terminate(&self) {
        if let Some(control) = &self.control {
            control.terminate.try_send(()).ok();
        }
    }

    /// Returns once they are all gone.
    pub async fn kill(&mut self) -> i32 {
        self.control = None;
        self.wait().await
    }

    /// Its exit code, or as in a shell 128 plus the signal that ended it.
    pub async fn wait(&mut self) -> i32 {
        self.child
            .wait()
            .await
            .ok()
            .and_then(|status| status.code())
            .unwrap_or(-1)
    }

    /// Runs it to its end with no input, keeping the first `limit` bytes of each stream.
    pub async fn capture(mut self, limit: usize, timeout: Duration) -> Captured {
        drop(self.child.stdin.take());
        let stdout = self.child.stdout.take();
        let stderr = self.child.stderr.take();
        let end = async {
            let code = tokio::time::timeout(timeout, self.wait()).await.ok();
            self.kill().await;
            code
        };
        let (stdout, stderr, code) =
            tokio::join!(read_start(stdout, limit), read_start(stderr, limit), end);
        Captured {
            stdout,
            stderr,
            code,
        }
    }
}

/// Reads to the end, and keeps the start.
pub async fn read_start(stream: Option<impl AsyncRead + Unpin>, limit: usize) -> Vec<u8> {
    let mut start = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream)
            .take(limit as u64)
            .read_to_end(&mut start)
            .await
            .ok();
        tokio::io::copy(&mut stream, &mut tokio::io::sink())
            .await
            .ok();
    }
    start
}

/// Passes the lease on to the shim, which suspends the program by itself: this process may be the
/// one that froze.
async fn write_requests(
    mut requests: OwnedWriteHalf,
    mut lease: Option<Lease>,
    mut terminate: mpsc::Receiver<()>,
) {
    if let Some(lease) = &mut lease {
        lease.mark_changed();
    }
    loop {
        let renewed = async {
            let lease = lease.as_mut()?;
            lease.changed().await.ok()?;
            let until = (*lease.borrow_and_update())?;
            Some(until.saturating_duration_since(Instant::now()).as_millis() as u64)
        };
        let request = tokio::select! {
            Some(millis) = renewed => millis,
            Some(()) = terminate.recv() => TERMINATE,
            else => return,
        };
        requests.write_u64(request).await.ok();
    }
}
