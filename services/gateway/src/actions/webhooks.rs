//! Putting, listing and deleting webhooks. The leader delivers to them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use daybook_api::{
    ApiError, Code, DeliveryArg, DeliveryQuery, NewWebhook, Page, Paging, StoredWebhook,
    WebhookView,
    action::{DeleteWebhook, ListDeliveries, ListWebhooks, PutWebhook},
};
use daybook_domain::{
    NetworkPolicy, Subscription, Target, WebhookDelivery, WebhookFormat, WebhookName, limit,
};
use daybook_store::{Endpoint, SecretKey, WebhookRow};
use daybook_telemetry::now;
use serde_json::json;
use url::Url;

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::check_size,
    paging::{after_id, page_size, read_cursor},
};
use crate::failure::{Failure, Result, require};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

impl Handle for PutWebhook {
    fn subject(new: &NewWebhook) -> Subject {
        let details = json!({"origin": origin_of(&new.url), "types": new.types});
        Subject::named(&new.name).with_details(&details)
    }

    async fn handle(call: &Call, new: NewWebhook) -> Result<StoredWebhook> {
        let key = call.gateway.require_secret_key("webhooks")?;
        let url = check_url(call, &new.url).await?;
        let subscription = Subscription {
            types: new.types,
            format: new.format.unwrap_or_default(),
        };
        check_types(&subscription)?;
        let name = new.name;
        // A repeat must give the same secret, and its receipt must not hold that in the clear.
        let place = format!("{}/receipt of {name}", call.tenant());
        let put = async |call: Call| {
            let all = call.store().lock_webhooks(call.tenant()).await?;
            let old = all.iter().find(|webhook| webhook.name == name);
            require(old.is_some() || all.len() < limit::WEBHOOKS, || {
                Code::QueueFull.because(format!("the tenant has {} webhooks", limit::WEBHOOKS))
            })?;
            let kept = old.filter(|_| new.rotate_secret != Some(true));
            let (secret, sealed_answer) = match kept.and_then(|old| old.endpoint(key)) {
                Some(kept) => (kept.secret, None),
                None => {
                    let random = BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
                    let secret = format!("whsec_{random}");
                    let sealed = key.seal(&place, &secret);
                    (secret, Some(sealed))
                }
            };
            let endpoint = Endpoint { url, secret };
            call.store()
                .put_webhook(key, call.tenant(), &name, &subscription, &endpoint, now())
                .await?;
            Ok(sealed_answer)
        };
        let sealed_answer = call.once(put).await?;
        Ok(StoredWebhook {
            secret: sealed_answer.and_then(|sealed| key.open(&place, &sealed)),
            name,
        })
    }
}

impl Handle for ListWebhooks {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<WebhookView>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let mut rows = call.store().webhooks(call.tenant()).await?;
        rows.retain(|row| row.name.as_str() > after);
        let page = Page::of(rows, limit, |row| row.name.to_string());
        Ok(page.map(|row| view(row, call.gateway.secret_key.as_ref())))
    }
}

impl Handle for ListDeliveries {
    async fn handle(call: &Call, arg: DeliveryArg) -> Result<Page<WebhookDelivery>> {
        let query = match arg {
            DeliveryArg::Query(query) => query,
            DeliveryArg::Name(name) => DeliveryQuery {
                name,
                cursor: None,
                limit: None,
            },
        };
        let limit = page_size(query.limit)?;
        let before = read_cursor(query.cursor.as_deref())?.unwrap_or(u64::MAX);
        let store = call.store();
        let all = store.webhooks(call.tenant()).await?;
        let webhook = all.iter().find(|webhook| webhook.name == query.name);
        let key = webhook.ok_or_else(unknown)?.key;
        let rows = store.webhook_deliveries(key, before, limit + 1).await?;
        let page = Page::of(rows, limit, |(number, _)| number.to_string());
        Ok(page.map(|(_, delivery)| delivery))
    }
}

impl Handle for DeleteWebhook {
    fn subject(name: &WebhookName) -> Subject {
        Subject::named(name)
    }

    async fn handle(call: &Call, name: WebhookName) -> Result<()> {
        let delete = async |call: Call| {
            call.store().lock_webhooks(call.tenant()).await?;
            let existed = call.store().delete_webhook(call.tenant(), &name).await?;
            require(existed, unknown)
        };
        call.once(delete).await
    }
}

fn check_types(subscription: &Subscription) -> Result<()> {
    check_size("types", &subscription.types, limit::ARGUMENT_BYTES)?;
    require(!subscription.types.is_empty(), || {
        Code::Invalid.at("types", "name at least one, or `*` for all")
    })?;
    match subscription.unknown_type() {
        Some(unknown) => {
            let why = format!("{unknown:?} is no event's type; write it as in `turn.ended`");
            Err(Code::Invalid.at("types", why).into())
        }
        None => Ok(()),
    }
}

/// Returns it as it will be sent to. Each delivery checks again, since a name and a `network` can
/// change.
async fn check_url(call: &Call, text: &str) -> Result<String> {
    let invalid = |why| Failure::from(Code::Invalid.at("url", why));
    check_size("url", &text, limit::URL_BYTES)?;
    let url = Url::parse(text).ok();
    let Some(mut url) = url.filter(daybook_domain::is_http) else {
        return Err(invalid("must begin with https:// or http://"));
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(
            "must hold no user or password; check the signature",
        ));
    }
    url.set_fragment(None);
    let host = url.host_str().zip(url.port_or_known_default());
    let target = host.and_then(|(host, port)| Target::new(host, port));
    let target = target.ok_or_else(|| invalid("has no valid host"))?;

    let policy = NetworkPolicy::of_tenant(call.tenant_network());
    let forbidden = |why| Code::Forbidden.at("url", why);
    policy.judge_unattended(&target).map_err(forbidden)?;
    let lookup = tokio::net::lookup_host(target.to_string());
    if let Ok(Ok(addresses)) = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        let verdicts = addresses.map(|address| policy.check_address(&target, address.ip()));
        // One address that is allowed will do.
        let best = verdicts.reduce(std::result::Result::or);
        best.transpose().map_err(forbidden)?;
    }
    Ok(url.into())
}

fn view(row: WebhookRow, key: Option<&SecretKey>) -> WebhookView {
    let endpoint = key.and_then(|key| row.endpoint(key));
    let url = endpoint.and_then(|endpoint| match row.subscription.format {
        WebhookFormat::Cloudevents => Some(endpoint.url),
        WebhookFormat::Slack => origin_of(&endpoint.url),
    });
    WebhookView {
        name: row.name,
        url,
        types: row.subscription.types,
        format: row.subscription.format,
        disabled: row.fault.is_some(),
        fault: row.fault,
        failing_since: row.failing_since,
        updated_at: row.updated_at,
    }
}

/// The path of a chat's URL is its password.
fn origin_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.origin().ascii_serialization())
}

fn unknown() -> ApiError {
    Code::NoWebhook.because("no such webhook")
}
