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
    /// A tenant's bots. NATS can grant a consumer only by its whole name, so their names are listed here.
    Subscriber {
        tenant: TenantId,
        consumers: Vec<String>,
    },
}

impl User {
    pub fn name(&self) -> String {
        match self {
            Self::Services => "daybook".into(),
            Self::Pool(pool) => format!("pool-{pool}"),
            Self::Subscriber { tenant, .. } => format!("tenant-{tenant}"),
        }
    }

    /// The `authorization` block of the server's configuration, which may be JSON.
    pub fn authorization<'a>(users: impl IntoIterator<Item = (&'a Self, &'a str)>) -> Value {
        let entry = |(user, password): (&Self, &str)| {
            let mut entry = json!({"user": user.name(), "password": password});
            user.permissions()
                .into_iter()
                .for_each(|permissions| entry["permissions"] = permissions);
            entry
        };
        json!({"users": users.into_iter().map(entry).collect::<Vec<_>>()})
    }

    fn permissions(&self) -> Option<Value> {
        let pulling = |stream: &str, consumer: &str| {
            [
                format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
                format!("$JS.ACK.{stream}.{consumer}.>"),
                format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
            ]
        };
        match self {
            Self::Services => None,
            Self::Pool(pool) => Some(json!({
                "publish": {"allow": ([&[subject::from_pool(pool), subject::store(pool)][..], &pulling(&work_stream(pool), "*")].concat())},
                "subscribe": {"allow": [format!("{}.>", subject::to_pool(pool))]},
                "allow_responses": {"max": 1, "expires": "5m"},
            })),
            Self::Subscriber { tenant, consumers } => {
                let own = subject::all_events(tenant.as_str());
                let mut publish = vec![subject::RPC.to_owned()];
                for consumer in consumers.iter().map(|name| format!("{tenant}~{name}")) {
                    // The server checks that a consumer's filter is the one in the subject that creates it.
                    publish.extend(own.iter().map(|filter| {
                        format!("$JS.API.CONSUMER.CREATE.{EVENTS}.{consumer}.{filter}")
                    }));
                    publish.extend(
                        ["INFO", "DELETE"]
                            .map(|verb| format!("$JS.API.CONSUMER.{verb}.{EVENTS}.{consumer}")),
                    );
                    publish.extend(pulling(EVENTS, &consumer));
                }
                let subscribe = [&own[..], &[format!("_INBOX_{tenant}.>")]].concat();
                Some(json!({"publish": {"allow": publish}, "subscribe": {"allow": subscribe}}))
            }
        }
    }
}
