//! The same actions by NATS request, as a service that NATS's discovery can find.

use std::sync::Arc;

use async_nats::{
    Message,
    service::{Request, ServiceExt},
};
use daybook_api::{Code, Envelope, IDEMPOTENCY_KEY};
use daybook_bus::subject;
use daybook_domain::{Json, to_json};
use futures::StreamExt;
use tokio::sync::Semaphore;

use crate::{
    Gateway,
    actions::{Call, Route},
    failure::{Concluded, Result, conclude},
};

const AT_ONCE: usize = 1_024;
const ENVELOPE_BYTES: usize = 1_000;

pub async fn serve(gateway: Arc<Gateway>) -> std::result::Result<(), async_nats::Error> {
    let builder = gateway
        .bus
        .nats
        .service_builder()
        .description("The Daybook API");
    let service = builder.start("daybook", env!("CARGO_PKG_VERSION")).await?;
    let mut requests = service
        .endpoint_builder()
        .name("rpc")
        .add(subject::RPC)
        .await?;
    let slots = Arc::new(Semaphore::new(AT_ONCE));
    while let Some(Some(request)) = gateway.shutdown.run_until_cancelled(requests.next()).await {
        // The gateway may publish anywhere, so a caller must not be able to aim its reply at
        // anything but an inbox.
        if request
            .message
            .reply
            .as_ref()
            .is_some_and(|reply| !reply.starts_with("_INBOX"))
        {
            continue;
        }
        let gateway = gateway.clone();
        let slot = slots.clone().try_acquire_owned();
        tokio::spawn(async move {
            let mut action = "unknown";
            let result = match &slot {
                Ok(_) => perform(gateway.clone(), &request.message, &mut action).await,
                Err(_) => Err(Code::QueueFull
                    .because(format!("the gateway is serving {AT_ONCE} requests"))
                    .into()),
            };
            respond(&gateway, &request, action, result).await;
        });
    }
    Ok(())
}

/// The path's segments are joined by dots, or by slashes as in HTTP.
async fn perform(
    gateway: Arc<Gateway>,
    message: &Message,
    action: &mut &'static str,
) -> Result<Json> {
    let call = Call::of_bearer(gateway, |name| header(message, name)).await?;
    let route = Route::find(
        &message
            .subject
            .split(['.', '/'])
            .skip(2)
            .collect::<Vec<_>>(),
    )?;
    *action = route.info.name;
    let key = header(message, IDEMPOTENCY_KEY);
    route
        .perform(
            call,
            key.as_deref().map(str::as_bytes),
            message.payload.clone(),
        )
        .await
}

/// NATS tells upper from lower case in a header's name, and HTTP does not.
fn header(message: &Message, wanted: &str) -> Option<String> {
    for (name, values) in message.headers.as_ref()?.iter() {
        let name: &str = name.as_ref();
        if name.eq_ignore_ascii_case(wanted) {
            return values.first().map(ToString::to_string);
        }
    }
    None
}

async fn respond(
    gateway: &Gateway,
    request: &Request,
    action: &'static str,
    mut result: Result<Json>,
) {
    let room = gateway
        .bus
        .nats
        .server_info()
        .max_payload
        .saturating_sub(ENVELOPE_BYTES);
    if result.as_ref().is_ok_and(|data| data.text().len() > room) {
        let why = "the answer is too large for NATS; lower `limit`, or use HTTP";
        result = Err(Code::TooLarge.because(why).into());
    }
    let Concluded { result, request_id } = conclude(action, result);
    if request.message.reply.is_some() {
        request
            .respond(Ok(to_json(&Envelope::new(result, request_id)).into()))
            .await
            .ok();
    }
}
