//! Traces, metrics and logs.

use daybook_tests::prelude::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

#[tokio::test]
async fn one_trace_follows_a_prompt_to_the_agents_tools_and_back() {
    let mut stack = Stack::servers("").await;
    let collector = Collector::start().await;
    stack.env.extend([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50".into()),
    ]);
    stack.start_services().await;
    let traced = stack
        .api
        .with_header("traceparent", &format!("00-{TRACE}-b7ad6b7169203331-01"));
    let session = stack.session().await;
    let call = json!({
        "sessionUpdate": "tool_call",
        "toolCallId": "t",
        "kind": "read",
        "title": "private",
    });

    let script = format!("update {call}\nsay private\ntokens 7 3");
    let turn = traced.session(&session.id).submit(&script).await;
    session.ended(turn).await;

    let named = async |name: &str| {
        eventually(name, async || {
            let trace_id = u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes();
            collector
                .spans()
                .into_iter()
                .find(|span| span.trace_id == trace_id && span.name == name)
        })
        .await
    };
    let request = named("prompts:submit").await;
    let agent = named("invoke_agent scripted").await;
    for child in [
        "commit command",
        "invoke_agent scripted",
        "commit turn.ended",
    ] {
        assert_eq!(
            named(child).await.parent_span_id,
            request.span_id,
            "{child}"
        );
    }
    assert_eq!(
        named("execute_tool read").await.parent_span_id,
        agent.span_id
    );
    assert_mentions!(
        format!("{:?}", agent.attributes),
        "gen_ai.conversation.id",
        &session.id,
        "gen_ai.usage.input_tokens"
    );
    assert!(!format!("{:?}", collector.spans()).contains("private"));
    assert_mentions!(
        session.until("turn.ended").await.parsed.last().unwrap()["traceparent"],
        TRACE
    );

    stack.postgres.execute("drop table turns cascade").await;
    traced
        .session(&session.id)
        .call("turns:list", json!({}))
        .await
        .refused(50001);
    let line: Value =
        serde_json::from_str(stack.gateways[0].log().lines().last().unwrap()).unwrap();
    assert_has!(line["span"], {"session": session.id, "trace_id": TRACE});
}

#[tokio::test]
async fn each_service_exports_its_metrics() {
    let mut stack = Stack::servers("[runner]\nmax_runs = 1").await;
    let [projector, runner, gateway] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    stack.env = vec![("DAYBOOK_LISTEN", projector.clone())];
    stack.add_projector();
    stack.env = vec![("DAYBOOK_LISTEN", runner.clone())];
    stack.add_runner();
    stack.env = vec![("DAYBOOK_METRICS_LISTEN", gateway.clone())];
    stack.api = stack.add_gateway().await;
    let session = stack.session().await;
    let _viewer = session.raw_stream("").await;

    session.run("tokens 7 3\ncost 0.5").await;
    session.submit("hang").await;
    stack.session().await.submit("say waiting").await;

    for (address, line) in [
        (&projector, "daybook_leader 1"),
        (
            &projector,
            r#"daybook_work_waiting{pool="default",adapter="scripted"} 1"#,
        ),
        (&projector, r#"daybook_turns_total{outcome="done"} 1"#),
        (&projector, r#"daybook_runs_ended_total{reason="lost"} 0"#),
        (
            &projector,
            r#"daybook_tokens_total{tenant="default",kind="input"} 7"#,
        ),
        (
            &projector,
            r#"daybook_cost_microusd_total{tenant="default"} 500000"#,
        ),
        (&projector, "daybook_commit_seconds_bucket"),
        (&runner, r#"daybook_runs{pool="default"} 1"#),
        (
            &gateway,
            r#"daybook_requests_total{action="prompts:submit",code="0"} 3"#,
        ),
        (&gateway, "daybook_viewers 1"),
        (&gateway, "daybook_delivery_seconds_bucket"),
    ] {
        let service = Api::new(&format!("http://{address}"), "");
        until(line, async || {
            service
                .get("/metrics")
                .await
                .body
                .as_str()
                .unwrap()
                .contains(line)
        })
        .await;
    }
    assert_eq!(stack.api.get("/metrics").await.status, 404);
}
