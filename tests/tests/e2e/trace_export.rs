//! The standard `OTEL_*` variables, and the GenAI attributes of spans.

use daybook_tests::prelude::*;

const TOOL_FAILS: &str =
    r#"update {"sessionUpdate": "tool_call", "toolCallId": "t", "status": "failed"}"#;

/// Starts a gateway with these variables, has it serve a request, and stops it, which sends its
/// spans. Returns its log.
async fn serve_one_request(stack: &mut Stack, env: &[(&'static str, &str)]) -> String {
    stack.env = env
        .iter()
        .map(|(name, value)| (*name, value.to_string()))
        .collect();
    let api = stack.add_gateway().await;
    api.ok("sessions:list", json!({})).await;
    let gateway = stack.gateways.last_mut().unwrap();
    gateway.signal(Signal::TERM);
    assert!(gateway.exit().await.success());
    gateway.log()
}

#[tokio::test]
async fn the_standard_variables_name_the_service_or_turn_traces_off() {
    let mut stack = Stack::servers("").await;
    let in_attributes = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=listed");
    for (settings, expected) in [
        (vec![], Some("daybook-gateway")),
        (vec![in_attributes], Some("listed")),
        (
            vec![in_attributes, ("OTEL_SERVICE_NAME", "own")],
            Some("own"),
        ),
        (
            vec![("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")],
            Some("daybook-gateway"),
        ),
        (
            vec![("OTEL_SDK_DISABLED", "false")],
            Some("daybook-gateway"),
        ),
        (vec![("OTEL_SDK_DISABLED", "TRUE")], None),
        (vec![("OTEL_TRACES_EXPORTER", "none")], None),
        (vec![("OTEL_TRACES_SAMPLER", "always_off")], None),
    ] {
        let collector = Collector::start().await;
        let url = collector.url();
        let mut env = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str())];
        env.extend(&settings);

        serve_one_request(&mut stack, &env).await;

        let services = collector.services();
        assert_eq!(services.first().map(String::as_str), expected, "{env:?}");
    }
}

#[tokio::test]
async fn traces_reach_a_collector_with_a_private_authority_and_client_certificates() {
    let mut stack = Stack::servers("").await;
    let collector = Collector::start().await;
    let authority = Authority::new(stack.path("authority"), "ours");
    let client = authority.issue("client", &[]);
    let port = authority.proxy_to(collector.port).await;
    let url = format!("https://127.0.0.1:{port}");
    let mut env = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &client.certificate),
        ("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", &client.key),
    ];

    let log = serve_one_request(&mut stack, &env).await;
    assert_mentions!(log, "ExportError");
    assert!(collector.services().is_empty());

    env.push(("OTEL_EXPORTER_OTLP_CERTIFICATE", &authority.own.certificate));
    serve_one_request(&mut stack, &env).await;
    assert_eq!(collector.services()[0], "daybook-gateway");
}

#[tokio::test]
async fn an_agents_span_has_its_provider_all_its_input_and_the_kind_of_its_failure() {
    let config = "[adapters.named]\ncommand = ['$AGENT', '--scripted', '$DIR']\nprovider = 'acme'";
    let mut stack = Stack::servers(config).await;
    let collector = Collector::start().await;
    stack.env = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()),
        ("OTEL_BSP_SCHEDULE_DELAY", "50".into()),
    ];
    stack.start_services().await;

    let named = stack.api.create(json!({"adapter": "named"})).await;
    named
        .run(&format!("{TOOL_FAILS}\ntokens 7 3\ncached 100"))
        .await;
    stack.session().await.run("exit 1").await;

    assert_has!(collector.attributes_of("invoke_agent named").await, {
        "gen_ai.provider.name": "acme",
        "gen_ai.usage.input_tokens": 107,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.output_tokens": 3,
        "error.type": null,
    });
    assert_has!(collector.attributes_of("execute_tool other").await, {"error.type": "tool_error"});
    assert_has!(collector.attributes_of("invoke_agent scripted").await, {
        "gen_ai.provider.name": "scripted",
        "error.type": "agent_exited",
    });
}
