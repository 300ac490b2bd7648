//! The users of a NATS server that Daybook runs on, and what each may do.

use daybook_domain::PoolId;
use serde_json::{Value, json};

use crate::{streams::work_stream, subject};

pub enum User {
    /// The gateway and the projector, which are trusted with everything.
    Services,
    /// The runners of one pool.
    Pool(PoolId),
}

impl User {
    pub fn name(&self) -> String {
        match self {
            Self::Services => "daybook".into(),
            Self::Pool(pool) => format!("pool-{pool}"),
        }
    }

    /// An entry of `authorization.users` in the server's configuration, which may be JSON.
    pub fn entry(&self, password: &str) -> Value {
        let mut entry = json!({"user": self.name(), "password": password});
        if let Self::Pool(pool) = self {
            let work = work_stream(pool);
            entry["permissions"] = json!({
                "publish": {"allow": [
                    subject::from_pool(pool),
                    subject::supply(pool),
                    format!("$JS.API.CONSUMER.MSG.NEXT.{work}.*"),
                    format!("$JS.ACK.{work}.>"),
                    format!("$JS.ACK.*.*.{work}.>"),
                ]},
                "subscribe": {"allow": [format!("{}.>", subject::to_pool(pool))]},
                "allow_responses": {"max": 1, "expires": "5m"},
            });
        }
        entry
    }
}
