//! A server that answers as it is told to, with ETags, and notes what it was asked.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, LazyLock, Mutex},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, Method, Response, Uri},
};
use daybook_domain::ForgeKind;
use daybook_forge::{Forge, NewPullRequest};
use daybook_proxy::Dialer;
use serde_json::Value;
use tokio::net::TcpListener;

pub const TOKEN: &str = "token-of-the-tests";

pub static DIALER: LazyLock<Arc<Dialer>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "it is the provider that Daybook is built with")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().unwrap();
    Arc::new(Dialer::from_environment().unwrap())
});

pub struct Mock {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

#[derive(Debug)]
pub struct Seen {
    pub headers: HeaderMap,
    pub body: Value,
    pub status: u16,
}

#[derive(Default)]
struct Script {
    /// The last of each is repeated.
    replies: HashMap<String, Vec<Reply>>,
    seen: Vec<Seen>,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.to_string(),
        }
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self::new(200, body)
    }
}

impl Mock {
    pub async fn start() -> Self {
        let script = Arc::default();
        let router = Router::new().fallback(answer);
        let url = serve(router.with_state(Arc::clone(&script))).await;
        Self { url, script }
    }

    /// For the repository `acme/shop`.
    pub fn forge(&self, kind: ForgeKind) -> Forge {
        let url = format!("{}/acme/shop.git", self.url);
        Forge::new(kind, &url, &format!("oauth2:{TOKEN}\n"), DIALER.clone()).unwrap()
    }

    /// `request` is such as `GET /path?query`. Without a query, it stands for any.
    pub fn on(&self, request: impl Into<String>, reply: impl Into<Reply>) {
        self.in_turn(request, vec![reply.into()]);
    }

    pub fn in_turn(&self, request: impl Into<String>, replies: Vec<Reply>) {
        let mut script = self.script.lock().unwrap();
        script.replies.insert(request.into(), replies);
    }

    /// Since the last call.
    pub fn seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.script.lock().unwrap().seen)
    }

    /// The bodies of the writes among what was [`seen`](Self::seen).
    pub fn written(&self) -> Value {
        let writes = self.seen().into_iter().filter(|seen| !seen.body.is_null());
        writes.map(|seen| seen.body).collect()
    }
}

/// Returns its URL.
pub async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

pub fn draft_from(branch: &str) -> NewPullRequest {
    NewPullRequest {
        branch: branch.into(),
        base: None,
        title: "Fix the cart".into(),
        body: "It lost items.".into(),
        draft: true,
    }
}

/// `object` with these fields as well.
pub fn with(mut object: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
    object
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response<String> {
    let mut script = script.lock().unwrap();
    let request = format!("{method} {uri}");
    let key = if script.replies.contains_key(&request) {
        request
    } else {
        format!("{method} {}", uri.path())
    };
    let mut reply = match script.replies.get_mut(&key) {
        Some(replies) if replies.len() > 1 => replies.remove(0),
        Some(replies) => replies[0].clone(),
        None => Reply::new(404, r#"{"message": "Not Found"}"#),
    };
    if method == Method::GET && reply.status == 200 {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&reply.body);
        let etag = format!("W/\"{hash}\"");
        if headers.get("if-none-match").is_some_and(|had| *had == etag) {
            reply = Reply::new(304, "");
        }
        reply = reply.with("etag", etag);
    }
    script.seen.push(Seen {
        headers,
        body: serde_json::from_str(&body).unwrap_or_default(),
        status: reply.status,
    });
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(reply.body).unwrap()
}
