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
    actions::Route,
    call::Call,
    failure::{Result, conclude},
};

const AT_ONCE: usize = 1_024;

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
        // The gateway may publish anywhere, so a caller must not be able to aim its reply at anything but an inbox.
        if request
            .message
            .reply
            .as_ref()
            .is_some_and(|reply| !reply.starts_with("_INBOX"))
        {
            continue;
        }
        let (gateway, slot) = (gateway.clone(), slots.clone().try_acquire_owned());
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
    let header = |wanted: &str| {
        let mut headers = message.headers.iter().flat_map(|headers| headers.iter());
        let (_, values) =
            headers.find(|(name, _)| AsRef::<str>::as_ref(name).eq_ignore_ascii_case(wanted))?;
        values.first().map(|value| value.to_string())
    };
    let call = Call::of_bearer(gateway, header).await?;
    let route = Route::find(
        &message
            .subject
            .split(['.', '/'])
            .skip(2)
            .collect::<Vec<_>>(),
    )?;
    *action = route.info.name;
    route
        .perform(
            call,
            header(IDEMPOTENCY_KEY).as_deref().map(str::as_bytes),
            &message.payload,
        )
        .await
}

async fn respond(gateway: &Gateway, request: &Request, action: &'static str, result: Result<Json>) {
    let room = gateway
        .bus
        .nats
        .server_info()
        .max_payload
        .saturating_sub(1_000);
    let result = result.and_then(|data| match data.text().len() {
        bytes if bytes > room => Err(Code::TooLarge
            .because("the answer is too large for NATS; lower `limit`, or use HTTP")
            .into()),
        _ => Ok(data),
    });
    let (result, request_id) = conclude(action, result);
    if request.message.reply.is_some() {
        request
            .respond(Ok(to_json(&Envelope::new(result, request_id)).into()))
            .await
            .ok();
    }
}
