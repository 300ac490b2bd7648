//! The fault campaign: clients work while a seeded nemesis breaks things, and then a checker holds
//! all that they were told against the promises. `SEED` and `FAULTS` choose the run; the seed fixes
//! the faults, not their timing.

mod checker;
mod clients;
mod cluster;
mod nemesis;
pub mod provider;
mod script;

use std::cell::{Cell, RefCell};

use self::{
    checker::{Record, Summary},
    clients::Clients,
    cluster::Cluster,
};

/// With this many faults, there is time for every kind of work.
const LONG_CAMPAIGN: u64 = 100;

#[tokio::test]
async fn no_promise_breaks_under_faults() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let seed = setting("SEED", 1);
    let faults = setting("FAULTS", 30);
    let mut cluster = Cluster::start(faults).await;
    let clients = Clients {
        gateways: cluster.gateways.clone(),
        told: RefCell::default(),
        stopping: Cell::new(false),
        burst_gate: RefCell::default(),
    };

    let unrest = async {
        let injected = nemesis::strike(&mut cluster, &clients, seed, faults).await;
        clients.stopping.set(true);
        injected
    };
    let (injected, ()) = tokio::join!(unrest, clients.work(seed));

    let record = Record::collect(&mut cluster, clients.told.take()).await;
    let summary = Summary::of(&record);
    println!("Seed {seed}, {faults} faults: {injected:?}\n{summary}");
    let violations = checker::violations(&record);
    assert!(
        violations.is_empty(),
        "{} violations:\n{}",
        violations.len(),
        violations[..violations.len().min(20)].join("\n")
    );
    let lacking = summary.lacking();
    assert!(
        faults < LONG_CAMPAIGN || lacking.is_empty(),
        "there were no {lacking:?}"
    );
}
