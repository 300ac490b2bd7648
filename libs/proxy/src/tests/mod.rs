//! A real proxy, whose gatekeeper admits no host. It reaches only the servers that a test gives it.

mod requests;
mod targets;

use std::sync::Arc;

use daybook_domain::{NetworkPolicy, Target};
use futures::{FutureExt, future::BoxFuture};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use tokio::net::{TcpListener, TcpStream};

use crate::{Dialer, Gatekeeper, Proxy, Receipt, Refresh};

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// `pieces` have `·` between them.
fn text_of(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(Vec::from_iter(pieces.split('·'))), 0..most).prop_map(|pieces| pieces.concat())
}

struct AdmitsNothing;

impl Gatekeeper for AdmitsNothing {
    fn admit<'a>(&'a self, _: &'a Target) -> BoxFuture<'a, Result<Arc<NetworkPolicy>, String>> {
        async { Err("no host is admitted".into()) }.boxed()
    }

    fn note_refused(&self, _: &Target, _: &str) {}

    fn is_capped(&self) -> BoxFuture<'_, Result<bool, String>> {
        async { Ok(false) }.boxed()
    }

    fn begin_call<'a>(&'a self, _: Option<&'a str>) -> BoxFuture<'a, Result<Receipt, String>> {
        let receipt: Receipt = Box::new(drop);
        async { Ok(receipt) }.boxed()
    }

    fn note_unsent_call(&self, _: &str) {}

    fn note_refresh(&self, _: Refresh) {}

    fn refresh_upstream(&self) -> BoxFuture<'_, Result<(), String>> {
        async { Ok(()) }.boxed()
    }
}

struct Listening {
    proxy: Proxy,
    listener: TcpListener,
}

impl Listening {
    async fn start() -> Self {
        #[expect(deprecated, reason = "it is the provider that Daybook is built with")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().ok();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let dialer = Arc::new(Dialer::from_environment().unwrap());
        Self {
            proxy: Proxy::new(dialer, Arc::new(AdmitsNothing), port),
            listener,
        }
    }

    /// The program's end, and the proxy's.
    async fn connect(&self) -> (TcpStream, TcpStream) {
        let program = TcpStream::connect(self.listener.local_addr().unwrap()).await;
        (program.unwrap(), self.listener.accept().await.unwrap().0)
    }
}

#[tokio::test]
async fn the_513th_connection_of_a_run_waits_until_another_closes() {
    let listening = Listening::start().await;
    let proxy = &listening.proxy;
    // Copies of one socket, since 512 pairs are more than the usual limit of open files.
    let (_idle, original) = listening.connect().await;
    let original = original.into_std().unwrap();
    for _ in 0..511 {
        let copy = TcpStream::from_std(original.try_clone().unwrap());
        proxy.serve(copy.unwrap()).await;
    }
    let (last, accepted) = listening.connect().await;
    assert!(proxy.serve(accepted).now_or_never().is_some());

    let (_further, accepted) = listening.connect().await;
    let mut served = Box::pin(proxy.serve(accepted));
    assert!(served.as_mut().now_or_never().is_none());

    drop(last);
    served.await;
}
