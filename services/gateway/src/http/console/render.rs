//! What the gateway renders for the console. Each takes a list and answers with one, in the same
//! order.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    response::Response,
};
use daybook_api::{MAX_BODY_BYTES, parse_argument};
use daybook_domain::Json;
use serde::{Serialize, de::DeserializeOwned};

use super::{markdown::safe_html, styled};
use crate::{Gateway, failure::Failure, http};

/// For all the code or output of one request. What is left has no colours.
const HIGHLIGHT_TIME: Duration = Duration::from_secs(2);

/// From texts to HTML.
pub async fn markdown(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let deadline = Instant::now() + HIGHLIGHT_TIME;
    render_each(gateway, request, move |text: String| {
        safe_html(&text, deadline)
    })
    .await
}

/// From pairs of an old and a new text to unified diffs.
pub async fn diff(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let unified = |(old, new): (String, String)| {
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_millis(100))
            .diff_lines(&old, &new);
        diff.unified_diff().missing_newline_hint(false).to_string()
    };
    render_each(gateway, request, unified).await
}

/// From pairs of a path and its code to the spans of each line.
pub async fn highlight(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let deadline = Instant::now() + HIGHLIGHT_TIME;
    let lines = move |(path, code): (String, String)| styled::highlight(&path, &code, deadline);
    render_each(gateway, request, lines).await
}

/// From programs' output to spans.
pub async fn terminal(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let deadline = Instant::now() + HIGHLIGHT_TIME;
    render_each(gateway, request, move |output: String| {
        styled::play(&output, deadline)
    })
    .await
}

async fn render_each<T: DeserializeOwned + Send + 'static, R: Serialize>(
    gateway: Arc<Gateway>,
    request: Request,
    render: impl Fn(T) -> R + Send + 'static,
) -> Response {
    let (parts, body) = request.into_parts();
    let rendered = async {
        http::authenticate(gateway, &parts).await?;
        let items: Vec<T> = parse_argument(&http::rpc::read_body(body, MAX_BODY_BYTES).await?)?;
        let all = move || Json::of(&items.into_iter().map(render).collect::<Vec<_>>());
        tokio::task::spawn_blocking(all)
            .await
            .map_err(Failure::internal)
    };
    http::answer("console", rendered.await)
}
