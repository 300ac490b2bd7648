//! A private session: sharing it, its subject on NATS, and what an admin can do.

use daybook_tests::prelude::*;

use super::{MEMBER, person, trail};

#[tokio::test]
async fn a_named_person_sees_a_private_session_until_that_is_taken_back() {
    let stack = Stack::start().await;
    let ada = person(&stack, "ada", &MEMBER).await;
    let bob = person(&stack, "bob", &MEMBER).await;
    let metadata = json!({"cwd": stack.folder("code", &[])});
    let hers = ada
        .create(json!({"access": "private", "metadata": metadata}))
        .await;
    let workspace = hers.just("session:read").await["workspaceId"].take();
    let as_bob = bob.session(&hers.id);
    let share = async |share: Value| {
        let change = json!({"people": {"Bob@example.com": share}});
        hers.ok("session:share", change).await
    };
    let seen_by_bob = async || {
        let listed = bob.items("sessions:list", json!({})).await.len();
        assert_eq!(
            bob.ok("sessions:countActive", workspace.clone()).await,
            listed
        );
        listed
    };
    assert_eq!(seen_by_bob().await, 0);
    let with_key = |api: &Api| api.with_header("idempotency-key", "k").session(&hers.id);
    with_key(&ada).submit("hello").await;
    let repeat = with_key(&bob)
        .call("prompts:submit", Session::input("hello"))
        .await;
    repeat.refused(40401);
    bob.call("sessions:create", json!({"id": hers.id}))
        .await
        .refused(40933);

    assert_has!(share(json!("view")).await, {"people": {"bob@example.com": "view"}});
    assert_eq!(seen_by_bob().await, 1);
    as_bob
        .call("prompts:submit", Session::input("x"))
        .await
        .refused(40301);
    share(json!("edit")).await;
    assert_eq!(as_bob.run("say hi").await["text"], "hi");
    as_bob
        .call("session:destroy", json!({}))
        .await
        .refused(40301);
    as_bob
        .call("session:fork", json!({"access": "view"}))
        .await
        .refused(40001);
    hers.call("session:share", json!({"access": "view"}))
        .await
        .refused(40001);
    let mut stream = as_bob.raw_stream("").await;
    stream.until("turn.ended").await;

    share(Value::Null).await;

    while stream.next().await.is_some() {}
    assert_eq!(seen_by_bob().await, 0);
    let fork = hers.just("session:fork").await;
    assert_eq!(fork["access"], "private");
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(seen_by_bob().await, 0);
}

#[tokio::test]
async fn its_events_have_their_own_subject_through_a_failover_and_a_purge() {
    let mut stack = Stack::start().await;
    let ada = person(&stack, "ada", &MEMBER).await;
    let hers = ada.create(json!({"id": "hers", "access": "private"})).await;
    hers.run("say one").await;
    stack.projectors[0].restart();
    hers.run("say two").await;
    hers.just("session:stop").await;
    stack.until_all_is_published().await;
    let bus = stack.nats.connect().await;
    let on =
        async |feed| Events::on_jetstream(&bus, &format!("daybook.{feed}.default.hers.>")).await;
    assert_eq!(
        on("private").await.without_repeats().lines,
        hers.events().await.lines
    );

    stack.api.session("hers").just("session:purge").await;

    assert_eq!(on("private").await.kinds(), ["session.purged"]);
    assert_eq!(on("events").await.kinds(), [""; 0]);
}

#[tokio::test]
async fn a_tenants_nats_user_gets_the_private_and_audit_subjects_only_by_name() {
    let stack = Stack::start().await;
    let users = async |more: &[&str]| {
        let args = [
            "admin",
            "nats-config",
            "--login",
            "certificate",
            "--subscriber",
            "team",
        ];
        stack.cli(&[&args, more].concat()).await.ok()
    };

    let plain = users(&[]).await;
    assert!(
        !plain.contains("private") && !plain.contains("audit"),
        "{plain}"
    );
    assert_mentions!(
        users(&["--private", "team", "--audit", "team"]).await,
        "daybook.private.team.>",
        "daybook.audit.team.>"
    );
}

#[tokio::test]
async fn an_admin_can_stop_it_and_each_way_of_reading_it_is_audited() {
    let stack = Stack::start().await;
    let ada = person(&stack, "ada", &MEMBER).await;
    let hers = ada.create(json!({"id": "hers", "access": "private"})).await;
    hers.submit("hang").await;
    let as_admin = stack.api.session("hers");

    let listed = stack.cli(&["sessions", "list", "--private"]).await.ok();
    as_admin.just("messages:list").await;
    as_admin.just("messages:list").await;
    as_admin.raw_stream("").await.until("session.created").await;
    as_admin.just("session:stop").await;
    as_admin
        .call("prompts:submit", Session::input("x"))
        .await
        .refused(40301);
    as_admin
        .call("session:fork", json!({}))
        .await
        .refused(40301);

    assert_mentions!(listed, "hers");
    hers.just("turns:list").await;
    let include = json!({"includePrivate": true});
    ada.call("sessions:list", include).await.refused(40301);
    assert_has!(trail(&stack.api, json!({"actor": "rpc", "refused": false})).await, [
        {"action": "people:put"},
        {"action": "sessions:list"},
        {"action": "messages:list", "target": "hers", "count": 2},
        {"action": "events:follow", "target": "hers"},
        {"action": "session:stop", "target": "hers"},
        {"action": "turns:list", "actor": {"onBehalfOf": "ada@example.com"}},
    ]);
}
