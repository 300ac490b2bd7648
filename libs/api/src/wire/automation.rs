//! Webhooks and schedules.

use daybook_domain::{
    Fault, Millis, RoleName, ScheduleName, ScheduleRun, WebhookFormat, WebhookName,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewWebhook {
    pub name: WebhookName,
    /// One that the tenant's `network` allows.
    pub url: String,
    /// Event types without `daybook.`, such as `turn.ended`, `pullRequest.*` or `*`.
    pub types: Vec<String>,
    pub format: Option<WebhookFormat>,
    /// Gives a webhook that exists a new secret.
    pub rotate_secret: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookView {
    pub name: WebhookName,
    /// For a chat, only its origin. Absent if it was stored under another `DAYBOOK_SECRET_KEY`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub types: Vec<String>,
    pub format: WebhookFormat,
    /// Put it again to enable it. It then gets all that it has missed.
    pub disabled: bool,
    /// Why it is disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// Since when every try has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Millis>,
    pub updated_at: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StoredWebhook {
    pub name: WebhookName,
    /// Signs its deliveries. It is given only when it is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// A webhook's name, or an object with it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a webhook's name, or an object with its name")]
pub enum DeliveryArg {
    Name(WebhookName),
    Query(DeliveryQuery),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeliveryQuery {
    pub name: WebhookName,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleView {
    pub name: ScheduleName,
    pub cron: String,
    pub time_zone: String,
    pub role: RoleName,
    pub text: String,
    /// Who put it, and owns its tasks.
    pub owner: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_at: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<ScheduleRun>,
}
