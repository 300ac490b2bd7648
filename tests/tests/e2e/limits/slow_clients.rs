//! How long the Rust client, the CLI and Daybook's own calls wait for a server that misbehaves.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use daybook_api::action::{self, Action};
use daybook_client::Client;
use daybook_domain::{ForgeKind, Seq, SessionId};
use daybook_forge::Forge;
use daybook_proxy::Dialer;
use daybook_tests::prelude::*;
use futures::{StreamExt, stream};

use super::{not_before, serve, silent_server};

/// It misbehaves as it is told to, though its `/healthz` may work.
struct Gateway {
    client: Client,
    requests: Arc<Mutex<Vec<HeaderMap>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Frozen,
    NoAnswer,
    SilentBody,
    Unavailable,
}

impl Gateway {
    async fn with(trouble: Trouble) -> Self {
        let requests: Arc<Mutex<Vec<_>>> = Arc::default();
        let seen = requests.clone();
        let health = async move || {
            if trouble == Trouble::Frozen {
                pending::<()>().await;
            }
        };
        let other = async move |headers: HeaderMap| {
            seen.lock().unwrap().push(headers);
            trouble.answer().await
        };
        let address = serve(Router::new().route("/healthz", get(health)).fallback(other)).await;
        let client = Client::new(&format!("http://{address}"), "token").unwrap();
        Self { client, requests }
    }

    async fn write(&self) -> daybook_client::Error {
        let info = action::CreateSession::INFO;
        self.client
            .call_raw(&info, "", "{}".into())
            .await
            .unwrap_err()
    }

    /// Returns this header of both tries, once `call` is tried again.
    async fn second_try<T>(&self, header: &str, call: impl Future<Output = T>) -> [String; 2] {
        let tried_again = async {
            while self.requests.lock().unwrap().len() < 2 {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        };
        tokio::select! {
            _ = call => panic!("it was not tried again"),
            () = tried_again => {}
        }
        let requests = self.requests.lock().unwrap();
        [0, 1].map(|place| requests[place][header].to_str().unwrap().to_owned())
    }
}

impl Trouble {
    async fn answer(self) -> Response {
        match self {
            Self::Frozen | Self::NoAnswer => pending().await,
            Self::SilentBody => {
                let silence = stream::pending::<std::io::Result<String>>();
                let kind = [("content-type", "text/event-stream")];
                (kind, Body::from_stream(silence)).into_response()
            }
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}

#[tokio::test]
#[ignore = "it waits a minute; run `make test-limits`"]
async fn the_client_tries_a_call_again_under_its_key_once_it_has_waited() {
    let repeats = async |trouble, seconds| {
        let gateway = Gateway::with(trouble).await;
        let tried = gateway.second_try("idempotency-key", gateway.write());
        let [first, second] = not_before(seconds, tried).await;
        assert_eq!(first, second);
    };
    tokio::join!(
        repeats(Trouble::Frozen, 15),
        repeats(Trouble::SilentBody, 40),
        repeats(Trouble::NoAnswer, 60),
    );
}

#[tokio::test]
#[ignore = "it waits 40 s; run `make test-limits`"]
async fn the_client_resumes_a_stream_that_was_silent_for_40_seconds() {
    let gateway = Gateway::with(Trouble::SilentBody).await;
    let mut events = gateway
        .client
        .events(&SessionId::known("s"), Seq(7))
        .boxed();

    let cursors = not_before(40, gateway.second_try("last-event-id", events.next())).await;

    assert_eq!(cursors, ["7", "7"]);
}

#[tokio::test]
#[ignore = "it waits 30 s; run `make test-limits`"]
async fn the_client_tries_for_30_seconds_and_the_cli_for_five() {
    let gateway = Gateway::with(Trouble::Unavailable).await;
    assert_mentions!(not_before(30, gateway.write()).await, "503");

    let home = tempfile::tempdir().unwrap();
    let mut list = tokio::process::Command::new(binary("daybook"));
    list.args(["sessions", "list"])
        .env_clear()
        .env("HOME", home.path())
        .env("DAYBOOK_URL", gateway.client.url())
        .env("DAYBOOK_TOKEN", "token");
    assert_mentions!(not_before(5, Ran::of(list, "")).await.failed(), "503");
}

#[tokio::test]
#[ignore = "it waits 30 s; run `make test-limits`"]
async fn a_forge_has_30_seconds_to_answer() {
    let (_server, address) = silent_server().await;
    let url = format!("http://{address}/acme/shop.git");
    // It installs the TLS provider.
    Client::new(&url, "token").unwrap();
    let dialer = Arc::new(Dialer::from_environment().unwrap());
    let mut forge = Forge::new(ForgeKind::Gitea, &url, "token", dialer).unwrap();

    let error = not_before(30, forge.comments(7)).await.unwrap_err();

    assert_mentions!(error, "30");
}

#[tokio::test]
#[ignore = "it waits 10 s; run `make test-limits`"]
async fn an_identity_provider_has_ten_seconds_to_answer() {
    let (_server, address) = silent_server().await;
    let config = format!(
        "[oidc]\nissuer = 'http://{address}'\nclient_id = 'daybook'\n\
         [[oidc.grants]]\ngroup = 'all'\ntenant = 'default'\nscopes = ['read']"
    );
    let mut stack = Stack::servers(&config).await;
    stack
        .env
        .push(("DAYBOOK_OIDC_CLIENT_SECRET", "secret-of-the-tests".into()));
    stack.start_services().await;
    let page = stack.api.with_header("origin", &stack.api.url);

    let start = page.post("/console/oidc/start", json!({"route": ""}));

    not_before(10, start).await.refused(50302);
}
