use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn pane(lane: u32, holds: Option<&str>) -> Pane {
    let (workspace_id, tool) = (
        WorkspaceId::known(format!("ws{lane}")),
        AdapterId::known(CLAUDE),
    );
    Pane {
        run_id: Pane::name(lane, None),
        workspace_id,
        lane,
        tool,
        session_id: holds.map(SessionId::known),
    }
}

fn from_pane(session: &str, started_by: Option<&str>) -> HookSource {
    let (run_id, started_by) = (Some("daybook-lane-1".into()), started_by.map(String::from));
    HookSource {
        session: SessionId::known(session),
        run_id,
        tool: None,
        started_by,
    }
}

fn lane_of(source: HookSource, panes: &[Pane]) -> Option<u32> {
    source.holder(panes.iter()).map(|pane| pane.lane)
}

fn hook(kind: &str, data: Value) -> Step {
    Step::Hook(
        Hook::read(kind, serde_json::from_str(&data.to_string()).unwrap()),
        None,
    )
}

fn held_by(lane: u32) -> Step {
    Step::Hook(Hook::SessionEnd, Some(pane(lane, None)))
}

fn prompted() -> Scenario {
    given([hook("UserPromptSubmit", json!({"prompt": "go"}))])
}

#[test]
fn every_hook_records_its_session() {
    given([])
        .when(hook("Unheard", json!({})))
        .then(&["session.created", "agent.update"]);
}

#[test]
fn the_run_is_the_one_named_or_else_the_one_that_holds_the_session() {
    let panes = [pane(1, None), pane(2, Some("a"))];
    assert_eq!(lane_of(from_pane("a", None), &panes), Some(1));
    assert_eq!(
        lane_of(
            HookSource {
                run_id: None,
                ..from_pane("a", None)
            },
            &panes
        ),
        Some(2)
    );
    assert_eq!(
        lane_of(
            HookSource {
                run_id: None,
                ..from_pane("b", None)
            },
            &panes
        ),
        None
    );
    for name in ["daybook-lane-9", "not a pane"] {
        assert_eq!(
            lane_of(
                HookSource {
                    run_id: Some(name.into()),
                    ..from_pane("a", None)
                },
                &panes
            ),
            None
        );
    }
}

#[test]
fn a_run_that_holds_nothing_binds() {
    assert_eq!(
        lane_of(from_pane("a", Some("startup")), &[pane(1, None)]),
        Some(1)
    );
}

#[test]
fn a_claude_pane_moves_only_on_clear_or_resume() {
    for source in [
        Some("clear"),
        Some("resume"),
        Some("startup"),
        Some("compact"),
        Some("fork"),
        None,
    ] {
        let moves = matches!(source, Some("clear" | "resume"));
        assert_eq!(
            lane_of(from_pane("b", source), &[pane(1, Some("a"))]).is_some(),
            moves,
            "{source:?}"
        );
    }
}

#[test]
fn another_tools_pane_follows_any_new_session() {
    let source = HookSource {
        tool: Some(AdapterId::known("codex")),
        ..from_pane("b", None)
    };
    assert_eq!(lane_of(source, &[pane(1, Some("a"))]), Some(1));
}

#[test]
fn a_held_session_is_stamped_once_and_keeps_its_owner() {
    assert_eq!(prompted().session().settings.workspace_id, None);
    let scenario = given([held_by(1)])
        .when(held_by(1))
        .then(&[])
        .when(held_by(2))
        .then(&[]);
    assert_eq!(
        scenario.session().settings.workspace_id,
        Some(WorkspaceId::known("ws1"))
    );
}

#[test]
fn a_tool_with_no_id_is_called_approved_and_completed() {
    let tool = || json!({"tool_name": "run_shell_command"});
    let scenario = prompted()
        .after([
            hook("BeforeTool", tool()),
            hook(
                "Notification",
                json!({"notification_type": "ToolPermission"}),
            ),
        ])
        .then(&["interaction.opened"])
        .when(respond("int_0", Response::Approve))
        .then_refused(Refusal::InTerminal)
        .when(hook("AfterTool", tool()))
        .then(&["interaction.resolved", "tool.updated"])
        .when(hook("AfterAgent", json!({"prompt_response": "done"})))
        .then(&["text.delta", "turn.ended"]);
    assert_eq!(
        (scenario.ended().outcome, &scenario.ended().final_text[..]),
        (Outcome::Done, "done")
    );
}

#[test]
fn compaction_in_mid_turn_changes_no_status() {
    let scenario = prompted().after([
        hook("PreCompact", json!({})),
        hook("SessionStart", json!({"source": "compact"})),
    ]);
    assert_eq!(scenario.session().status(), Status::Running);
}

#[test]
fn a_turn_with_no_stop_is_closed_by_the_next_prompt_the_end_or_a_timeout() {
    for step in [
        hook("UserPromptSubmit", json!({})),
        hook("SessionEnd", json!({})),
        Step::Wait(100),
    ] {
        let scenario = prompted()
            .after([Step::Wait(99), hook("PreToolUse", json!({})), Step::Wait(1)])
            .when(step);
        assert_eq!(scenario.ended().outcome, Outcome::Interrupted);
    }
}

#[test]
fn hooks_and_runners_never_share_a_session() {
    given([create()])
        .when(hook("Stop", json!({})))
        .then_refused(Refusal::DrivenByRunner);
    prompted()
        .when(prompt("x"))
        .then_refused(Refusal::InTerminal)
        .when(shell())
        .then_refused(Refusal::InTerminal);
}

fn any_hook() -> impl Strategy<Value = Step> {
    let words = |text: &'static str| prop::sample::select(Vec::from_iter(text.split(' ')));
    let kinds = words(
        "UserPromptSubmit PreToolUse PermissionRequest Notification PostToolUse \
         PostToolUseFailure Stop StopFailure SessionEnd Novel",
    );
    let names = words(
        "prompt tool_use_id tool_name tool_input tool_response error last_assistant_message \
         notification_type blob turn_id",
    );
    let small = vec![
        json!(null),
        json!(7),
        json!("a\0\n"),
        json!("ToolPermission"),
        json!({"command": []}),
    ];
    let values = prop_oneof![
        30 => prop::sample::select(small),
        1 => Just(json!("\u{1}".repeat(50_000))),
    ];
    (kinds, prop::collection::btree_map(names, values, 0..5))
        .prop_map(|(kind, data)| hook(kind, json!(data)))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_hooks_give_events_that_fit_and_turns_that_end(
        hooks in prop::collection::vec(any_hook(), 0..8),
    ) {
        let log = given(hooks).after([hook("SessionEnd", json!({}))]).log;
        for recorded in &log {
            let stored = recorded.store(Some(&Actor::named("hook")));
            prop_assert!(stored.data.len() <= 256 * 1024, "{}", stored.kind);
            prop_assert!(stored.decode().is_ok_and(|read| read.is_some()), "{}", stored.kind);
        }
        let count = |kind| log.iter().filter(|recorded| recorded.event.kind() == kind).count();
        prop_assert_eq!(count("turn.queued"), count("turn.ended"));
    }
}

#[test]
fn a_gemini_tool_fails_by_its_error_or_its_exit_code_however_much_it_prints() {
    let report = |end: &str| {
        let output = "x".repeat(300_000);
        let text = format!("Output: {output}{end}\nProcess Group PGID: 7");
        json!({"llmContent": format!("<untrusted_context>\n{text}\n</untrusted_context>")})
    };
    let missing = json!({"llmContent": "Could not read", "error": {"type": "file_not_found"}});
    for (tool, response, expected) in [
        ("run_shell_command", report("\nExit Code: 3"), true),
        ("run_shell_command", report(""), false),
        ("read_file", report("\nExit Code: 3"), false),
        ("read_file", missing, true),
    ] {
        let data = json!({"tool_name": tool, "tool_response": response});
        let mut data = serde_json::from_str(&data.to_string()).unwrap();
        Hook::cut_for_posting(&mut data);

        let hook = Hook::read("AfterTool", data);

        assert!(matches!(hook, Hook::ToolResult { failed, .. } if failed == expected));
    }
}
