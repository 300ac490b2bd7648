//! Approvals and questions, by a person and by policy.

use daybook_tests::prelude::*;

#[tokio::test]
async fn a_person_answers_each_approval_once_whatever_ids_the_agent_uses() {
    let stack = Stack::start().await;
    let session = stack
        .api
        .with_header("daybook-on-behalf-of", "ada")
        .create(json!({}))
        .await;
    session
        .submit("ask edit \"a\"\nask edit 0\nask edit 0")
        .await;

    for mut response in [
        json!({"decision": "approved"}),
        json!({"decision": "rejected"}),
        json!({"optionId": "allow-always"}),
    ] {
        let asked = session.asked().await;
        assert_has!(asked, {"kind": "approval", "turn_id": 0, "title": "edit something"});
        assert_eq!(session.just("session:status").await, "awaiting_approval");
        assert_has!(json!(stack.api.items("interactions:listPending", json!({})).await), [
            {"sessionId": session.id},
        ]);
        response["id"] = asked["id"].clone();
        session.ok("interactions:respond", response.clone()).await;
        session
            .call("interactions:respond", response)
            .await
            .refused(40902);
    }

    assert_eq!(
        session.ended(0).await["text"],
        "[allow-once][reject-once][allow-always]"
    );
    assert_has!(session.events().await.of("interaction.resolved")[0], {
        "by": "ada",
        "actor": {"token": "rpc"},
    });
}

#[tokio::test]
async fn a_policy_answers_what_it_covers_and_asks_about_the_rest() {
    let stack = Stack::start().await;
    let with = async |policy| stack.api.create(json!({"permissions": policy})).await;

    assert_eq!(
        with("reject").await.run("ask read\nquestion").await["text"],
        r#"[reject-once]{"action":"decline"}"#
    );
    assert_eq!(
        with("allow-all").await.run("ask execute").await["text"],
        "[allow-once]"
    );
    let session = with("allow-edits").await;
    session.submit("ask read\nask edit\nask execute").await;
    assert_eq!(session.asked().await["title"], "execute something");
}

#[tokio::test]
async fn a_question_gets_its_answer() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("question").await;
    let asked = session.asked().await;
    assert_has!(asked, {
        "kind": "question",
        "title": "Which colour?",
        "schema": {"required": ["colour"]},
    });
    assert_eq!(session.just("session:status").await, "awaiting_question");

    session
        .ok(
            "interactions:respond",
            json!({"id": asked["id"], "answer": {"colour": "red"}}),
        )
        .await;

    assert_eq!(
        session.ended(0).await["text"],
        r#"{"action":"accept","content":{"colour":"red"}}"#
    );
}

#[tokio::test]
async fn a_cancel_closes_the_open_approval() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("ask execute").await;
    session.asked().await;

    session.just("prompts:cancel").await;

    assert_has!(session.ended(0).await, {"outcome": "cancelled", "text": "[cancelled]"});
    assert_eq!(session.just("interactions:listPending").await, json!([]));
}

#[tokio::test]
async fn approvals_and_their_deadlines_outlast_the_gateway_and_the_projector() {
    let mut stack = Stack::start().await;
    let patient = stack.session().await;
    let hurried = stack.api.create(json!({"approvalTimeoutMs": 2_000})).await;
    for session in [&patient, &hurried] {
        session.submit("ask edit").await;
        session.until("interaction.opened").await;
    }

    stack.projectors[0].restart();
    stack.gateways[0].restart();

    assert_eq!(hurried.ended(0).await["text"], "[reject-once]");
    assert_has!(hurried.events().await.of("interaction.resolved"), [{"by": "deadline"}]);
    patient
        .ok(
            "interactions:respond",
            json!({"id": patient.asked().await["id"], "decision": "approved"}),
        )
        .await;
    assert_eq!(patient.ended(0).await["text"], "[allow-once]");
}
