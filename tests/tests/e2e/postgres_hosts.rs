//! Which server a database URL leads to: several hosts, standbys, and hosts that say nothing.

use std::time::Duration;

use daybook_store::Store;
use daybook_tests::prelude::*;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// A stack whose Postgres has a standby that has stopped replaying. Only the primary has the tenant
/// `recent`.
async fn with_stale_standby() -> (Stack, Postgres) {
    let mut stack = Stack::servers("").await;
    stack.postgres = Postgres::with_files(&stack.path("primary"), &[]).await;
    stack.start_services().await;
    let standby = stack.postgres.standby(&stack.path("standby")).await;
    standby.execute("select pg_wal_replay_pause()").await;
    stack.api.ok("tenants:put", json!({"id": "recent"})).await;
    assert_eq!(standby.count("tenants where id = 'recent'").await, 0);
    for services in [&mut stack.gateways, &mut stack.projectors] {
        services.clear();
    }
    (stack, standby)
}

fn url_of(ports: &[u16], parameters: &str) -> String {
    let hosts: Vec<_> = ports
        .iter()
        .map(|port| format!("127.0.0.1:{port}"))
        .collect();
    let hosts = hosts.join(",");
    format!("postgres://daybook@{hosts}/postgres?{parameters}")
}

async fn is_on_primary(store: &Store) -> Result<bool, daybook_store::Error> {
    Ok(store.tenant(&"recent".parse().unwrap()).await?.is_some())
}

async fn start_on(stack: &mut Stack, url: String) {
    stack.env = vec![("DAYBOOK_DATABASE_URL", url)];
    stack.add_projector();
    stack.api = stack.add_gateway().await;
}

/// Returns a port that leads to the current target. As with DNS, open connections stay.
async fn movable_address(target: watch::Receiver<u16>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let port = *target.borrow();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                client.set_nodelay(true)?;
                server.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    port
}

#[tokio::test]
async fn target_session_attrs_chooses_among_the_hosts() {
    let (stack, standby) = with_stale_standby().await;
    let primary = stack.postgres.port;
    let standby = standby.port;
    let closed = free_port();

    for (ports, target, expects_primary) in [
        ([standby, primary], "", Some(true)),
        ([closed, primary], "", Some(true)),
        ([standby, closed], "", None),
        ([standby, primary], "any", Some(false)),
        ([primary, standby], "any", Some(true)),
        ([standby, primary], "read-write", Some(true)),
        ([standby, primary], "primary", Some(true)),
        ([standby, closed], "primary", None),
        ([primary, standby], "read-only", Some(false)),
        ([primary, standby], "standby", Some(false)),
        ([primary, closed], "standby", None),
        ([primary, standby], "prefer-standby", Some(false)),
        ([primary, closed], "prefer-standby", Some(true)),
    ] {
        let url = url_of(&ports, &format!("target_session_attrs={target}"));
        let reached = is_on_primary(&Store::new(&url, 1).unwrap()).await;
        assert_eq!(reached.ok(), expects_primary, "{url}");
    }

    let store = Store::new(&url_of(&[standby, closed], ""), 1).unwrap();
    assert_mentions!(
        store.ping().await.unwrap_err(),
        &format!("port {standby}: it is a standby"),
        &format!("port {closed}: Connection refused")
    );
}

#[tokio::test]
async fn a_primary_that_turns_read_only_is_left_once_another_can_write() {
    let (stack, standby) = with_stale_standby().await;
    let store = Store::new(&url_of(&[stack.postgres.port, standby.port], ""), 1).unwrap();
    let read_only = "options=-c%20default_transaction_read_only%3Don";
    let fenced = Store::new(&url_of(&[standby.port, stack.postgres.port], read_only), 1).unwrap();
    assert!(is_on_primary(&fenced).await.unwrap());
    assert!(is_on_primary(&store).await.unwrap());

    for sql in [
        "alter system set default_transaction_read_only = on",
        "select pg_reload_conf()",
    ] {
        stack.postgres.execute(sql).await;
    }
    standby.execute("select pg_promote()").await;
    standby
        .execute("delete from tenants where id = 'recent'")
        .await;

    until("a connection to the new primary", async || {
        !is_on_primary(&store).await.unwrap()
    })
    .await;
}

#[tokio::test]
async fn services_come_back_after_their_address_has_led_to_a_standby() {
    for parameters in ["", "target_session_attrs=any"] {
        let (mut stack, standby) = with_stale_standby().await;
        let target = watch::Sender::new(stack.postgres.port);
        let address = movable_address(target.subscribe()).await;
        start_on(&mut stack, url_of(&[address], parameters)).await;
        let session = stack.session().await;

        target.send_replace(standby.port);
        let disconnect = "select pg_terminate_backend(pid) from pg_stat_activity
                          where application_name = 'daybook'";
        stack.postgres.execute(disconnect).await;
        let mut stale_reads = 0;
        for _ in 0..40 {
            if session.call("session:read", json!({})).await.code() == 40401 {
                stale_reads += 1;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(stale_reads > 0, !parameters.is_empty());
        target.send_replace(stack.postgres.port);

        until("reads from the primary", async || {
            let reads = (0..16).map(|_| session.call("session:read", json!({})));
            let answers = futures::future::join_all(reads).await;
            answers.iter().all(|answer| answer.code() == 0)
        })
        .await;
        until("the standby to be left", async || {
            stack.api.call("roles:put", json!({"name": "r"})).await;
            let ours = "pg_stat_activity where application_name = 'daybook'";
            standby.count(ours).await == 0
        })
        .await;
        assert_eq!(session.run("say back").await["text"], "back");
    }
}

#[tokio::test]
async fn a_host_that_accepts_and_says_nothing_is_passed_over() {
    let mut stack = Stack::servers("").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = listener.local_addr().unwrap().port();
    let ports = [silent, stack.postgres.port];

    let alone = Store::new(&url_of(&[silent], "connect_timeout=1"), 1).unwrap();
    assert_mentions!(alone.ping().await.unwrap_err(), "no answer in 1s");

    // A caller that gives up sooner than `connect_timeout` gets through the next time.
    let store = Store::new(&url_of(&ports, "connect_timeout=0"), 1).unwrap();
    let hurried = tokio::time::timeout(Duration::from_millis(200), store.ping());
    assert!(hurried.await.is_err());
    let again = tokio::time::timeout(TIMEOUT, store.ping());
    again.await.unwrap().unwrap();

    start_on(&mut stack, url_of(&ports, "connect_timeout=1")).await;
    stack.session().await;
}

#[tokio::test]
async fn replicas_that_wait_to_migrate_leave_a_pooler_its_connections() {
    let stack = Stack::servers("").await;
    let holder = stack.postgres.connect().await;
    let lock = "begin; select pg_advisory_xact_lock(hashtext('daybook migrations'))";
    holder.batch_execute(lock).await.unwrap();
    let store = Store::new(&stack.postgres.url, 2).unwrap();
    let migration = tokio::spawn(async move { store.try_migrate().await });

    until("a try that has ended its transaction", async || {
        let between_tries = "pg_stat_activity where state = 'idle' and query = 'ROLLBACK'";
        stack.postgres.count(between_tries).await > 0
    })
    .await;
    assert!(!migration.is_finished());

    holder.batch_execute("commit").await.unwrap();
    migration.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_service_that_starts_on_a_read_only_database_waits() {
    let mut stack = Stack::servers("").await;
    stack.env = vec![("DAYBOOK_DATABASE_URL", stack.postgres.direct_url.clone())];
    let admin = stack.postgres.connect().await;
    let set = |value| format!("alter user daybook set default_transaction_read_only = {value}");
    admin.batch_execute(&set("on")).await.unwrap();

    stack.add_projector();
    until("a complaint", async || {
        stack.projectors[0].log().contains("read-only")
    })
    .await;
    admin.batch_execute(&set("off")).await.unwrap();

    stack.api = stack.add_gateway().await;
    stack.session().await;
}
