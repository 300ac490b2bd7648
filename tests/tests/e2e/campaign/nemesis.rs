//! Breaks things, several at a time, and mends each after a while.

use std::{collections::BTreeMap, time::Duration};

use daybook_tests::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{clients::Clients, cluster::Cluster};

/// A fault lasts a number of steps: most are brief, and some outlast a lease and a leader's term.
const STEP: Duration = Duration::from_millis(500);
const STEPS: [u64; 8] = [1, 1, 1, 1, 2, 2, 3, 9];
/// After this many faults all is mended, until the clients are at work again. Faults on a dead
/// cluster prove little.
const WAVE: u64 = 10;
/// After this many, a leader is replaced while it lives, which chance alone seldom brings about.
const FAULTS_PER_OUSTING: u64 = 5 * WAVE;
const BURSTING_TURNS: usize = 6;
const BURST_TIME: Duration = Duration::from_secs(3);
/// In the middle of their burst.
const RESET_BYTES: usize = 400_000;
const PROMPTS_BETWEEN_WAVES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Gateway(usize),
    Projector(usize),
    Runner(usize),
    Node(usize),
    Postgres,
    Link(usize),
    /// The links of both, so that the leader's is among them.
    ProjectorsToNats,
    AllNodes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Harm {
    Kill,
    Terminate,
    Freeze,
    Wipe,
    FullDisk,
    ReadOnly,
    Net(Trouble),
}

/// A fault that has not been mended yet.
struct Fault {
    target: Target,
    harm: Harm,
    last_step: u64,
}

/// Returns how many faults there were of each kind, once all are mended.
pub async fn strike(
    cluster: &mut Cluster,
    clients: &Clients,
    seed: u64,
    faults: u64,
) -> BTreeMap<String, u32> {
    let prompts = || clients.told.borrow().prompts.len();
    let mut random = StdRng::seed_from_u64(seed);
    let mut open: Vec<Fault> = Vec::new();
    let mut counts = BTreeMap::new();
    for step in 0..faults {
        let (target, harm) = loop {
            let (target, harm) = choose(&mut random, cluster.links.len());
            if !open.iter().any(|fault| clash(fault.target, target)) {
                break (target, harm);
            }
        };
        let comes_alone = matches!(target, Target::AllNodes | Target::ProjectorsToNats);
        let last_step = if comes_alone {
            step
        } else {
            step + STEPS[random.random_range(..STEPS.len())] - 1
        };
        if comes_alone {
            for fault in open.drain(..) {
                mend(cluster, fault.target, fault.harm).await;
            }
        }
        if target == Target::ProjectorsToNats {
            start_burst(cluster, clients, &format!("burst{step}")).await;
        }
        let name = if let Target::Link(link) = target {
            cluster.links[link].0.clone()
        } else {
            format!("{target:?}")
        };
        println!(
            "{} {step}: {harm:?} {name}, until {last_step}",
            daybook_telemetry::now().0
        );
        *counts.entry(format!("{harm:?}")).or_default() += 1;
        hurt(cluster, target, harm).await;
        open.push(Fault {
            target,
            harm,
            last_step,
        });
        tokio::time::sleep(STEP).await;
        let wave_is_over = (step + 1) % WAVE == 0 || step + 1 == faults;
        for fault in open.extract_if(.., |fault| fault.last_step <= step || wave_is_over) {
            mend(cluster, fault.target, fault.harm).await;
        }
        if wave_is_over {
            let before = prompts();
            let began = std::time::Instant::now();
            until("the cluster to recover", async || {
                prompts() >= before + PROMPTS_BETWEEN_WAVES
            })
            .await;
            println!("recovered in {:.1?}", began.elapsed());
            assert_all_services_run(cluster);
        }
        if (step + 1) % FAULTS_PER_OUSTING == 0 {
            oust_leader(cluster).await;
        }
    }
    counts
}

/// Clients would not notice, since each service has a replica.
fn assert_all_services_run(cluster: &mut Cluster) {
    let stack = &mut cluster.stack;
    for (name, replicas) in [
        ("gateway", &mut stack.gateways),
        ("projector", &mut stack.projectors),
        ("runner", &mut stack.runners),
    ] {
        for (number, replica) in replicas.iter_mut().enumerate() {
            assert!(!replica.has_exited(), "{name}{number} has exited by itself");
        }
    }
}

/// Holds its next commit back until the other has taken over. A freeze would not do: a leader that
/// wakes from one finds that NATS has been quiet, and ends its term by itself.
async fn oust_leader(cluster: &Cluster) {
    let leader = cluster.leader().await;
    let wanted = format!("projector{leader} to Postgres");
    let mut links = cluster.links.iter();
    let (_, link) = links.find(|(name, _)| *name == wanted).unwrap();
    link.set(Some(Trouble::Stall));
    until("another leader", async || cluster.leader().await != leader).await;
    link.set(None);
    println!("ousted projector{leader}");
}

/// Has several turns send their tool updates at the same moment.
async fn start_burst(cluster: &Cluster, clients: &Clients, gate: &str) {
    cluster.until_jetstream_is_whole().await;
    clients.burst_gate.replace(Some(gate.into()));
    until("turns that are ready to burst", async || {
        let prompts = cluster.stack.agents.prompts();
        let waits = |prompt: &&String| prompt.contains(&format!("wait {gate}\n"));
        prompts.iter().filter(waits).count() >= BURSTING_TURNS
    })
    .await;
    clients.burst_gate.replace(None);
    cluster.stack.until_all_is_published().await;
    cluster.stack.open_gate(gate);
}

/// Whether the two may not be hurt at once. JetStream promises nothing with two of three nodes
/// hurt.
fn clash(a: Target, b: Target) -> bool {
    a == b || matches!((a, b), (Target::Node(_), Target::Node(_)))
}

fn choose(random: &mut StdRng, links: usize) -> (Target, Harm) {
    let harm = [Harm::Kill, Harm::Freeze, Harm::Terminate][random.random_range(..3_usize)];
    let abrupt = if harm == Harm::Terminate {
        Harm::Kill
    } else {
        harm
    };
    let trouble = [
        Trouble::Cut,
        Trouble::Stall,
        Trouble::Deaf,
        Trouble::Mute,
        Trouble::HalfClose,
    ][random.random_range(..5_usize)];
    match random.random_range(0..100) {
        0..10 => (Target::Gateway(random.random_range(..2_usize)), harm),
        10..30 => (Target::Projector(random.random_range(..2_usize)), harm),
        30..42 => (Target::Runner(random.random_range(..3_usize)), harm),
        42..47 => (Target::Runner(random.random_range(..3_usize)), Harm::Wipe),
        47..52 => (Target::Node(random.random_range(..3_usize)), abrupt),
        52..56 => (Target::Postgres, abrupt),
        56 => (Target::AllNodes, Harm::Wipe),
        57..60 => (Target::Node(2), Harm::FullDisk),
        60..63 => (Target::Postgres, Harm::FullDisk),
        63..67 => (Target::Postgres, Harm::ReadOnly),
        67..74 => (
            Target::ProjectorsToNats,
            Harm::Net(Trouble::ResetAfter(RESET_BYTES)),
        ),
        _ => (
            Target::Link(random.random_range(..links)),
            Harm::Net(trouble),
        ),
    }
}

async fn hurt(cluster: &mut Cluster, target: Target, harm: Harm) {
    match (target, harm) {
        (Target::Link(link), Harm::Net(trouble)) => cluster.links[link].1.set(Some(trouble)),
        (Target::ProjectorsToNats, Harm::Net(trouble)) => {
            nats_links(cluster, Some(trouble));
            tokio::time::sleep(BURST_TIME).await;
        }
        (Target::Postgres, Harm::FullDisk) => cluster.postgres_disk.fill(),
        (_, Harm::FullDisk) => cluster.node_disk.fill(),
        (_, Harm::ReadOnly) => cluster.stack.postgres.set_read_only(true).await,
        (Target::AllNodes, _) => {
            // What JetStream had taken is gone with it, so it is read first, while nothing more can
            // be published.
            cluster.until_jetstream_is_whole().await;
            projector_links(cluster, Some(Trouble::Cut));
            tokio::time::sleep(STEP).await;
            cluster.read_jetstream().await;
            for node in 0..3 {
                cluster.node(node).wipe();
            }
            let megabytes = cluster.disk_megabytes;
            cluster.node_disk = Disk::under(&cluster.node(2).store, megabytes).await;
            projector_links(cluster, None);
        }
        (Target::Runner(runner), Harm::Wipe) => {
            process(cluster, target).kill();
            let disk = cluster.stack.runner_dir(runner);
            until("an empty disk", async || {
                std::fs::remove_dir_all(&disk).is_ok() || !disk.exists()
            })
            .await;
        }
        (Target::Node(_) | Target::Postgres, Harm::Freeze) => {
            server(cluster, target).set_frozen(true);
        }
        (Target::Node(_) | Target::Postgres, _) => server(cluster, target).kill(),
        (_, Harm::Terminate) => process(cluster, target).signal(Signal::TERM),
        (_, Harm::Freeze) => process(cluster, target).signal(Signal::STOP),
        _ => process(cluster, target).kill(),
    }
}

async fn mend(cluster: &mut Cluster, target: Target, harm: Harm) {
    match (target, harm) {
        (Target::Link(link), _) => cluster.links[link].1.set(None),
        (Target::ProjectorsToNats, _) => nats_links(cluster, None),
        (Target::Postgres, Harm::FullDisk) => {
            cluster.postgres_disk.free();
            cluster.stack.postgres.revive().await;
        }
        (_, Harm::FullDisk) => {
            cluster.node_disk.free();
            // NATS does not use a disk again that it has found full.
            server(cluster, target).restart();
        }
        (_, Harm::ReadOnly) => cluster.stack.postgres.set_read_only(false).await,
        (Target::AllNodes, _) => {
            for node in 0..3 {
                cluster.node(node).server.restart();
            }
        }
        (Target::Node(_) | Target::Postgres, Harm::Freeze) => {
            server(cluster, target).set_frozen(false);
        }
        (Target::Node(_), _) => server(cluster, target).restart(),
        (_, Harm::Freeze) => process(cluster, target).signal(Signal::CONT),
        (Target::Postgres, _) => cluster.stack.postgres.restart().await,
        _ => process(cluster, target).restart(),
    }
}

fn projector_links(cluster: &Cluster, trouble: Option<Trouble>) {
    for (name, link) in &cluster.links {
        if name.starts_with("projector") {
            link.set(trouble);
        }
    }
}

fn nats_links(cluster: &Cluster, trouble: Option<Trouble>) {
    for (name, link) in &cluster.links {
        if name.starts_with("projector") && name.ends_with("NATS") {
            link.set(trouble);
        }
    }
}

fn process(cluster: &mut Cluster, target: Target) -> &mut Process {
    match target {
        Target::Gateway(number) => &mut cluster.stack.gateways[number],
        Target::Projector(number) => &mut cluster.stack.projectors[number],
        Target::Runner(number) => &mut cluster.stack.runners[number],
        _ => unreachable!("{target:?} is no service"),
    }
}

fn server(cluster: &mut Cluster, target: Target) -> &mut Server {
    if let Target::Node(number) = target {
        &mut cluster.node(number).server
    } else {
        &mut cluster.stack.postgres.server
    }
}
