//! Odd requests for a model's host and for git's routes, and what the servers behind them get.

use std::{convert::Infallible, sync::mpsc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{Method, Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::TestRunner};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    runtime,
    time::timeout,
};

use super::{Listening, seeded, text_of};
use crate::{GitRoutes, Keyring, Owner, answer::full};

const KEY: &str = "the-runners-real-key";
const METHODS: &str = "GET·GET·GET·POST·POST·POST·PUT·CONNECT·OPTIONS·get·G\0T";
const VERSIONS: &str = "HTTP/1.1·HTTP/1.1·HTTP/1.1·HTTP/1.1·HTTP/1.0·HTTP/9";
const ODD: &str = "/·/..·/.·%2f·%·?·#·&service=git-receive-pack·.git·-two·;·\\·é· ·\t·\0·@·:";
const GIT_PATHS: &str = "/info/refs?service=git-upload-pack·/git-upload-pack·\
                         /info/refs?service=git-receive-pack·/git-receive-pack·\
                         /info/lfs/objects/batch";
const MODEL_PATHS: &str = "/v1/messages·/v1/chat/completions·/v1/models·/v1/files";
const HEADERS: &str = "host: other·connection: x-api-key·upgrade: h2c·upgrade: websocket·\
                       authorization: own·x-api-key: own·x-http-method-override: DELETE·\
                       proxy-authorization: own·accept-encoding: gzip·content-length: x·\
                       transfer-encoding: gzip·odd: é·no colon· folded";
const BODIES: [&str; 6] = [
    "",
    r#"{"model":"m"}"#,
    r#"{"operation":"download","objects":[]}"#,
    r#"{"operation":"upload","objects":[]}"#,
    r#"{"operation":"download","objects":[],"operation":"upload"}"#,
    r#"{"operation":"download","objects":[],"Operation":"upload"}"#,
];

/// Takes any request, and hands it to the test.
struct Server {
    address: String,
    requests: mpsc::Receiver<Request<Bytes>>,
}

#[derive(Debug)]
struct OddRequest {
    method: &'static str,
    path: String,
    version: &'static str,
    headers: Vec<&'static str>,
    body: &'static str,
}

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (sender, requests) = mpsc::channel();
        let service = service_fn(move |request: Request<Incoming>| {
            let sender = sender.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                sender.send(Request::from_parts(head, body)).unwrap();
                Ok::<_, Infallible>(Response::new(full("{}")))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = TokioIo::new(stream);
                tokio::spawn(http1::Builder::new().serve_connection(stream, service.clone()));
            }
        });
        Self { address, requests }
    }
}

impl OddRequest {
    /// `url` must have a path, so that nothing odd can change its host.
    fn text(&self, url: &str, credential: &str) -> String {
        let Self {
            method,
            path,
            version,
            body,
            ..
        } = self;
        let mut text = format!("{method} {url}{path} {version}\r\nx-api-key: {credential}\r\n");
        for header in &self.headers {
            text += &format!("{header}\r\n");
        }
        text + &format!("content-length: {}\r\n\r\n{body}", body.len())
    }
}

fn one_of(pieces: &'static str) -> impl Strategy<Value = &'static str> {
    select(Vec::from_iter(pieces.split('·')))
}

fn odd_request(paths: &'static str) -> impl Strategy<Value = OddRequest> {
    let odd = || prop_oneof![Just(String::new()), text_of(ODD, 4)];
    let path =
        (odd(), one_of(paths), odd()).prop_map(|(before, path, after)| before + path + &after);
    let headers = vec(one_of(HEADERS), 0..3);
    let parts = (
        one_of(METHODS),
        path,
        one_of(VERSIONS),
        headers,
        select(&BODIES[..]),
    );
    parts.prop_map(|(method, path, version, headers, body)| OddRequest {
        method,
        path,
        version,
        headers,
        body,
    })
}

/// A panic in the proxy would close the connection without an answer.
async fn assert_answered(listening: &Listening, request: &str) {
    let (mut program, accepted) = listening.connect().await;
    // Thousands of closed connections would otherwise keep their ports.
    program.set_zero_linger().unwrap();
    listening.proxy.serve(accepted).await;
    program.write_all(request.as_bytes()).await.unwrap();
    let mut status = Vec::new();
    let mut answer = BufReader::new(program);
    let read = timeout(
        Duration::from_mins(1),
        answer.read_until(b'\n', &mut status),
    );
    read.await.unwrap().unwrap();
    assert!(status.starts_with(b"HTTP/1."), "{status:?}");
}

/// Sends odd requests to `url`, which `prepare` returns with a credential, and gives `check` each
/// that reaches the server. That returns whether it had the secret.
fn fuzz(
    paths: &'static str,
    prepare: impl FnOnce(&Listening, &str) -> (String, String),
    check: impl Fn(&Request<Bytes>) -> bool,
) {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listening = runtime.block_on(Listening::start());
    let server = runtime.block_on(Server::start());
    let (url, credential) = prepare(&listening, &server.address);
    let had_secret = std::cell::Cell::new(false);
    let result = TestRunner::new(seeded()).run(&odd_request(paths), |request| {
        runtime.block_on(assert_answered(
            &listening,
            &request.text(&url, &credential),
        ));
        for arrived in server.requests.try_iter() {
            prop_assert_eq!(&arrived.headers()["host"], &server.address);
            prop_assert!(!arrived.headers().contains_key("proxy-authorization"));
            had_secret.set(check(&arrived) || had_secret.get());
        }
        Ok(())
    });
    result.unwrap();
    assert!(had_secret.get(), "no request got far enough");
}

#[test]
fn any_request_on_a_git_route_is_answered_and_only_a_read_reaches_the_server() {
    let prepare = |listening: &Listening, server: &str| {
        let mut routes = GitRoutes::new(listening.proxy.port(), None);
        let url = routes.add(
            &format!("http://{server}/team/app"),
            Some(("bot", "secret")),
        );
        listening.proxy.set_git_routes(routes);
        (url.unwrap(), "own".into())
    };
    fuzz(GIT_PATHS, prepare, |arrived| {
        let target = arrived.uri().to_string().replacen("app.git/", "app/", 1);
        match (arrived.method(), &*target) {
            (&Method::GET, "/team/app/info/refs?service=git-upload-pack")
            | (&Method::POST, "/team/app/git-upload-pack") => {}
            (&Method::POST, "/team/app/info/lfs/objects/batch") => {
                assert_eq!(arrived.body(), BODIES[2]);
            }
            other => panic!("{other:?} is no read"),
        }
        arrived.headers()["authorization"] != "own"
    });
}

#[test]
fn any_request_to_a_models_host_is_answered_and_a_lent_key_goes_only_with_a_call() {
    let prepare = |listening: &Listening, server: &str| {
        let mut keyring = Keyring::new(listening.proxy.port());
        let stand_in = keyring.add_key("MODEL_API_KEY", KEY, Owner::Operator, true);
        keyring.add_key_host(&server.parse().unwrap());
        listening.proxy.set_keyring(keyring);
        (format!("http://{server}/api"), stand_in)
    };
    fuzz(MODEL_PATHS, prepare, |arrived| {
        if !arrived.headers().values().any(|value| value == KEY) {
            return false;
        }
        let path = arrived.uri().path();
        assert!(
            !path.contains("/.") && !path.contains(['%', ';', '\\']),
            "{path}"
        );
        assert!(!arrived.headers().contains_key("x-http-method-override"));
        if arrived.method() == Method::GET {
            assert!(path.contains("/v1/models"), "{path}");
        } else {
            assert!(path.ends_with("/v1/messages") || path.ends_with("/chat/completions"));
            assert_eq!(arrived.body(), BODIES[1]);
        }
        true
    });
}
