//! A git HTTP server that may demand a credential: `git http-backend` behind a few lines of CGI.

use std::{path::PathBuf, process::Stdio};

use axum::{
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::prelude::*;
use tokio::io::AsyncWriteExt;

/// Serves the repositories under `root`, and returns its URL.
pub async fn serve(root: PathBuf, credential: Option<&str>) -> String {
    let wanted = credential.map(|own| format!("Basic {}", BASE64_STANDARD.encode(own)));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
        if let Some(wanted) = wanted
            && headers
                .get("authorization")
                .is_none_or(|given| *given != wanted)
        {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response();
        }
        let header = |name| {
            headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        let mut backend = tokio::process::Command::new("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", root)
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "someone"),
                ("REQUEST_METHOD", method.as_str()),
                ("PATH_INFO", uri.path()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ]);
        let mut child = backend
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&body).await.unwrap();
        response(&child.wait_with_output().await.unwrap().stdout)
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
    url
}

fn response(output: &[u8]) -> Response {
    let end = output
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .unwrap();
    let headers = str::from_utf8(&output[..end])
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| {
        response.header(name, value)
    });
    response.body(output[end + 4..].to_vec().into()).unwrap()
}
