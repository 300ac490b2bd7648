//! Sends one webhook the next events of one log.

use std::{sync::Arc, time::Duration};

use daybook_api::cloud_event;
use daybook_domain::{
    AuditEntry, Fault, LogName, NetworkPolicy, Requester, Seq, Stored, WebhookDelivery,
    WebhookFormat, chat_text, to_json,
};
use daybook_proxy::Client;
use daybook_store::{Endpoint, Error, PAGE_EVENTS, Result, WebhookProgress, WebhookWork};
use daybook_telemetry::now;
use hyper::StatusCode;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::request::{self, Message};
use crate::projector::Projector;

/// After this, the webhook's other logs get their turn. It is also how soon a purge, or a change to
/// the webhook or to the tenant's `network`, takes effect.
const TURN: Duration = Duration::from_millis(250);
const UNREADABLE_PAUSE: Duration = Duration::from_mins(5);
/// An endpoint that gave no answer is spared every other log's try for this long.
const UNREACHABLE_PAUSE: Duration = Duration::from_secs(1);
/// In the audit trail.
const DISABLE: &str = "webhooks:disable";

struct Courier {
    projector: Arc<Projector>,
    work: WebhookWork,
    client: Client,
}

/// Returns the client, with its connection.
pub async fn deliver(projector: Arc<Projector>, work: WebhookWork, client: Client) -> Client {
    let mut courier = Courier {
        projector,
        work,
        client,
    };
    if let Err(error) = courier.deliver().await {
        let WebhookWork { webhook, log, .. } = &courier.work;
        tracing::warn!(webhook = %webhook.name, log = %log.name, %error, "a delivery is put off");
        // Or it would come first again, at once.
        let put_off = WebhookProgress {
            position: courier.work.position,
            retry_at: Some(now().plus(UNREADABLE_PAUSE)),
            ..WebhookProgress::default()
        };
        if error.is_transient() || courier.save(&put_off).await.is_err() {
            sleep(TURN).await;
        }
    }
    courier.client
}

impl Courier {
    async fn deliver(&mut self) -> Result<()> {
        let key = self.projector.secret_key.as_ref();
        let Some(endpoint) = key.and_then(|key| self.work.webhook.endpoint(key)) else {
            let why = "it was not stored under this projector's DAYBOOK_SECRET_KEY";
            return self.disable(why).await;
        };
        let WebhookWork {
            log,
            position,
            through,
            failures,
            ..
        } = &self.work;
        // After a failure, the next event is the one to try.
        let page = if *failures > 0 { 1 } else { PAGE_EVENTS };
        let store = &self.projector.outbound_store;
        let events = store.events(log.key, *position, *through, page);
        let events = events.await?;
        let last = events.last().map_or(*through, |last| last.seq);

        let began = Instant::now();
        for event in &events {
            // Another projector may be sending these by now.
            if !self.projector.condition.leads() {
                sleep(TURN).await;
                return Ok(());
            }
            let Some(message) = self.message(event).await? else {
                continue;
            };
            if !self.send(&endpoint, event, message).await? || began.elapsed() > TURN {
                return Ok(());
            }
        }
        if self.work.position == last {
            return Ok(());
        }
        let passed_over = WebhookProgress {
            position: last,
            ..WebhookProgress::default()
        };
        self.save(&passed_over).await
    }

    /// `None` for an event that the webhook is not to get.
    async fn message(&self, event: &Stored) -> Result<Option<Message>> {
        let subscription = &self.work.webhook.subscription;
        let log = &self.work.log.name;
        if !subscription.wants(&event.kind) {
            return Ok(None);
        }
        let (content_type, body) = match subscription.format {
            WebhookFormat::Cloudevents => ("application/cloudevents+json", cloud_event(log, event)),
            WebhookFormat::Slack => {
                let Some(text) = self.chat_text(event).await? else {
                    return Ok(None);
                };
                let body = json!({"text": text, "unfurl_links": false, "unfurl_media": false});
                ("application/json", to_json(&body))
            }
        };
        Ok(Some(Message {
            id: WebhookDelivery::id_of(log, event),
            content_type,
            body,
        }))
    }

    async fn chat_text(&self, event: &Stored) -> Result<Option<String>> {
        let log = &self.work.log.name;
        let Some(recorded) = event.decode()? else {
            return Ok(None);
        };
        let row = match log {
            LogName::Session(name) => self.projector.outbound_store.session(name).await?,
            LogName::Task(..) | LogName::Pane(..) => None,
        };
        let session = row.as_ref().map(|row| &row.session);
        let link = self.projector.config.link_to(log);
        Ok(chat_text(log, session, &recorded.event, &link))
    }

    /// Returns whether the endpoint took it.
    async fn send(
        &mut self,
        endpoint: &Endpoint,
        event: &Stored,
        message: Message,
    ) -> Result<bool> {
        let network = self.work.tenant.network_or_default(self.projector.is_dev);
        let policy = NetworkPolicy::of_tenant(network);
        let id = message.id.clone();
        let time = now();
        let answer = request::post(&mut self.client, endpoint, &policy, message, time).await;
        let now = now();
        let status = answer.as_ref().ok().map(|answer| answer.status);
        let error = match &answer {
            Ok(answer) => answer.problem(),
            Err(error) => Some(error.clone()),
        };
        let delivery = WebhookDelivery {
            time,
            id,
            event: format!("{}:{}", self.work.log.name.id(), event.seq),
            r#type: event.kind.to_string(),
            attempt: self.work.failures + 1,
            ok: error.is_none(),
            status: status.map(|status| status.as_u16()),
            error: error.clone(),
            duration_ms: now.since(time).as_millis() as u64,
        };
        let Some(error) = error else {
            self.work.position = event.seq;
            self.work.failures = 0;
            self.work.webhook.failing_since = None;
            let delivered = WebhookProgress {
                position: event.seq,
                delivery: Some(delivery),
                ..WebhookProgress::default()
            };
            self.save(&delivered).await?;
            return Ok(true);
        };

        let asked = answer.ok().and_then(|answer| answer.retry_after);
        let retry_at = now.plus(delivery.retry_delay(asked));
        let failed = WebhookProgress {
            position: Seq(event.seq.0 - 1),
            delivery: Some(delivery),
            retry_at: Some(retry_at),
            rest_until: match status {
                Some(StatusCode::TOO_MANY_REQUESTS) => Some(retry_at),
                Some(_) => None,
                None => Some(now.plus(UNREACHABLE_PAUSE)),
            },
        };
        self.save(&failed).await?;
        let patience = self.projector.config.projector.webhook_failure_timeout;
        let failing_since = self.work.webhook.failing_since;
        if status == Some(StatusCode::GONE) {
            self.disable(&error).await?;
        } else if failing_since.is_some_and(|since| now.since(since) >= patience) {
            let why = format!("it has taken nothing for too long; last, {error}");
            self.disable(&why).await?;
        }
        Ok(false)
    }

    async fn save(&self, progress: &WebhookProgress) -> Result<()> {
        let store = &self.projector.outbound_store;
        store
            .note_webhook_progress(&self.work, progress, now())
            .await
    }

    async fn disable(&self, why: &str) -> Result<()> {
        let webhook = &self.work.webhook;
        let fault = Fault::new("webhook", why);
        let target = Some(webhook.name.to_string());
        let entry = AuditEntry {
            details: Some(daybook_domain::Json::of(&fault)),
            ..AuditEntry::new(&Requester::internal("webhooks"), DISABLE, target, now())
        };
        let disable = async |store: daybook_store::Store| {
            if store.disable_webhook(webhook, &fault).await? {
                tracing::warn!(tenant = %webhook.tenant, name = %webhook.name, why, "a webhook is disabled");
                store.audit(&webhook.tenant, &entry).await?;
            }
            Ok::<_, Error>(())
        };
        self.projector.outbound_store.transaction(disable).await
    }
}
