//! The port on a jail's loopback at which its programs find their proxy.

use std::{
    collections::HashSet,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
};

use tokio::net::{TcpListener, TcpStream};

/// Told of an address that a program tried to reach without the proxy.
pub type OnRefused = Arc<dyn Fn(SocketAddr) + Send + Sync>;

pub struct Exit {
    listener: TcpListener,
    port: u16,
    /// Set if others share its loopback, and must be turned away.
    pub(crate) expected: Option<Arc<ExpectedPeers>>,
}

/// The connections that a guard is making on its jail's behalf.
#[derive(Default)]
pub(crate) struct ExpectedPeers {
    addresses: Mutex<HashSet<SocketAddr>>,
}

impl Exit {
    /// On this machine's own loopback, for a jail with no guard.
    pub fn unguarded() -> io::Result<Self> {
        Self::from_listener(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
    }

    pub(crate) fn from_listener(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener: TcpListener::from_std(listener)?,
            expected: None,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        loop {
            let (stream, peer) = self.listener.accept().await?;
            if self.expected.as_ref().is_none_or(|peers| peers.take(peer)) {
                return Ok(stream);
            }
        }
    }
}

impl ExpectedPeers {
    #[cfg(target_os = "linux")]
    pub fn add(&self, peer: SocketAddr) {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        addresses.insert(peer);
    }

    /// Returns whether it was expected.
    pub fn take(&self, peer: SocketAddr) -> bool {
        let mut addresses = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        addresses.remove(&peer)
    }
}
