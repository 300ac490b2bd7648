//! Accepts connections, and lets go of those that are idle, slow or no longer read.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// More wait in the kernel's backlog.
const CONNECTIONS: usize = 20_000;
/// For a request's headers, counted from the end of the last one. It outlasts a load balancer's
/// usual minute.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const HEADER_BYTES: usize = 64 * 1024;
/// For a client that takes nothing of what it is sent.
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT: Duration = Duration::from_mins(1);
/// How long requests under way get to finish at shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn serve(listener: TcpListener, router: Router, shutdown: CancellationToken) {
    serve_at_most(CONNECTIONS, listener, router, shutdown).await;
}

async fn serve_at_most(
    most_connections: usize,
    mut listener: TcpListener,
    router: Router,
    shutdown: CancellationToken,
) {
    let connections = TaskTracker::new();
    let slots = Arc::new(Semaphore::new(most_connections));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(HEADER_BYTES);
    let mut accept = async || {
        let slot = slots.clone().acquire_owned().await;
        let (stream, _address) = Listener::accept(&mut listener).await;
        (slot, stream)
    };
    while let Some((slot, stream)) = shutdown.run_until_cancelled(accept()).await {
        stream.set_nodelay(true).ok();
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream)
            .set_tcp_user_timeout(Some(WRITE_TIMEOUT))
            .ok();
        let connection = http.serve_connection(
            TokioIo::new(stream),
            TowerToHyperService::new(router.clone()),
        );
        let shutdown = shutdown.child_token();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if shutdown
                .run_until_cancelled(connection.as_mut())
                .await
                .is_none()
            {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
            drop(slot);
        });
    }
    drop(listener);
    connections.close();
    tokio::time::timeout(SHUTDOWN_TIMEOUT, connections.wait())
        .await
        .ok();
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };

    use super::*;

    async fn ask(connection: &mut TcpStream) {
        connection
            .write_all(b"GET / HTTP/1.1\r\n\r\n")
            .await
            .unwrap();
    }

    async fn await_answer(connection: &mut TcpStream) {
        let mut answer = [0; 1_000];
        let length = connection.read(&mut answer).await.unwrap();
        assert!(answer[..length].starts_with(b"HTTP/1.1 404"));
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_waits_until_another_closes() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_at_most(
            1,
            listener,
            Router::new(),
            CancellationToken::new(),
        ));
        let mut first = TcpStream::connect(address).await.unwrap();
        let mut second = TcpStream::connect(address).await.unwrap();

        ask(&mut second).await;
        for _ in 0..10 {
            ask(&mut first).await;
            await_answer(&mut first).await;
        }
        assert_eq!(
            second.try_read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );

        drop(first);
        await_answer(&mut second).await;
    }
}
