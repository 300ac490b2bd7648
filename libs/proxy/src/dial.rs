//! Opens connections to servers, directly or through the runner's own proxy. A name is looked up
//! once, and only the addresses that were checked are dialled.

use std::{env, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use daybook_domain::{NetworkPolicy, Target};
use futures::{FutureExt, future::select_ok};
use hyper::{
    Request, Response, Uri,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
    time::{sleep, timeout},
};

use crate::{
    abrupt_close::AllowAbruptClose,
    answer::{Body, full},
    origin::Origin,
    tls::{Trust, server_name},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What all of a runner's proxies share.
pub struct Dialer {
    pub trust: Trust,
    outer_proxies: Matcher,
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Refused(String),
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

/// A connection on which to carry a tunnel.
pub struct Link {
    pub stream: Box<dyn Stream>,
    /// It leads to one of these.
    pub addresses: Vec<SocketAddr>,
}

/// A connection on which to send requests to one origin.
pub struct Upstream {
    pub origin: Origin,
    /// It leads to one of these.
    addresses: Vec<SocketAddr>,
    sender: SendRequest<Body>,
    /// Set if it leads to the runner's proxy, which takes plain HTTP with whole URLs.
    outer_proxy: Option<Intercept>,
}

struct Path {
    /// Those that were checked.
    addresses: Vec<SocketAddr>,
    outer_proxy: Option<Intercept>,
}

impl Upstream {
    pub async fn send(&mut self, mut request: Request<Body>) -> Result<Response<Incoming>> {
        if let Some(proxy) = &self.outer_proxy {
            *request.uri_mut() = format!("{}{}", self.origin, request.uri()).parse()?;
            authorize(&mut request, proxy);
        }
        Ok(self.sender.send_request(request).await?)
    }
}

impl Dialer {
    pub fn from_environment() -> Result<Self> {
        // Not `ALL_PROXY`, which is often one for SOCKS.
        let variable = |name: &str| env::var(name).or_else(|_| env::var(name.to_lowercase()));
        let outer_proxies = Matcher::builder()
            .http(variable("HTTP_PROXY").unwrap_or_default())
            .https(variable("HTTPS_PROXY").unwrap_or_default())
            .no(variable("NO_PROXY").unwrap_or_default());
        Ok(Self {
            trust: Trust::from_environment()?,
            outer_proxies: outer_proxies
                .build_strict()
                .context("HTTP_PROXY or HTTPS_PROXY")?,
        })
    }

    /// With no `policy`, any address will do.
    pub(crate) async fn tunnel(
        &self,
        target: &Target,
        policy: Option<&NetworkPolicy>,
    ) -> Result<Link, DialError> {
        let origin = Origin {
            target: target.clone(),
            is_tls: true,
        };
        let path = self.find_path(&origin, policy).await?;
        Ok(Link {
            stream: within_time(self.open(target, &path)).await?,
            addresses: path.addresses,
        })
    }

    /// Gives `kept` back if it still serves.
    pub(crate) async fn upstream(
        &self,
        kept: Option<Upstream>,
        origin: &Origin,
        policy: Option<&NetworkPolicy>,
    ) -> Result<Upstream, DialError> {
        if let Some(mut kept) = kept
            && kept.origin == *origin
            && check_addresses(&origin.target, &kept.addresses, policy).is_ok()
            && kept.sender.ready().await.is_ok()
        {
            return Ok(kept);
        }
        let path = self.find_path(origin, policy).await?;
        within_time(async {
            let (stream, outer_proxy) = match &path.outer_proxy {
                Some(proxy) if !origin.is_tls => {
                    (self.connect_to_proxy(proxy).await?, Some(proxy.clone()))
                }
                Some(_) | None => {
                    let stream = self.open(&origin.target, &path).await?;
                    (self.secure(origin, stream).await?, None)
                }
            };
            Ok(Upstream {
                origin: origin.clone(),
                addresses: path.addresses,
                sender: handshake(stream).await?,
                outer_proxy,
            })
        })
        .await
    }

    async fn find_path(
        &self,
        origin: &Origin,
        policy: Option<&NetworkPolicy>,
    ) -> Result<Path, DialError> {
        let target = &origin.target;
        let uri: Option<Uri> = origin.to_string().parse().ok();
        let outer_proxy = uri
            .filter(|_| !target.is_loopback())
            .and_then(|uri| self.outer_proxies.intercept(&uri));
        let addresses = match resolve(target).await {
            Ok(addresses) => addresses,
            // Where all goes through a proxy, it is often the only one that can look a name up.
            Err(_) if outer_proxy.is_some() => {
                check_addresses(target, &[], policy).map_err(DialError::Refused)?;
                Vec::new()
            }
            Err(error) => return Err(DialError::Failed(error)),
        };
        let mut allowed = Vec::new();
        let mut refusal = None;
        for address in addresses {
            match policy.map_or(Ok(()), |policy| policy.check_address(target, address.ip())) {
                Ok(()) => allowed.push(address),
                Err(reason) => refusal = Some(reason),
            }
        }
        match refusal {
            // The runner's proxy could pick any of them.
            Some(reason) if outer_proxy.is_some() || allowed.is_empty() => {
                Err(DialError::Refused(reason))
            }
            Some(_) | None => Ok(Path {
                addresses: allowed,
                outer_proxy,
            }),
        }
    }

    async fn open(&self, target: &Target, path: &Path) -> Result<Box<dyn Stream>> {
        let Some(proxy) = &path.outer_proxy else {
            return Ok(Box::new(connect(&path.addresses).await?));
        };
        let mut request = Request::connect(target.to_string())
            .header(HOST, target.to_string())
            .body(full(""))?;
        authorize(&mut request, proxy);
        let mut sender = handshake(self.connect_to_proxy(proxy).await?).await?;
        let response = sender.send_request(request).await?;
        let status = response.status();
        ensure!(status.is_success(), "the runner's proxy answered {status}");
        let tunnel = hyper::upgrade::on(response).await?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }

    async fn connect_to_proxy(&self, proxy: &Intercept) -> Result<Box<dyn Stream>> {
        let origin = Origin::of(proxy.uri()).context("the runner's proxy must speak HTTP")?;
        let connecting = async { connect(&resolve(&origin.target).await?).await };
        let stream = connecting.await.context("the runner's proxy")?;
        self.secure(&origin, Box::new(stream)).await
    }

    async fn secure(&self, origin: &Origin, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
        if !origin.is_tls {
            return Ok(stream);
        }
        let name = server_name(&origin.target)?;
        let secured = self.trust.connector.connect(name, stream).await?;
        Ok(Box::new(AllowAbruptClose(secured)))
    }
}

/// For a connection that was made under an earlier policy. With no `policy`, any address will do.
pub fn check_addresses(
    target: &Target,
    addresses: &[SocketAddr],
    policy: Option<&NetworkPolicy>,
) -> Result<(), String> {
    let Some(policy) = policy else { return Ok(()) };
    if addresses.is_empty() {
        return policy.check_name_alone(target);
    }
    for address in addresses {
        policy.check_address(target, address.ip())?;
    }
    Ok(())
}

fn authorize(request: &mut Request<Body>, proxy: &Intercept) {
    if let Some(credential) = proxy.basic_auth() {
        let credential = HeaderValue::clone(credential);
        request
            .headers_mut()
            .insert(PROXY_AUTHORIZATION, credential);
    }
}

async fn within_time<T>(work: impl Future<Output = Result<T>>) -> Result<T, DialError> {
    let in_time = timeout(CONNECT_TIMEOUT, Box::pin(work)).await;
    let result = in_time.context("it did not answer").flatten();
    result.map_err(DialError::Failed)
}

async fn resolve(target: &Target) -> Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = lookup_host(target.to_string()).await?.collect();
    ensure!(!addresses.is_empty(), "it has no address");
    Ok(addresses)
}

/// To whichever answers first, so that a family of addresses with no route costs little.
async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream> {
    let mut attempts = Vec::new();
    for (place, address) in (0..).zip(addresses) {
        let attempt = async move {
            if place > 0 {
                sleep(HEAD_START * place).await;
            }
            TcpStream::connect(address).await
        };
        attempts.push(attempt.boxed());
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// The connection lasts until its sender and the last response are dropped.
async fn handshake(stream: Box<dyn Stream>) -> Result<SendRequest<Body>> {
    let (sender, connection) = http1::Builder::new()
        .preserve_header_case(true)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
