//! RPC over HTTP: finds the action and its argument in a request.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{Method, request::Parts},
    response::Response,
};
use daybook_api::{Code, IDEMPOTENCY_KEY, MAX_BODY_BYTES, action::Access};
use daybook_domain::Json;
use futures::StreamExt;

use crate::{
    Gateway,
    actions::Route,
    failure::{Result, require},
};

const BODY_PATIENCE: Duration = Duration::from_secs(30);
/// Past the limit, this much is read and dropped. Many clients see no answer until they have sent everything.
const COURTESY_BYTES: usize = 16 * MAX_BODY_BYTES;

pub async fn serve(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    super::answer(perform(gateway, &parts, body).await)
}

async fn perform(gateway: Arc<Gateway>, parts: &Parts, body: Body) -> Result<Json> {
    let call = super::authenticate(gateway, &parts.headers).await?;
    let body = read_body(body).await?;
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let path =
        if path == "/api/v1/sessions" { "sessions:create" } else { path.strip_prefix("/api/v2/").unwrap_or(&path) };
    let route = Route::find(&path.split('/').collect::<Vec<_>>())?;
    let argument = match (&parts.method, route.info.access) {
        (&Method::POST, _) => body,
        (&Method::GET, Access::Reads) => {
            let mut query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
            query.find(|(name, _)| name == "arg").map(|(_, arg)| arg.as_bytes().into()).unwrap_or_default()
        }
        (method, _) => {
            return Err(Code::Invalid.because(format!("{} does not take {method}; use POST", route.info.name)).into());
        }
    };
    route.perform(call, parts.headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes()), &argument).await
}

pub async fn read_body(body: Body) -> Result<Vec<u8>> {
    let (mut pieces, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let read = async {
        while length <= COURTESY_BYTES
            && let Some(piece) = pieces.next().await
        {
            let piece = piece?;
            length += piece.len();
            if length <= MAX_BODY_BYTES {
                kept.extend_from_slice(&piece);
            }
        }
        Ok::<_, axum::Error>(())
    };
    let whole = matches!(tokio::time::timeout(BODY_PATIENCE, read).await, Ok(Ok(())));
    require(length <= MAX_BODY_BYTES, || Code::TooLarge.because("the body is over 1 MiB"))?;
    require(whole, || Code::Invalid.because(format!("the body did not arrive whole within {BODY_PATIENCE:?}")))?;
    Ok(kept)
}
