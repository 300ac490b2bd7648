//! Owners, access, and who pays.

use std::collections::BTreeMap;

use super::*;

fn person(name: &str, scopes: &[Scope]) -> Requester {
    let email = format!("{name}@example.com");
    let person = Person::new(PrincipalId::known(name), email.parse().unwrap());
    Requester {
        actor: Actor::named(&email),
        principal: Some(person.principal()),
        scopes: scopes.into(),
    }
}

/// Every one is called `alice`.
fn token(id: &str, scopes: &[Scope]) -> Requester {
    Requester {
        actor: Actor::named("alice"),
        principal: Some(Principal {
            id: PrincipalId::known(id),
            name: "alice".into(),
            person: None,
        }),
        scopes: scopes.into(),
    }
}

fn by(requester: &Requester, step: Step) -> Step {
    let Step::Command(command) = step else {
        panic!("only a command has a requester");
    };
    Step::CommandBy(requester.clone(), command)
}

fn create_as(access: SessionAccess) -> Step {
    let mut step = create();
    if let Step::Command(Command::Create { chosen, .. }) = &mut step {
        chosen.access = Some(access);
    }
    step
}

fn share(name: &str, share: Option<Share>) -> Step {
    let email = format!("{name}@Example.com").parse().unwrap();
    Step::Command(Command::Share(SessionShared {
        access: None,
        people: BTreeMap::from([(email, share)]),
    }))
}

fn rights(scenario: &Scenario, requester: &Requester) -> String {
    let rights = scenario.session().rights_of(requester);
    Vec::from_iter(rights.iter().map(name_of)).join(" ")
}

#[test]
fn each_kind_of_caller_has_these_rights() {
    let ada = person("ada", &[]);
    let bob = person("bob", &[]);
    let admin = token("root", &[Scope::Admin]);
    let editing = "read fork stop change prompt";

    let private = given([by(&ada, create_as(SessionAccess::Private))]);
    assert_eq!(rights(&private, &bob), "");
    assert_eq!(rights(&private, &admin), "read stop destroy purge");
    let shared = private.after([by(&ada, share("bob", Some(Share::Edit)))]);
    assert_eq!(rights(&shared, &bob), editing);
    let unshared = shared.after([by(&ada, share("bob", None))]);
    assert_eq!(rights(&unshared, &bob), "");

    let of_a_person = given([by(&ada, create())]);
    assert_eq!(rights(&of_a_person, &bob), "read fork");
    assert_eq!(
        rights(&of_a_person, &admin),
        "read fork stop destroy share purge"
    );

    let of_a_token = given([by(&token("one", &[]), create())]);
    assert_eq!(rights(&of_a_token, &bob), editing);
    let of_nobody = given([create()]);
    assert_eq!(rights(&of_nobody, &bob), format!("{editing} destroy"));
}

#[test]
fn words_for_a_session_that_approves_in_advance_need_approve_unless_it_is_ones_own() {
    let owner = token("one", &[]);
    let allow_all = create_with(|settings| settings.permissions = Permissions::AllowAll);

    given([by(&owner, allow_all), by(&owner, prompt("mine"))])
        .when(by(&token("two", &[]), prompt("same name")))
        .then_refused(Refusal::ApprovesInAdvance("alice".into()))
        .when(by(&token("two", &[Scope::Approve]), prompt("go")))
        .then(&["turn.queued"]);
}

#[test]
fn privacy_never_changes_and_no_stranger_takes_a_destroyed_session_over() {
    let ada = person("ada", &[]);
    let open = Command::Share(SessionShared {
        access: Some(SessionAccess::View),
        ..SessionShared::default()
    });

    let again = given([by(&ada, create_as(SessionAccess::Private))])
        .when(Step::CommandBy(ada.clone(), open))
        .then_refused(Refusal::PrivacyIsFixed("private".into()))
        .after([Step::CommandBy(ada.clone(), Command::Destroy)])
        .when(by(&person("bob", &[]), create()))
        .then_refused(Refusal::IdInUse)
        .when(by(&token("root", &[Scope::Admin]), create()))
        .then_refused(Refusal::ViewOnly("ada@example.com".into()))
        .when(by(&ada, create()))
        .then(&["session.created"]);

    assert!(again.session().sharing.is_private());
}

#[test]
fn a_turn_is_charged_to_its_sender_and_does_not_start_once_they_reach_their_cap() {
    let (ada, bob) = (person("ada", &[]), person("bob", &[]));
    let mut scenario = given([
        by(&ada, create_as(SessionAccess::Edit)),
        by(&bob, prompt("one")),
        by(&bob, prompt("two")),
        Step::Claim("r1"),
        starting(0),
        stops(0, "end_turn"),
    ]);
    let charged = &scenario.session().spending[0];
    assert_eq!(charged.person, Some(PrincipalId::known("bob")));
    assert_eq!(charged.owner, "bob@example.com");

    let left = BTreeMap::from([(PrincipalId::known("bob"), 0.0)]);
    scenario.context.usd_left_of_people = left.into();
    scenario
        .when(starting(1))
        .then(&["turn.ended"])
        .when(by(&bob, prompt("three")))
        .then_refused(Refusal::PersonCap("bob@example.com".into()))
        .when(by(&ada, prompt("four")))
        .then(&["turn.queued"]);
}

#[test]
fn whoever_steers_a_turn_or_resumes_a_goal_pays_from_then_on() {
    let (ada, bob) = (person("ada", &[]), person("bob", &[]));
    let payer = |scenario: &Scenario| scenario.session().payer().unwrap().name.clone();
    let can_steer = Ready {
        can_steer: true,
        ..ready_with(Choices::default())
    };
    let of_ada = |step| {
        [
            by(&ada, create_as(SessionAccess::Edit)),
            by(&ada, step),
            Step::Claim("r1"),
        ]
    };

    let steered = given(of_ada(prompt("go")))
        .after([report(Report::Ready(can_steer)), starting(0)])
        .when(by(&bob, prompt_if_busy("rather this", IfBusy::Steer)))
        .then(&["turn.steered"]);
    assert_eq!(payer(&steered), "bob@example.com");

    let resumed = given(of_ada(create_goal(Budget::default(), true))).after([
        Step::CommandBy(ada.clone(), Command::PauseGoal),
        Step::CommandBy(bob.clone(), Command::ResumeGoal { start: true }),
        starting(1),
    ]);
    assert_eq!(payer(&resumed), "bob@example.com");
}
