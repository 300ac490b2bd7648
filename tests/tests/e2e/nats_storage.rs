//! NATS servers and accounts that have less storage than the stream of events asks for, or that
//! require every stream to have a `max_bytes`.

use std::time::Duration;

use daybook_bus::{Bus, streams::EVENTS};
use daybook_tests::prelude::*;

const MIB: i64 = 1 << 20;
const PLENTY: u64 = 1 << 40;

/// A server's settings, in which Daybook's account has these JetStream limits.
fn account_with(stack: &Stack, limits: &str) -> String {
    let account = Nats::users(&stack.path(""), &["--format", "account"]);
    let account = account.replace(r#""enabled""#, &format!("{{max_mem: 0, {limits}}}"));
    format!("accounts {{\n{account}\n}}")
}

async fn stack_with(limits: &str, server_storage: u64) -> Stack {
    let mut stack = Stack::servers("").await;
    let settings = account_with(&stack, limits);
    stack.nats = Nats::start_with(&stack.path(""), &[], &settings, server_storage).await;
    stack
}

/// Returns the size that the stream got.
async fn ensure_events(bus: &Bus, max_bytes: i64, replicas: usize) -> i64 {
    let week = Duration::from_hours(7 * 24);
    bus.ensure_event_stream(week, max_bytes, replicas)
        .await
        .unwrap();
    let stream = bus.jetstream().get_stream(EVENTS).await.unwrap();
    stream.cached_info().config.max_bytes
}

/// Fills the stream of events past its size, and then queues work in each of four pools.
async fn work_fits_beside_full_events(bus: &Bus, size: i64, replicas: usize) {
    let jetstream = bus.jetstream();
    let publish = async |subject: String, bytes: usize| {
        let sent = jetstream.publish(subject, vec![b'x'; bytes].into()).await;
        sent.unwrap().await.unwrap();
    };
    for _ in 0..size / 100_000 + 10 {
        publish("daybook.events.t.s.filler".into(), 100_000).await;
    }
    for pool in ["a", "b", "c", "d"] {
        let adapter = "demo".parse().unwrap();
        bus.ensure_work_queue(&pool.parse().unwrap(), &adapter, replicas)
            .await
            .unwrap();
        for session in 0..100 {
            publish(format!("daybook.v1.work.{pool}.demo.t.s{session}"), 100).await;
        }
    }
}

#[tokio::test]
async fn the_streams_fit_into_whatever_limits_them() {
    let required = "max_bytes_required: true";
    for (limits, server_storage, max_bytes) in [
        ("max_file: 16MB", PLENTY, 1024 * MIB),
        ("max_file: 16MB", PLENTY, 16 * MIB),
        ("max_file: 16MB", PLENTY, -1),
        (&format!("max_file: 16MB, {required}"), PLENTY, 1024 * MIB),
        (
            "max_file: -1, disk_max_stream_bytes: 16MB",
            PLENTY,
            64 * MIB,
        ),
        ("max_file: -1", 16 << 20, 1024 * MIB),
        ("max_file: -1", 16 << 20, 16 * MIB),
        (&format!("max_file: -1, {required}"), 16 << 20, -1),
    ] {
        println!("{limits}; {server_storage} on the server; {max_bytes} asked for");
        let stack = stack_with(limits, server_storage).await;
        let bus = stack.nats.connect().await;

        let size = ensure_events(&bus, max_bytes, 1).await;

        assert!((10 * MIB..15 * MIB).contains(&size), "{size}");
        work_fits_beside_full_events(&bus, size, 1).await;
        // As at the next election.
        assert_eq!(ensure_events(&bus, max_bytes, 1).await, size);
    }
}

#[tokio::test]
async fn where_there_is_room_the_stream_has_the_size_that_is_set() {
    let stack = stack_with("max_file: 8GB, max_bytes_required: true", PLENTY).await;
    let bus = stack.nats.connect().await;
    for max_bytes in [1024 * MIB, 100_000, 2048 * MIB] {
        assert_eq!(ensure_events(&bus, max_bytes, 1).await, max_bytes);
    }
    let stack = Stack::servers("").await;
    let bus = stack.nats.connect().await;
    for max_bytes in [-1, MIB, -1] {
        assert_eq!(ensure_events(&bus, max_bytes, 1).await, max_bytes);
    }
}

#[tokio::test]
async fn replicated_streams_fit_too() {
    for (limits, server_storage) in [
        ("max_file: 48MB, max_bytes_required: true", PLENTY),
        ("max_file: -1", 16 << 20),
    ] {
        let stack = Stack::servers("").await;
        let settings = account_with(&stack, limits);
        let mut routes = [(); 3].map(|()| free_port());
        let mut nodes = Vec::new();
        for _ in 0..3 {
            nodes.push(Nats::start_with(&stack.path(""), &routes, &settings, server_storage).await);
            routes.rotate_left(1);
        }
        let bus = nodes[0].connect().await;
        let mut jetstream = bus.jetstream();
        jetstream.set_timeout(Duration::from_secs(1));
        let probe = async_nats::jetstream::stream::Config {
            name: "PROBE".into(),
            num_replicas: 3,
            max_bytes: 1_000,
            ..Default::default()
        };
        until("the cluster", async || {
            jetstream.create_stream(probe.clone()).await.is_ok()
        })
        .await;

        let size = ensure_events(&bus, 1024 * MIB, 3).await;

        assert!((10 * MIB..15 * MIB).contains(&size), "{limits}: {size}");
        work_fits_beside_full_events(&bus, size, 3).await;
        assert_eq!(ensure_events(&bus, 1024 * MIB, 3).await, size);
    }
}

#[tokio::test]
async fn a_turn_is_run_and_published_in_a_small_account() {
    let mut stack = stack_with("max_file: 16MB, max_bytes_required: true", PLENTY).await;
    stack.start_services().await;
    let session = stack.session().await;

    session.run("say small").await;

    stack
        .published(&session, session.events().await.head())
        .await;
    assert_mentions!(stack.projectors[0].log(), "events.max_bytes");
}
