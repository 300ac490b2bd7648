//! How many hosts a run's proxy asks about and reports. Each host is a server of the test.

use daybook_tests::prelude::*;
use tokio::net::TcpListener;

use super::{set_network, silent_server};

/// By default, it would not use the proxy for loopback.
pub const CURL: &str = "curl --silent --noproxy '' --output /dev/null --write-out '%{http_code} '";

#[tokio::test]
async fn a_turn_has_100_events_of_refused_hosts() {
    let stack = Stack::start().await;
    set_network(&stack, "listed", &[]).await;
    let session = stack.session().await;
    let mut servers = Vec::new();
    let mut script = format!("sh {}", CURL.replace("--output /dev/null", "--head"));
    for number in 1..=101 {
        let server = TcpListener::bind(format!("127.0.0.{number}:0"))
            .await
            .unwrap();
        script += &format!(" http://{}/", server.local_addr().unwrap());
        servers.push(server);
    }

    for turns in [1, 2] {
        let turn = session.run(&script).await;
        assert_eq!(
            turn["text"].to_string().matches("HTTP/1.1 403").count(),
            101
        );
        assert_eq!(session.events().await.count("network.refused"), turns * 100);
    }
}

#[tokio::test]
async fn a_ninth_host_is_refused_while_eight_wait_for_approval() {
    let stack = Stack::start().await;
    set_network(&stack, "ask", &[]).await;
    let session = stack.session().await;
    let mut servers = Vec::new();
    let mut requests = Vec::new();
    for _ in 0..9 {
        let (server, address) = silent_server().await;
        // Only a name is asked about.
        requests.push(format!(
            "{CURL} http://{}/",
            address.replace("127.0.0.1", "localhost")
        ));
        servers.push(server);
    }
    let ninth = requests.pop().unwrap();
    let pending = async || {
        session
            .just("interactions:listPending")
            .await
            .as_array()
            .unwrap()
            .len()
    };

    session
        .submit(&format!("sh {} & wait", requests.join(" & ")))
        .await;
    until("eight approvals", async || pending().await == 8).await;

    assert_eq!(session.shell(&ninth).await, "403 ");
    assert_eq!(pending().await, 8);
}
