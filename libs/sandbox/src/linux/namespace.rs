//! A network namespace for a jail's programs to share. Its one listening socket is handed out to
//! the proxy, so no process has to stay and relay.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixStream},
    },
};

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::process::Command;

use super::descriptors;
use crate::{Exit, helper_command};

/// bubblewrap makes it, since some systems let no other program make a user namespace.
pub async fn create() -> Result<(OwnedFd, Exit)> {
    let (ours, theirs) = UnixStream::pair()?;
    let ended = Command::new("bwrap")
        .args(["--unshare-net", "--ro-bind", "/", "/", "--"])
        .args(helper_command("network"))
        .stdin(OwnedFd::from(theirs))
        .output()
        .await
        .context("cannot start `bwrap`")?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "{}", complaint.trim());
    let namespace = descriptors::receive(&ours)?;
    let listener = descriptors::receive(&ours)?;
    Ok((namespace, Exit::from_listener(listener.into())?))
}

/// The `main` of `daybook internal network`, which runs in the new namespace.
pub fn serve_network_helper() -> Result<()> {
    descriptors::send(io::stdin(), File::open("/proc/self/ns/net")?)?;
    descriptors::send(io::stdin(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
    Ok(())
}

/// Moves this process, which must have one thread, into the namespace.
pub fn join_network(namespace: OwnedFd) -> Result<()> {
    // Without privilege, the way in is through the user namespace that was made along with it.
    let owner = owner_of(&namespace)?;
    if owner.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
        move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User))?;
    }
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
        .context("cannot join the run's network")
}

#[expect(unsafe_code, reason = "no library wraps this ioctl")]
fn owner_of(namespace: &OwnedFd) -> io::Result<File> {
    // SAFETY: The request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        match libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) {
            -1 => Err(io::Error::last_os_error()),
            owner => Ok(File::from_raw_fd(owner)),
        }
    }
}
