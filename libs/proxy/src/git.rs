//! Lets a run read its own repositories with a credential that it never sees, and cannot push with.
//!
//! Git is pointed at a route of the proxy's for each of their hosts. The credential is added only
//! to a read of one of them.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_domain::NetworkPolicy;
use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    answer::{Body, Failure, full},
    forward::{Forwarder, address, forget_length, read_whole},
    origin::Origin,
};

const BATCH_BYTES: usize = 8 * 1024 * 1024;
const CANNOT_PUSH: &str = "Daybook: a session cannot push by itself; use `daybook push`\n";

pub struct GitRoutes {
    /// Where they all begin, on the proxy.
    url: String,
    token: String,
    hosts: Vec<GitHost>,
    policy: Option<Arc<NetworkPolicy>>,
}

struct GitHost {
    origin: Origin,
    /// Their paths, without `.git`.
    repositories: Vec<String>,
    authorization: Option<HeaderValue>,
    policy: Option<Arc<NetworkPolicy>>,
}

#[derive(Debug, PartialEq)]
enum Operation {
    Read,
    /// Its body says whether it reads.
    LfsBatch,
    Other,
}

/// A member that is given twice is an error, so the server cannot read another value than we do.
/// Go's servers ignore the case of names, so one that we do not know is an error too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the other members are only allowed")]
struct Batch {
    operation: String,
    objects: serde::de::IgnoredAny,
    transfers: Option<serde::de::IgnoredAny>,
    r#ref: Option<serde::de::IgnoredAny>,
    hash_algo: Option<serde::de::IgnoredAny>,
}

impl GitRoutes {
    /// The addresses of their hosts are checked against `policy`, in place of the run's own.
    pub fn new(proxy_port: u16, policy: Option<NetworkPolicy>) -> Self {
        let token = format!("/git-{}", Uuid::new_v4().simple());
        Self {
            url: format!("http://127.0.0.1:{proxy_port}{token}"),
            token,
            hosts: Vec::new(),
            policy: policy.map(Arc::new),
        }
    }

    /// A `POST` to it has the gatekeeper refresh the run's copy of its upstream.
    pub fn refresh_url(&self) -> String {
        format!("{}/refresh", self.url)
    }

    /// Returns the URL for git to use in its place, without `.git`. `None` unless it is HTTP.
    pub fn add(&mut self, url: &str, credential: Option<(&str, &str)>) -> Option<String> {
        let uri: Uri = url.parse().ok()?;
        let origin = Origin::of(&uri)?;
        let path = uri.path().trim_end_matches('/').trim_end_matches(".git");
        let known = self.hosts.iter().position(|host| host.origin == origin);
        let place = known.unwrap_or_else(|| {
            self.hosts.push(GitHost {
                origin,
                repositories: Vec::new(),
                authorization: credential.and_then(basic),
                policy: self.policy.clone(),
            });
            self.hosts.len() - 1
        });
        self.hosts[place].repositories.push(path.into());
        Some(format!("{}/{place}{path}", self.url))
    }

    pub(crate) fn owns(&self, path: &str) -> bool {
        path.starts_with(&self.token)
    }

    /// `path` has the query too. Git shows the text of an answer that refuses it.
    pub(crate) async fn serve(
        &self,
        forwarder: &Forwarder,
        path: &str,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        let rest = &path[self.token.len()..];
        if rest == "/refresh" {
            let refreshed = forwarder.proxy.shared.gatekeeper.refresh_upstream().await;
            return Ok(match refreshed {
                Ok(()) => text(StatusCode::OK, String::new()),
                Err(why) => text(StatusCode::BAD_GATEWAY, why),
            });
        }
        let not_found = || Failure::new(StatusCode::NOT_FOUND, "no such repository");
        let (place, path) = rest
            .get(1..)
            .and_then(|rest| rest.split_once('/'))
            .ok_or_else(not_found)?;
        let host: &GitHost = place
            .parse()
            .ok()
            .and_then(|place: usize| self.hosts.get(place))
            .ok_or_else(not_found)?;
        let path = format!("/{path}");
        let Some(operation) = host.operation(request.method(), &path) else {
            // Another repository, whose name begins like one of these.
            return forwarder.forward(host.origin.clone(), path, request).await;
        };

        let mut request = request.map(BodyExt::boxed);
        address(&mut request, &host.origin, &path)?;
        if let Some(authorization) = &host.authorization {
            request
                .headers_mut()
                .insert(AUTHORIZATION, authorization.clone());
        }
        match operation {
            Operation::Read => host.send(forwarder, request).await,
            Operation::LfsBatch => {
                let route = format!("{}/{place}", self.url);
                host.ask_for_objects(forwarder, request, &route).await
            }
            Operation::Other => Ok(text(StatusCode::FORBIDDEN, CANNOT_PUSH.into())),
        }
    }
}

impl GitHost {
    /// `None` if it is not about one of its repositories.
    fn operation(&self, method: &Method, path: &str) -> Option<Operation> {
        let below = |repository: &String| {
            let rest = path.strip_prefix(repository)?;
            rest.strip_prefix(".git").unwrap_or(rest).strip_prefix('/')
        };
        let rest = self
            .repositories
            .iter()
            .filter_map(below)
            .min_by_key(|rest| rest.len())?;
        let is_lfs_object = |prefix| {
            let id: Option<&str> = rest.strip_prefix(prefix);
            id.is_some_and(|id| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        Some(match (method, rest) {
            (&Method::GET, "info/refs?service=git-upload-pack")
            | (&Method::POST, "git-upload-pack") => Operation::Read,
            (&Method::POST, "info/lfs/objects/batch") => Operation::LfsBatch,
            (&Method::GET, _)
                if is_lfs_object("info/lfs/objects/") || is_lfs_object("gitlab-lfs/objects/") =>
            {
                Operation::Read
            }
            _ => Operation::Other,
        })
    }

    async fn send(
        &self,
        forwarder: &Forwarder,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let upstream = forwarder
            .connect_under(&self.origin, self.policy.as_deref())
            .await?;
        forwarder.send(upstream, request).await
    }

    async fn ask_for_objects(
        &self,
        forwarder: &Forwarder,
        request: Request<Body>,
        route: &str,
    ) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        let body = read_whole(body, BATCH_BYTES).await?;
        if !serde_json::from_slice::<Batch>(&body).is_ok_and(|batch| batch.operation == "download")
        {
            return Ok(text(StatusCode::FORBIDDEN, CANNOT_PUSH.into()));
        }
        forget_length(&mut head.headers);
        head.headers.remove(ACCEPT_ENCODING);
        let response = self
            .send(forwarder, Request::from_parts(head, full(body)))
            .await?;

        let (mut head, body) = response.into_parts();
        let body = read_whole(body, BATCH_BYTES).await?;
        let mut answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let objects = answer.get_mut("objects").and_then(Value::as_array_mut);
        for object in objects.into_iter().flatten() {
            if let Some(Value::Object(actions)) = object.get_mut("actions") {
                actions.retain(|name, _| name == "download");
                for download in actions.values_mut() {
                    self.reroute(download, route);
                }
            }
        }
        forget_length(&mut head.headers);
        Ok(Response::from_parts(head, full(answer.to_string())))
    }

    /// Gitea and GitLab tell the client to send the very credential that they were just given.
    fn reroute(&self, download: &mut Value, route: &str) {
        let Some(download) = download.as_object_mut() else {
            return;
        };
        let uri = download
            .get("href")
            .and_then(Value::as_str)
            .and_then(|href| href.parse::<Uri>().ok());
        if let Some(uri) = uri.filter(|uri| Origin::of(uri).as_ref() == Some(&self.origin)) {
            let path = uri.path_and_query().map_or("/", |path| path.as_str());
            if self.operation(&Method::GET, path) == Some(Operation::Read) {
                download.insert("href".into(), format!("{route}{path}").into());
                download.remove("header");
            }
        }
        if let Some(Value::Object(headers)) = download.get_mut("header") {
            let own = self
                .authorization
                .as_ref()
                .and_then(|own| own.to_str().ok());
            headers.retain(|_, value| value.as_str() != own);
        }
    }
}

fn basic((user, password): (&str, &str)) -> Option<HeaderValue> {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn text(status: StatusCode, message: String) -> Response<Body> {
    let mut response = Response::new(full(message));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_of_its_own_repository_gets_the_credential() {
        let mut routes = GitRoutes::new(1, None);
        routes.add("https://git.test/team/app.git/", None);
        let operation = |method, path: &str| routes.hosts[0].operation(&method, path);
        let object = format!("/team/app.git/info/lfs/objects/{}", "a".repeat(64));
        assert_eq!(operation(Method::GET, &object), Some(Operation::Read));
        assert_eq!(
            operation(Method::POST, "/team/app/git-upload-pack"),
            Some(Operation::Read)
        );
        assert_eq!(
            operation(Method::POST, "/team/app-two/git-upload-pack"),
            None
        );
        for (method, path) in [
            (Method::PUT, object.as_str()),
            (
                Method::GET,
                "/team/app.git/info/refs?service=git-receive-pack",
            ),
            (
                Method::GET,
                "/team/app/info/refs?service=git-upload-pack&service=git-receive-pack",
            ),
            (Method::POST, "/team/app.git/git-receive-pack"),
            (Method::POST, "/team/app/../other/git-upload-pack"),
            (Method::GET, "/team/app/settings"),
        ] {
            assert_eq!(operation(method, path), Some(Operation::Other), "{path}");
        }
    }
}
