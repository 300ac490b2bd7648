//! A client that changes a role, which a gateway commits, and shares sessions, which the leader
//! does. It gives some requests up after one try, repeats some, and asks for some that are refused.

use daybook_tests::prelude::*;
use rand::seq::IteratorRandom;

use super::{Clients, PAUSE};
use crate::campaign::script::new_tag;

/// No task has it.
pub const AUDITED_ROLE: &str = "audited";

/// No two that are asked for are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Role { max_sessions: u64 },
    Share { session: String, email: String },
    Cap { session: String, cents: u64 },
}

impl Change {
    pub fn of_cap(session: &str, max_usd: f64) -> Self {
        Self::Cap {
            session: session.into(),
            cents: (max_usd * 100.0).round() as u64,
        }
    }
}

pub async fn work(clients: &Clients) {
    for number in (1..).take_while(|_| !clients.stopping.get()) {
        let role = json!({"name": AUDITED_ROLE, "maxSessions": number});
        let change = Change::Role {
            max_sessions: number,
        };
        ask_for(clients, change, "/api/v2/roles:put", &role).await;

        if let Some(session) = any_session(clients) {
            let email = format!("person{number}@example.com");
            let mut share = json!({"people": {&email: "view"}});
            if number % 4 == 0 {
                // The leader refuses it, since privacy never changes.
                share["access"] = "private".into();
            }
            let path = session.path("session:share");
            let session = session.id;
            ask_for(clients, Change::Share { session, email }, &path, &share).await;
        }
        tokio::time::sleep(2 * PAUSE).await;
    }
}

async fn ask_for(clients: &Clients, change: Change, path: &str, arg: &Value) {
    let key = new_tag();
    let first = clients.try_once(&key, path, arg).await;
    let answer = if rand::random_bool(0.5) {
        Ok(clients.call_under(&key, path, arg).await)
    } else {
        first
    };
    match answer {
        Ok(answer) if arg["access"] == "private" => drop(answer.refused(40001)),
        Ok(answer) => {
            answer.data();
            clients.told.borrow_mut().changes.push(change);
        }
        // Only the checker finds out whether it was made.
        Err(_) => {}
    }
}

fn any_session(clients: &Clients) -> Option<Session> {
    let told = clients.told.borrow();
    let id = told.sessions.keys().choose(&mut rand::rng())?;
    Some(clients.gateways[0].session(id))
}
