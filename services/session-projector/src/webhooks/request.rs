//! One signed request, as Standard Webhooks has it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use daybook_domain::{Millis, NetworkPolicy};
use daybook_proxy::Client;
use daybook_store::Endpoint;
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use sha2::Sha256;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(15);
/// An answer's body is read only so that its connection can be used again.
const BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Message {
    pub id: String,
    pub content_type: &'static str,
    pub body: String,
}

pub struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
}

impl Answer {
    pub fn problem(&self) -> Option<String> {
        let status = self.status;
        if status.is_success() {
            None
        } else if status.is_redirection() {
            Some(format!("it answered {status}, and no redirect is followed"))
        } else {
            Some(format!("it answered {status}"))
        }
    }
}

/// Fails with why there is no answer.
pub async fn post(
    client: &mut Client,
    endpoint: &Endpoint,
    policy: &NetworkPolicy,
    message: Message,
    now: Millis,
) -> Result<Answer, String> {
    let seconds = now.0 / 1_000;
    let signature = sign(&endpoint.secret, &message, seconds).ok_or("its secret is not valid")?;
    let request = Request::post(&endpoint.url)
        .header(CONTENT_TYPE, message.content_type)
        .header("webhook-id", message.id)
        .header("webhook-timestamp", seconds)
        .header("webhook-signature", signature)
        .body(message.body.into())
        .map_err(|error| error.to_string())?;
    let Ok(sent) = timeout(TIMEOUT, Box::pin(client.send(request, Some(policy)))).await else {
        return Err(format!("it did not answer in {} s", TIMEOUT.as_secs()));
    };
    let (head, body) = sent.map_err(|error| error.to_string())?.into_parts();
    timeout(BODY_TIMEOUT, Limited::new(body, BODY_BYTES).collect())
        .await
        .ok();
    let retry_after = head.headers.get(RETRY_AFTER);
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
    Ok(Answer {
        status: head.status,
        retry_after: seconds.map(Duration::from_secs),
    })
}

fn sign(secret: &str, message: &Message, seconds: i64) -> Option<String> {
    let key = BASE64_STANDARD
        .decode(secret.strip_prefix("whsec_")?)
        .ok()?;
    let mut mac = Hmac::<Sha256>::new_from_slice(&key).ok()?;
    mac.update(format!("{}.{seconds}.", message.id).as_bytes());
    mac.update(message.body.as_bytes());
    let tag = mac.finalize().into_bytes();
    Some(format!("v1,{}", BASE64_STANDARD.encode(tag)))
}
