//! The users of a NATS server that Daybook runs on, and what each may do.

use daybook_domain::{PoolId, TenantId};
use serde_json::{Value, json};

use crate::{
    streams::{EVENTS, work_stream},
    subject,
};

pub enum User {
    /// The gateway and the projector, which are trusted with everything.
    Services,
    /// The runners of one pool.
    Pool(PoolId),
    /// A tenant's bots. NATS can grant a consumer only by its whole name, so their names are listed
    /// here.
    Subscriber {
        tenant: TenantId,
        consumers: Vec<String>,
        feeds: Vec<&'static str>,
    },
}

/// How the server knows a user.
pub enum Login {
    Password(String),
    Nkey(String),
    /// By a client certificate in the user's name, with the server's `verify_and_map`.
    Certificate,
}

impl User {
    pub fn name(&self) -> String {
        match self {
            Self::Services => "daybook".into(),
            Self::Pool(pool) => format!("pool-{pool}"),
            Self::Subscriber { tenant, .. } => format!("tenant-{tenant}"),
        }
    }

    /// Its entry in a list of `users` in the server's configuration, which may be JSON.
    pub fn entry(&self, login: &Login) -> Value {
        let mut entry = match login {
            Login::Password(password) => json!({"user": self.name(), "password": password}),
            Login::Nkey(public_key) => json!({"nkey": public_key}),
            Login::Certificate => json!({"user": self.name()}),
        };
        match self {
            Self::Services => {}
            Self::Pool(pool) => entry["permissions"] = of_pool(pool),
            Self::Subscriber {
                tenant,
                consumers,
                feeds,
            } => {
                entry["permissions"] = of_subscriber(tenant, consumers, feeds);
            }
        }
        entry
    }
}

fn of_pool(pool: &PoolId) -> Value {
    let mut publish = vec![subject::from_pool(pool), subject::store(pool)];
    publish.extend(pull_subjects(&work_stream(pool), "*"));
    json!({
        "publish": {"allow": publish},
        "subscribe": {"allow": [format!("{}.>", subject::to_pool(pool))]},
        "allow_responses": {"max": 1, "expires": "5m"},
    })
}

fn of_subscriber(tenant: &TenantId, consumers: &[String], feeds: &[&str]) -> Value {
    let own = |feed: &&str| subject::whole_feed(feed, tenant.as_str());
    let own_events: Vec<_> = feeds.iter().map(own).collect();
    let mut publish = vec![subject::RPC.to_owned()];
    for name in consumers {
        let consumer = format!("{tenant}~{name}");
        // The server checks that a consumer's filter is the one in the subject that creates it.
        for filter in &own_events {
            publish.push(format!(
                "$JS.API.CONSUMER.CREATE.{EVENTS}.{consumer}.{filter}"
            ));
        }
        publish.push(format!("$JS.API.CONSUMER.INFO.{EVENTS}.{consumer}"));
        publish.push(format!("$JS.API.CONSUMER.DELETE.{EVENTS}.{consumer}"));
        publish.extend(pull_subjects(EVENTS, &consumer));
    }
    let mut subscribe = own_events;
    subscribe.push(format!("_INBOX_{tenant}.>"));
    json!({"publish": {"allow": publish}, "subscribe": {"allow": subscribe}})
}

/// What it takes to pull from a consumer and to acknowledge.
fn pull_subjects(stream: &str, consumer: &str) -> [String; 3] {
    [
        format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
        format!("$JS.ACK.{stream}.{consumer}.>"),
        format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
    ]
}
