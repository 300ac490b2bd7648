//! The proxy's limits that take long or much to reach.

use axum::{Router, body::Body, extract::Path, routing::post};
use daybook_tests::prelude::*;
use futures::StreamExt;
use tokio::net::{TcpSocket, TcpStream};

use super::{MIB, assert_bounded, not_before, proxy::CURL, serve, set_network};

const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

#[tokio::test]
#[ignore = "it waits 30 s; run `make test-limits`"]
async fn the_proxy_gives_a_server_30_seconds_to_accept() {
    let stack = Stack::start().await;
    // Linux drops each further connection's first packet while the backlog is full.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let server = socket.listen(0).unwrap();
    let address = server.local_addr().unwrap().to_string();
    let _in_backlog = TcpStream::connect(&address).await.unwrap();
    set_network(&stack, "listed", &[&address]).await;
    let session = stack.session().await;
    session.run("hello").await;

    let turn = not_before(30, session.run(&format!("sh {CURL} http://{address}/"))).await;

    assert_eq!(turn["text"], "502 ");
}

/// The session's adapter has a key for this model's host, whose address comes last.
async fn with_model(model: Router) -> (Stack, Session, String) {
    let model = serve(model).await;
    let config = format!(
        "[adapters.metered]\ncommand = ['$AGENT']\n\
         pass_env = ['MODEL_API_KEY']\nkey_hosts = ['{model}']"
    );
    let mut stack = Stack::servers(&config).await;
    stack
        .env
        .push(("MODEL_API_KEY", "dummy-key-of-the-tests".into()));
    stack.start_services().await;
    set_network(&stack, "listed", &[]).await;
    let session = stack.api.create(json!({"adapter": "metered"})).await;
    (stack, session, model)
}

#[tokio::test]
#[ignore = "it reads millions of values; run `make test-limits`"]
async fn an_answer_of_many_small_values_is_counted_in_bounded_memory() {
    let answer = async || {
        let filler = r#"{"":0},"#.repeat(MIB);
        let usage = r#""usage":{"input_tokens":7,"output_tokens":9}"#;
        (JSON, format!(r#"{{"content":[{filler}0],{usage}}}"#))
    };
    let (stack, session, model) = with_model(Router::new().fallback(answer)).await;

    let script = format!("sh {CURL} --data '{{}}' http://{model}/v1/messages");
    assert_has!(session.run(&script).await, {"usage": {"inputTokens": 7, "outputTokens": 9}});

    assert_bounded(&stack);
}

#[tokio::test]
#[ignore = "it moves 256 MiB; run `make test-limits`"]
async fn a_call_to_a_model_and_its_whole_answer_have_up_to_64_mib() {
    let answer = async |Path(bytes): Path<usize>, call: Body| {
        call.into_data_stream().count().await;
        (JSON, "x".repeat(bytes))
    };
    let routes = Router::new().route("/{bytes}/v1/messages", post(answer));
    let (_stack, session, model) = with_model(routes).await;

    for (call, answer, status) in [
        (64 * MIB, 1, "200 "),
        (64 * MIB + 1, 1, "502 "),
        (1, 64 * MIB, "200 "),
        (1, 64 * MIB + 1, "502 "),
    ] {
        let url = format!("http://{model}/{answer}/v1/messages");
        let script = format!("sh head -c {call} /dev/zero | {CURL} --data-binary @- {url}");
        assert_eq!(
            session.run(&script).await["text"],
            status,
            "{call} and {answer}"
        );
    }
}
