//! A call to a model: asks whether it may start, sends it, and counts what it used.

mod api;
#[cfg(test)]
mod fuzz;
mod messages;
mod meter;
mod request;
mod usage;

use http_body_util::BodyExt;
use hyper::{
    Request, Response, StatusCode,
    body::{Body as _, Frame},
    header::CONTENT_TYPE,
};

pub use self::api::{Api, Purpose};
use self::{meter::Meter, request::CallRequest};
use crate::{
    answer::{Body, Failure, full},
    dial::Upstream,
    forward::{Forwarder, forget_length, read_whole},
    origin::Origin,
};

/// Of a request, and of an answer that is not streamed. No provider takes more.
const MESSAGE_BYTES: usize = 64 * 1024 * 1024;

pub async fn call(
    forwarder: &Forwarder,
    api: Api,
    origin: &Origin,
    request: Request<Body>,
    is_lent: bool,
) -> Result<Response<Body>, Failure> {
    let shared = &forwarder.proxy.shared;
    let (mut head, body) = request.into_parts();
    let most_bytes = body
        .size_hint()
        .upper()
        .unwrap_or(u64::MAX)
        .min(MESSAGE_BYTES as u64);
    let room = shared
        .buffers
        .clone()
        .acquire_many_owned(most_bytes as u32)
        .await;
    let body = read_whole(body, MESSAGE_BYTES).await?;
    let call = CallRequest::read(api, &head, body);
    if is_lent && call.model.is_none() {
        let why = "the runner's key is lent only for calls that can be counted, and this cannot";
        return Err(Failure::refused(why));
    }

    let connected = forwarder.connect(origin).await;
    let upstream =
        connected.inspect_err(|failure| shared.gatekeeper.note_unsent_call(&failure.message))?;
    let receipt = shared.gatekeeper.begin_call(call.model.as_deref()).await;
    // No client repeats a request that is answered with this status.
    let receipt = receipt.map_err(|why| Failure::new(StatusCode::PAYMENT_REQUIRED, why))?;
    let meter = Meter::new(api, origin.target.host.to_string(), &call, receipt);
    forget_length(&mut head.headers);
    let request = Request::from_parts(head, full(call.body));

    // It goes on if the program hangs up, as the provider does.
    let own_forwarder = forwarder.clone();
    let exchange = forwarder.proxy.spawn(async move {
        let _room = room;
        exchange(&own_forwarder, upstream, request, meter).await
    });
    let stopped = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the run is ending");
    exchange.await.ok().flatten().ok_or_else(stopped)?
}

async fn exchange(
    forwarder: &Forwarder,
    upstream: Upstream,
    request: Request<Body>,
    mut meter: Meter,
) -> Result<Response<Body>, Failure> {
    let sent = forwarder.send(upstream, request).await;
    meter.set_status(
        sent.as_ref()
            .map_or(StatusCode::BAD_GATEWAY, Response::status),
    );
    let (mut head, body) = sent?.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE);
    let is_json = content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    if is_json || !head.status.is_success() {
        let whole = read_whole(body, MESSAGE_BYTES).await?;
        meter.read_whole(&whole);
        forget_length(&mut head.headers);
        return Ok(Response::from_parts(head, full(whole)));
    }
    let tapped = body.map_frame(move |frame: Frame<_>| {
        if let Some(bytes) = frame.data_ref() {
            meter.read_stream(bytes);
        }
        frame
    });
    Ok(Response::from_parts(head, tapped.boxed()))
}
