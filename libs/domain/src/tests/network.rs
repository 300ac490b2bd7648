//! Where a session may connect to, and which runs may hold it.

use std::net::IpAddr;

use super::*;

fn network(mode: NetworkMode, allow: &[&str]) -> Network {
    let allow = allow.iter().map(|host| host.parse().unwrap()).collect();
    Network { mode, allow }
}

fn policy(tenant: Network, session: Option<Network>) -> NetworkPolicy {
    NetworkPolicy { tenant, session }
}

fn target(host: &str, port: u16) -> Target {
    Target::new(host, port).unwrap()
}

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn a_private_address_is_refused_however_it_is_spelled() {
    let public = policy(network(NetworkMode::Public, &[]), None);
    let private = [
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.169.254",
        "100.100.100.200",
        "168.63.129.16",
        "127.0.0.1",
        "0.0.0.0",
        "0x7f.1",
        "2130706433",
        "012.1.2.3",
        "224.0.0.1",
        "[::1]",
        "[::]",
        "[fd00:ec2::254]",
        "[fe80::1]",
        "[::ffff:10.0.0.1]",
        "[::10.0.0.1]",
        "[64:ff9b::a00:1]",
        "[2002:a00:1::]",
        "[2001:0:a00:1::]",
    ];
    for host in private {
        let admission = public.judge(&target(host, 80));
        assert!(matches!(admission, Admission::Refuse(_)), "{host}");
    }
    for host in [
        "93.184.216.34",
        "[2606:4700::1]",
        "[64:ff9b::808:808]",
        "example.com",
    ] {
        assert_eq!(public.judge(&target(host, 80)), Admission::Allow, "{host}");
    }
}

#[test]
fn only_the_tenant_opens_a_private_address_and_no_name_opens_the_metadata_service() {
    let named = target("git.corp.example", 443);
    let wildcard = || network(NetworkMode::Public, &["*.corp.example"]);
    let by_tenant = policy(wildcard(), None);
    assert_eq!(by_tenant.check_address(&named, address("10.0.0.5")), Ok(()));
    assert!(
        by_tenant
            .check_address(&named, address("169.254.169.254"))
            .is_err()
    );

    let by_session = policy(network(NetworkMode::Public, &[]), Some(wildcard()));
    let refusal = by_session
        .check_address(&named, address("10.0.0.5"))
        .unwrap_err();
    assert!(refusal.contains("git.corp.example:443") && refusal.contains("tenant's network.allow"));

    let by_address = policy(network(NetworkMode::Public, &["10.0.0.5:443"]), None);
    assert_eq!(
        by_address.check_address(&named, address("10.0.0.5")),
        Ok(())
    );
    assert!(matches!(
        by_address.judge(&target("10.0.0.5", 22)),
        Admission::Refuse(_)
    ));
}

#[test]
fn the_narrower_of_the_tenant_and_the_session_holds() {
    let tenant = network(NetworkMode::Listed, &["*.example.com"]);
    let both = policy(tenant, Some(network(NetworkMode::Ask, &["A.example.com."])));
    assert_eq!(both.judge(&target("a.EXAMPLE.com", 443)), Admission::Allow);
    assert_eq!(both.judge(&target("b.example.com", 443)), Admission::Ask);
    for host in ["example.com", "notexample.com", "a.example.com.evil.test"] {
        assert!(
            matches!(both.judge(&target(host, 443)), Admission::Refuse(_)),
            "{host}"
        );
    }
}

#[test]
fn a_setting_wider_than_the_tenants_is_refused() {
    let public = network(NetworkMode::Public, &["10.0.0.5:80"]);
    let listed = network(NetworkMode::Listed, &["*.example.com:443"]);
    for (tenant, mode, host, is_within) in [
        (&public, NetworkMode::Open, "a.test", false),
        (&public, NetworkMode::Listed, "a.test", true),
        (&public, NetworkMode::Listed, "10.0.0.5:80", true),
        (&public, NetworkMode::Listed, "10.0.0.5", false),
        (&public, NetworkMode::Listed, "localhost:80", false),
        (&listed, NetworkMode::Ask, "a.example.com:443", false),
        (&listed, NetworkMode::Listed, "*.a.example.com:443", true),
        (&listed, NetworkMode::Listed, "a.example.com", false),
    ] {
        let within = network(mode, &[host]).check_within(tenant);
        assert_eq!(within.is_ok(), is_within, "{mode:?} {host}");
    }
}

#[test]
fn what_is_no_host_is_refused_by_name() {
    for text in [
        "",
        "*",
        "https://a.test",
        "a.test/x",
        "a.test:x",
        "*.10.0.0.1",
        "a b",
        "::1",
    ] {
        let error = text.parse::<HostPattern>().unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("{text:?} is not a host")),
            "{error}"
        );
    }
}

#[test]
fn a_runner_that_cannot_guard_leaves_the_session_and_says_so_once() {
    let mut log = given([create(), prompt("go")]).aggregate;
    let mut claim = |tenant_network_is_open| {
        let claimant = Claimant {
            guarding_sandboxes: Vec::new(),
            ..claimed("r1")
        };
        let context = Context {
            tenant_network_is_open,
            ..Context::default()
        };
        decide::claim(
            &mut log,
            &PoolId::known("default"),
            claimant,
            false,
            context,
        )
    };
    assert_eq!(
        [claim(false), claim(false)],
        [decide::Claim::Unfit, decide::Claim::Unfit]
    );
    assert!(matches!(claim(true), decide::Claim::Granted(granted) if granted.open_network));
    let kinds: Vec<_> = log.new_events.iter().map(|new| new.event.kind()).collect();
    assert_eq!(kinds, ["fault.recorded", "run.claimed"]);
}

#[test]
fn an_unguarded_run_starts_no_turn_once_the_tenant_is_no_longer_open() {
    let mut scenario = given([create(), prompt("go")]);
    scenario.context.tenant_network_is_open = true;
    let mut scenario = scenario.after([Step::Claim("r1")]);
    scenario.context.tenant_network_is_open = false;

    let scenario = scenario.when(starting(0)).then(&["run.stopping"]);

    assert_eq!(scenario.session().queue.len(), 1);
}

#[test]
fn an_approved_host_is_remembered_for_later_runs_and_a_rejected_one_is_not() {
    let asks_for = |request, host: &str| {
        let grant = Grant::Host(host.into());
        report(Report::Asked {
            request: RequestNo(request),
            outstanding: Vec::new(),
            ask: Ask::for_grant(grant, "Connect".into(), "fetch", &Fields::default()),
        })
    };
    let scenario = given_running(|_| {}).after([
        asks_for(1, "yes.test:443"),
        respond("int_0", Response::Approve),
        asks_for(2, "no.test:443"),
        respond("int_1", Response::Reject),
    ]);
    assert_eq!(
        scenario.session().assignment().grants,
        [Grant::Host("yes.test:443".into())]
    );
}

#[test]
fn a_name_that_cannot_be_looked_up_is_refused_if_it_is_of_a_private_kind() {
    let policy = policy(network(NetworkMode::Public, &["wiki.corp"]), None);
    for (name, is_allowed) in [
        ("example.com", true),
        ("wiki.corp", true),
        ("db", false),
        ("metadata.google.internal", false),
        ("nats.daybook.svc.cluster.local", false),
    ] {
        let verdict = policy.check_name_alone(&target(name, 443));
        assert_eq!(verdict.is_ok(), is_allowed, "{name}");
    }
}

#[test]
fn the_runners_git_reaches_its_repository_and_no_other_private_address() {
    let listed = policy(network(NetworkMode::Listed, &["10.0.0.9"]), None);
    let git = listed.for_git("http://10.0.0.5:3000/app.git");
    for (host, port, is_allowed) in [
        ("10.0.0.5", 3000, true),
        ("10.0.0.5", 443, true),
        ("10.0.0.9", 80, true),
        ("example.com", 443, true),
        ("10.0.0.5", 5432, false),
        ("10.0.0.6", 3000, false),
    ] {
        let verdict = git.judge_unattended(&target(host, port));
        assert_eq!(verdict.is_ok(), is_allowed, "{host}:{port}");
    }

    let link_local = listed.for_git("http://169.254.0.1/app.git");
    assert!(
        link_local
            .judge_unattended(&target("169.254.0.1", 80))
            .is_err()
    );
}
