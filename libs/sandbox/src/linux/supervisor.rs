//! Makes the connections of a Landlock jail's programs: to the exit, to their own servers, and to
//! nothing else.
//!
//! No `connect` is ever let through. Its address is in the program's memory, where it could change
//! after the check, so the supervisor dials its own copy and hands over the socket.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt, net::UnixStream},
    },
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
use socket2::{Domain, SockAddr, Socket, Type};

use super::{descriptors, listeners, notification::Notification};
use crate::{Exit, OnRefused, exit::ExpectedPeers, landlock::Rules};

/// For a server whose backlog is full.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REMEMBERED_LISTENERS: usize = 16_384;

pub struct Supervisor {
    exit: SocketAddr,
    exit_peers: Arc<ExpectedPeers>,
    /// The inodes of the sockets on which the jail's programs have called `listen`.
    own_listeners: Mutex<VecDeque<u64>>,
    on_refused: OnRefused,
}

enum Address<'a> {
    Internet(SocketAddr),
    Path(&'a Path),
    /// With its leading zero.
    Abstract(&'a [u8]),
}

impl Supervisor {
    pub fn new(on_refused: OnRefused) -> io::Result<(Self, Exit)> {
        let exit_peers = Arc::new(ExpectedPeers::default());
        let mut exit = Exit::unguarded()?;
        exit.expected = Some(exit_peers.clone());
        let supervisor = Self {
            exit: (Ipv4Addr::LOCALHOST, exit.port()).into(),
            exit_peers,
            own_listeners: Mutex::default(),
            on_refused,
        };
        Ok((supervisor, exit))
    }

    /// Serves one program and its descendants, on a thread that ends when they have. Returns the
    /// socket on which its shim is to send the seccomp listener.
    pub fn watch(self: Arc<Self>, rules: Rules) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        thread::Builder::new().name("guard".into()).spawn(move || {
            let Ok(listener) = descriptors::receive(ours) else {
                return;
            };
            while let Some(call) = Notification::next(&listener) {
                if call.call() == libc::SYS_listen {
                    self.note_listener(&call);
                    call.pass();
                } else {
                    let connected = self.connect(&call, &rules);
                    call.answer(connected);
                }
            }
        })?;
        Ok(theirs.into())
    }

    fn note_listener(&self, call: &Notification) {
        let mut own = self
            .own_listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // A file of another kind could have the inode of a neighbour's socket.
        if let Ok(link) = fs::read_link(call.socket_path())
            && let Some(inode) = link.to_string_lossy().strip_prefix("socket:[")
            && let Ok(inode) = inode.trim_end_matches(']').parse()
        {
            own.push_front(inode);
            own.truncate(REMEMBERED_LISTENERS);
        }
    }

    fn is_own(&self, inode: u64) -> bool {
        let own = self
            .own_listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        own.contains(&inode)
    }

    fn connect(&self, call: &Notification, rules: &Rules) -> io::Result<()> {
        let address = call.address()?;
        let connected = match Address::read(&address).ok_or(Errno::AFNOSUPPORT)? {
            Address::Internet(address) => self.connect_tcp(address)?,
            Address::Path(path) => connect_to_file(&call.caller(), path, rules)?,
            Address::Abstract(name) => {
                let inodes = listeners::abstract_unix(&name[1..]);
                if !inodes.into_iter().any(|inode| self.is_own(inode)) {
                    return Err(Errno::CONNREFUSED.into());
                }
                connect_unix(&SockAddr::unix(OsStr::from_bytes(name))?, &[Type::STREAM])?
            }
        };
        call.replace_socket(&connected)
    }

    fn connect_tcp(&self, address: SocketAddr) -> io::Result<Socket> {
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            (self.on_refused)(SocketAddr::new(ip, address.port()));
            return Err(Errno::NETUNREACH.into());
        }
        let is_exit = SocketAddr::new(ip, address.port()) == self.exit;
        if !is_exit && !self.owns_port(ip, address.port()) {
            return Err(Errno::CONNREFUSED.into());
        }
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        // The program may have asked for this on the socket that is replaced.
        socket.set_tcp_nodelay(true)?;
        if !is_exit {
            socket.connect_timeout(&address.into(), CONNECT_TIMEOUT)?;
            return Ok(socket);
        }
        socket.bind(&SocketAddr::new(address.ip(), 0).into())?;
        let own_port = socket.local_addr()?.as_socket().map_or(0, |own| own.port());
        let peer = SocketAddr::new(ip, own_port);
        self.exit_peers.add(peer);
        if let Err(error) = socket.connect_timeout(&address.into(), CONNECT_TIMEOUT) {
            self.exit_peers.take(peer);
            return Err(error);
        }
        Ok(socket)
    }

    /// Whether some socket could take this connection, and every one that could is the jail's own.
    fn owns_port(&self, ip: IpAddr, port: u16) -> bool {
        let mut is_served = false;
        for listener in listeners::tcp() {
            let may_take_it = listener.port == port
                && (listener.address == ip
                    || listener.address.is_unspecified()
                    || ip.is_unspecified());
            if may_take_it && !self.is_own(listener.inode) {
                return false;
            }
            is_served |= may_take_it;
        }
        is_served
    }
}

impl<'a> Address<'a> {
    /// From a `sockaddr`.
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let internet = |ip: IpAddr| {
            let port = u16::from_be_bytes(*rest.first_chunk()?);
            Some(Self::Internet(SocketAddr::new(ip, port)))
        };
        match u16::from_ne_bytes(*family).into() {
            libc::AF_INET => internet(IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?)),
            libc::AF_INET6 => internet(IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?)),
            libc::AF_UNIX if *rest.first()? == 0 => Some(Self::Abstract(rest)),
            libc::AF_UNIX => {
                let path = rest.split(|byte| *byte == 0).next()?;
                Some(Self::Path(Path::new(OsStr::from_bytes(path))))
            }
            _ => None,
        }
    }
}

/// The file is opened first, so that no link can be swapped in after the check.
fn connect_to_file(caller: &Path, path: &Path, rules: &Rules) -> io::Result<Socket> {
    let path = match path.strip_prefix("/proc/self") {
        Ok(own) => caller.join(own),
        Err(_) => caller.join("cwd").join(path),
    };
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
    let real = fs::read_link(&opened)?;
    // Through /proc, a path can lead into another mount namespace, where the same name is another
    // file.
    let (by_name, by_descriptor) = (fs::metadata(&real)?, fs::metadata(&opened)?);
    let is_same = by_name.dev() == by_descriptor.dev() && by_name.ino() == by_descriptor.ino();
    if !is_same || !rules.shows(&real) {
        return Err(Errno::ACCESS.into());
    }
    let types = [Type::STREAM, Type::SEQPACKET, Type::DGRAM];
    connect_unix(&SockAddr::unix(opened)?, &types)
}

/// With the first of `types` that the server has.
fn connect_unix(address: &SockAddr, types: &[Type]) -> io::Result<Socket> {
    for kind in types {
        let socket = Socket::new(Domain::UNIX, *kind, None)?;
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        match socket.connect(address) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::PROTOTYPE) => {}
            Err(error) => return Err(error),
            Ok(()) => {
                socket.set_write_timeout(None)?;
                return Ok(socket);
            }
        }
    }
    Err(Errno::PROTOTYPE.into())
}
