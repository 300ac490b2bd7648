//! Serves a run's connections: `CONNECT`, plain HTTP with whole URLs, and the proxy's own routes.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, OnceLock, PoisonError, RwLock},
    time::Duration,
};

use daybook_domain::{NetworkPolicy, Target};
use futures::{FutureExt, future::BoxFuture};
use hyper::{
    Method, Request, Response, StatusCode, Uri, body::Incoming, server::conn::http1,
    service::service_fn, upgrade::Upgraded,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Dialer, Gatekeeper, GitRoutes, Keyring,
    answer::{Body, Failure, full},
    dial::{DialError, Stream, check_addresses},
    forward::Forwarder,
    origin::Origin,
    tunnel,
};

/// Of one run. Each takes two of the runner's descriptors, and further ones wait.
const CONNECTIONS: usize = 512;
/// Of one run. A call's request is held whole while it is read.
const BUFFERED_BYTES: usize = 128 * 1024 * 1024;
/// How often an open tunnel is held to the policy.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE: u8 = 0x16;

/// Clones are the same proxy.
#[derive(Clone)]
pub struct Proxy {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub dialer: Arc<Dialer>,
    pub gatekeeper: Arc<dyn Gatekeeper>,
    /// In bytes.
    pub buffers: Arc<Semaphore>,
    port: u16,
    keyring: RwLock<Arc<Keyring>>,
    git_routes: OnceLock<GitRoutes>,
    slots: Arc<Semaphore>,
    tasks: TaskTracker,
    stopped: CancellationToken,
}

/// One connection from a program.
struct Connection {
    proxy: Proxy,
    forwarder: Forwarder,
    _slot: OwnedSemaphorePermit,
}

impl Proxy {
    /// `port` is where its programs find it, on their loopback.
    pub fn new(dialer: Arc<Dialer>, gatekeeper: Arc<dyn Gatekeeper>, port: u16) -> Self {
        let shared = Shared {
            dialer,
            gatekeeper,
            buffers: Arc::new(Semaphore::new(BUFFERED_BYTES)),
            port,
            keyring: RwLock::default(),
            git_routes: OnceLock::new(),
            slots: Arc::new(Semaphore::new(CONNECTIONS)),
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
        };
        Self {
            shared: Arc::new(shared),
        }
    }

    pub fn port(&self) -> u16 {
        self.shared.port
    }

    pub fn set_keyring(&self, keyring: Keyring) {
        let keyring_lock = self.shared.keyring.write();
        *keyring_lock.unwrap_or_else(PoisonError::into_inner) = Arc::new(keyring);
    }

    /// Only the first call counts.
    pub fn set_git_routes(&self, routes: GitRoutes) {
        self.shared.git_routes.set(routes).ok();
    }

    /// Returns once the connection is being served, which waits while there are too many.
    pub async fn serve(&self, stream: TcpStream) {
        let Ok(slot) = self.shared.slots.clone().acquire_owned().await else {
            return;
        };
        stream.set_nodelay(true).ok();
        let connection = Arc::new(Connection {
            proxy: self.clone(),
            forwarder: Forwarder::new(self.clone()),
            _slot: slot,
        });
        self.spawn(serve_http(stream, move |request| {
            connection.clone().answer(request).boxed()
        }));
    }

    /// Cuts every connection. The future is ready once each call has been counted.
    pub fn stop(&self) -> impl Future<Output = ()> {
        self.shared.stopped.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait()
    }

    pub(crate) fn keyring(&self) -> Arc<Keyring> {
        let keyring = self.shared.keyring.read();
        keyring.unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        let stopped = self.shared.stopped.clone();
        let work = stopped.run_until_cancelled_owned(Box::pin(work));
        self.shared.tasks.spawn(work)
    }

    /// Returns the policy for its addresses, or `None` if any will do.
    pub(crate) async fn admit(
        &self,
        target: &Target,
    ) -> Result<Option<Arc<NetworkPolicy>>, Failure> {
        if self.keyring().vouches_for(target) {
            return Ok(None);
        }
        match self.shared.gatekeeper.admit(target).await {
            Ok(policy) => Ok(Some(policy)),
            Err(reason) => Err(self.explain(target, DialError::Refused(reason))),
        }
    }

    /// Ready once the policy has changed, and no longer allows a connection that is open.
    async fn until_refused(&self, target: &Target, addresses: &[SocketAddr]) {
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            let Ok(policy) = self.admit(target).await else {
                return;
            };
            if let Err(reason) = check_addresses(target, addresses, policy.as_deref()) {
                self.shared.gatekeeper.note_refused(target, &reason);
                return;
            }
        }
    }

    pub(crate) fn explain(&self, target: &Target, error: DialError) -> Failure {
        match error {
            DialError::Refused(reason) => {
                self.shared.gatekeeper.note_refused(target, &reason);
                Failure::refused(reason)
            }
            DialError::Failed(error) => Failure::unreachable(target, error),
        }
    }
}

impl Connection {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        if request.method() == Method::CONNECT {
            return self.connect(request).await;
        }
        let path = path_of(request.uri());
        if let Some(routes) = self.proxy.shared.git_routes.get()
            && routes.owns(&path)
        {
            return routes.serve(&self.forwarder, &path, request).await;
        }
        let (origin, path) = self.destination(request.uri()).ok_or_else(|| {
            let why = "this is a proxy; ask it for a whole http:// or https:// URL";
            Failure::new(StatusCode::BAD_REQUEST, why)
        })?;
        self.forwarder.forward(origin, path, request).await
    }

    fn destination(&self, uri: &Uri) -> Option<(Origin, String)> {
        let path = path_of(uri);
        let is_elsewhere = |origin: &Origin| {
            !origin.target.is_loopback() || origin.target.port != self.proxy.port()
        };
        if let Some(origin) = Origin::of(uri).filter(is_elsewhere) {
            return Some((origin, path));
        }
        let (origin, rest) = self.proxy.keyring().follow_route(&path)?;
        Some((
            origin,
            format!("/{}", rest.strip_prefix('/').unwrap_or(rest)),
        ))
    }

    async fn connect(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        let uri = request.uri();
        let target = uri.host().zip(uri.port_u16());
        let target = target.and_then(|(host, port)| Target::new(host, port));
        let target = target
            .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "CONNECT takes HOST:PORT"))?;
        let proxy = self.proxy.clone();
        let policy = proxy.admit(&target).await?;
        let upgrade = hyper::upgrade::on(request);
        if proxy.keyring().intercepts(&target) {
            proxy.spawn(async move { self.intercept(target, upgrade.await?).await });
        } else {
            let dialled = proxy.shared.dialer.tunnel(&target, policy.as_deref()).await;
            let server = dialled.map_err(|error| proxy.explain(&target, error))?;
            proxy.spawn(async move {
                let connection = self;
                let parts = upgrade.await.ok()?.downcast::<TokioIo<TcpStream>>().ok()?;
                let carried = tunnel::carry(parts.io.into_inner(), parts.read_buf, server.stream);
                tokio::select! {
                    result = carried => result.ok(),
                    () = connection.proxy.until_refused(&target, &server.addresses) => None,
                }
            });
        }
        Ok(Response::new(full("")))
    }

    /// Answers in the server's place. Node opens a tunnel for plain HTTP too.
    async fn intercept(self: Arc<Self>, target: Target, tunnel: Upgraded) -> anyhow::Result<()> {
        let mut tunnel = BufReader::new(TokioIo::new(tunnel));
        let is_tls = tunnel.fill_buf().await?.first() == Some(&TLS_HANDSHAKE);
        let stream: Box<dyn Stream> = if is_tls {
            let acceptor = self.proxy.shared.dialer.trust.acceptor_for(&target)?;
            Box::new(acceptor.accept(tunnel).await?)
        } else {
            Box::new(tunnel)
        };
        // Whatever host a request names, it goes to the one that was admitted.
        let origin = Origin { target, is_tls };
        let forward = move |request: Request<Incoming>| {
            let (connection, origin) = (self.clone(), origin.clone());
            let path = path_of(request.uri());
            async move { connection.forwarder.forward(origin, path, request).await }.boxed()
        };
        serve_http(stream, forward).await;
        Ok(())
    }
}

type Answer = BoxFuture<'static, Result<Response<Body>, Failure>>;

async fn serve_http(stream: impl Stream + 'static, answer: impl Fn(Request<Incoming>) -> Answer) {
    let service = service_fn(move |request| {
        answer(request)
            .map(|result| Ok::<_, Infallible>(result.unwrap_or_else(Failure::into_response)))
    });
    let connection = http1::Builder::new()
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(stream), service);
    // An error is the program's own, such as hanging up.
    connection.with_upgrades().await.ok();
}

/// With its query.
fn path_of(uri: &Uri) -> String {
    match uri.query() {
        Some(query) => format!("{}?{query}", uri.path()),
        None => uri.path().into(),
    }
}
