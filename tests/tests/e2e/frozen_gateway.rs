//! A gateway that is frozen keeps its connections open and answers nothing. Clients notice.

use std::time::Duration;

use daybook_api::{NewPrompt, NoArg, TurnState, action};
use daybook_client::{Client, Error};
use daybook_domain::{Seq, SessionId};
use daybook_tests::prelude::*;
use futures::StreamExt;
use tokio::time::timeout;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

fn client(stack: &Stack, retry_timeout: Duration) -> Client {
    Client::new(&stack.api.url, &stack.api.token)
        .unwrap()
        .probe_timeout(PROBE_TIMEOUT)
        .retry_timeout(retry_timeout)
}

/// Submits the script, and waits for its turn for up to ten minutes.
async fn run(client: &Client, session: &Session, script: &str) -> Result<TurnState, Error> {
    let prompt = NewPrompt {
        wait_ms: Some(600_000),
        ..NewPrompt::text(script)
    };
    let id = SessionId::known(&session.id);
    let call = client.call_on::<action::SubmitPrompt>(&id, &prompt);
    Ok(timeout(TIMEOUT, call).await.expect("it hangs")?.state)
}

#[tokio::test]
async fn a_long_wait_a_call_and_a_new_stream_end_with_an_error() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    let id = SessionId::known(&session.id);
    let client = client(&stack, Duration::ZERO);

    let (waited, ()) = tokio::join!(run(&client, &session, "say busy\nhang"), async {
        session.until("text.delta").await;
        stack.gateways[0].signal(Signal::STOP);
    });
    let call = client.call_on::<action::ReadStatus>(&id, &NoArg {});
    let called = timeout(TIMEOUT, call).await.unwrap();
    let mut events = client.events(&id, Seq(0)).boxed();
    let streamed = timeout(TIMEOUT, events.next()).await.unwrap().unwrap();

    for error in [waited.err(), called.err(), streamed.err()] {
        assert_mentions!(error.unwrap(), &stack.api.url, "has not answered");
    }
}

#[tokio::test]
async fn a_wait_outlasts_many_probes_of_a_gateway_that_works() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    let state = run(&client(&stack, Duration::ZERO), &session, "sleep 7000").await;

    assert_eq!(state.unwrap(), TurnState::Ended);
}

#[tokio::test]
async fn a_wait_and_a_stream_go_on_when_the_gateway_wakes_and_the_prompt_runs_once() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    let patient = client(&stack, TIMEOUT);
    let impatient = client(&stack, Duration::ZERO);
    let mut viewer = session.viewer(0);

    let (state, ()) = tokio::join!(run(&patient, &session, "say a\nwait go\nsay b"), async {
        viewer.until("text.delta").await;
        stack.gateways[0].signal(Signal::STOP);
        stack.open_gate("go");
        // Two failures take longer than the patient client needs to give up a try.
        for _ in 0..2 {
            let failed = impatient.call::<action::ListAdapters>(&NoArg {}).await;
            failed.unwrap_err();
        }
        stack.gateways[0].signal(Signal::CONT);
    });

    assert_eq!(state.unwrap(), TurnState::Ended);
    assert_eq!(viewer.until("turn.ended").await.text(), "b");
    assert_eq!(session.events().await.count("turn.queued"), 1);
}

#[tokio::test]
async fn a_command_fails_and_one_that_follows_a_turn_says_so_and_can_be_left() {
    let mut stack = Stack::start().await;
    let following = Terminal::of(&stack, stack.command(&["run", "say busy\nhang"]));
    following.shows("busy").await;

    stack.gateways[0].signal(Signal::STOP);

    let listed = stack.cli(&["sessions", "list"]).await;
    assert_mentions!(listed.failed(), "has not answered");
    following.shows("still trying").await;
    following.press(&["C-c"]);
    following.shows("Cancelling").await;
    following.press(&["C-c"]);
    following.shows("exit 130").await;
}
