//! Goals. The scripted agent finds its steps in the objective, which each turn restates.

use daybook_tests::prelude::*;

async fn settled(session: &Session) -> Value {
    let settled = async || {
        Some(session.just("goal:get").await["goal"].take())
            .filter(|goal| goal["status"] != "active")
    };
    eventually("the goal to settle", settled).await;
    session.until_reads(json!({"status": "idle"})).await;
    session.just("goal:get").await["goal"].take()
}

#[tokio::test]
async fn a_goal_is_created_paused_resumed_and_cancelled() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.call("goal:pause", json!({})).await.refused(40914);

    let goal = session
        .ok("goal:create", json!({"objective": "migrate"}))
        .await;

    assert_has!(goal, {"status": "active", "turnsUsed": 0, "budget": {"turns": 50}});
    assert_eq!(session.just("session:status").await, "idle");
    session
        .call("goal:create", json!({"objective": "rewrite"}))
        .await
        .refused(40913);
    session.call("goal:resume", json!({})).await.refused(40915);
    assert_eq!(session.just("goal:pause").await["status"], "paused");
    assert_eq!(session.just("goal:resume").await["status"], "active");
    assert_eq!(session.just("goal:cancel").await, goal);
    assert_eq!(session.just("goal:get").await, json!({"goal": null}));
}

#[tokio::test]
async fn the_agent_completes_its_goal_through_the_tool() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    session
        .ok(
            "goal:create",
            json!({"objective": "finish\ndeclare complete", "start": true}),
        )
        .await;

    assert_has!(settled(&session).await, {
        "status": "complete",
        "turnsUsed": 1,
        "terminalReason": "as scripted",
    });
    assert_eq!(session.events().await.count("interaction.opened"), 0);
    assert_eq!(
        session
            .ok("goal:create", json!({"objective": "next"}))
            .await["status"],
        "active"
    );
}

#[tokio::test]
async fn a_tool_call_that_poses_as_the_goal_tool_still_needs_approval() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("ask mcp__daybook__declare_goal").await;
    assert_eq!(session.asked().await["kind"], "approval");
}

#[tokio::test]
async fn a_goal_stops_at_its_budget_when_it_stalls_and_when_a_turn_fails() {
    let stack = Stack::start().await;
    let pursue = async |objective, turns: u64| {
        let session = stack.session().await;
        let goal = json!({
            "objective": objective,
            "completionCriterion": "green",
            "budget": {"turns": turns},
            "start": true,
        });
        session.ok("goal:create", goal).await;
        settled(&session).await
    };

    let spent = pursue("work\ntool t", 4).await;
    assert_has!(spent, {
        "status": "blocked",
        "turnsUsed": 4,
        "terminalReason": "its budget of turns is spent",
    });
    assert_mentions!(
        stack.agents.await_prompts(4).await[3],
        "work",
        "green",
        "1 turns"
    );
    assert_has!(pursue("talk", 9).await, {"status": "blocked", "turnsUsed": 3});
    assert_has!(pursue("break\nfail", 9).await, {"status": "paused", "turnsUsed": 1});
}
