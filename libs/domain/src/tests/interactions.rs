use super::*;

fn chosen(scenario: &Scenario) -> Option<String> {
    scenario
        .session()
        .directive()
        .unwrap()
        .answers
        .pop_last()
        .map(|(_, answer)| answer.option_id.unwrap_or_default())
}

#[test]
fn each_policy_answers_what_it_covers_with_a_one_time_option() {
    let (allow, reject) = (Some("allow_once!"), Some("reject_once!"));
    for (policy, expected) in [
        (Permissions::Ask, [None, None, None]),
        (Permissions::Reject, [reject, reject, reject]),
        (Permissions::AllowReads, [allow, None, None]),
        (Permissions::AllowEdits, [allow, allow, None]),
        (Permissions::AllowAll, [allow, allow, allow]),
    ] {
        for (tool, expected) in ["read", "edit", "execute"].into_iter().zip(expected) {
            let scenario = given_running(|settings| settings.permissions = policy).when(asks(
                0,
                tool,
                ALL_OPTIONS,
            ));
            assert_eq!(
                chosen(&scenario).as_deref(),
                expected,
                "{policy:?} on {tool}"
            );
        }
    }
}

#[test]
fn only_a_person_picks_an_always_option() {
    let scenario = given_running(|settings| settings.permissions = Permissions::AllowAll)
        .when(asks(0, "execute", &["allow_always"]))
        .then(&["interaction.opened"])
        .when(respond("int_0", Response::Approve))
        .then_refused(Refusal::InvalidResponse(
            "the agent offers no one-time approval; pass one optionId of: allow_always!".into(),
        ))
        .when(respond("int_0", Response::Option("allow_always!".into())));
    assert_eq!(chosen(&scenario).as_deref(), Some("allow_always!"));
}

#[test]
fn an_interaction_is_answered_once_and_says_by_whom() {
    let scenario = given_running(|_| {}).when(asks(0, "edit", ALL_OPTIONS));
    assert_eq!(scenario.session().status(), Status::AwaitingApproval);
    let scenario = scenario.when(respond("int_0", Response::Approve));
    let [Event::InteractionResolved(resolved)] = &scenario.events[..] else {
        panic!("the events are {:?}", scenario.events);
    };
    assert_eq!(resolved.by, "ada");
    scenario
        .when(stops(0, "end_turn"))
        .when(respond("int_0", Response::Reject))
        .then_refused(Refusal::AlreadyAnswered(InteractionId::known("int_0")))
        .when(respond("int_1", Response::Reject))
        .then_refused(Refusal::NoInteraction(InteractionId::known("int_1")));
}

#[test]
fn an_approval_past_its_deadline_is_rejected() {
    let scenario = given_running(|settings| settings.approval_timeout_ms = Some(50))
        .when(asks(0, "edit", ALL_OPTIONS))
        .when(Step::Wait(49))
        .then(&[])
        .when(Step::Wait(1));
    assert_eq!(chosen(&scenario).as_deref(), Some("reject_once!"));
}

#[test]
fn nothing_is_approved_once_the_turn_is_being_cancelled() {
    let scenario = given_running(|settings| settings.permissions = Permissions::AllowAll)
        .when(Step::Command(Command::Cancel(None)))
        .when(asks(0, "execute", ALL_OPTIONS));
    assert_eq!(
        scenario.session().directive().unwrap().answers,
        [(RequestNo(0), Answer::CANCELLED)].into()
    );
}

#[test]
fn answers_that_the_run_has_received_leave_the_state() {
    let scenario = given_running(|settings| settings.permissions = Permissions::AllowAll)
        .after((0..100).map(|n| asks(n, "edit", ALL_OPTIONS)));
    assert_eq!(scenario.session().interactions.len(), 1);
}
