//! A client that approves whatever waits.

use daybook_tests::prelude::*;

use super::{Clients, PAUSE};

pub async fn work(clients: &Clients) {
    loop {
        let pending = clients
            .call("/api/v2/interactions:listPending", json!({}))
            .await
            .data();
        for asked in pending["items"].as_array().unwrap() {
            let session = clients.gateways[0].session(asked["sessionId"].as_str().unwrap());
            let approval = json!({"id": asked["id"], "decision": "approved"});
            let answer = clients
                .call(&session.path("interactions:respond"), approval)
                .await;
            if answer.code() == 0 {
                let mut told = clients.told.borrow_mut();
                told.approvals.push((session.id, asked["id"].clone()));
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}
