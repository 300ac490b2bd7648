//! Stands in for `linux` on other systems, which have no sandbox.

use std::os::fd::OwnedFd;

use anyhow::{Result, bail};

use crate::{Exit, Jail, OnRefused, landlock::Rules};

const ONLY_LINUX: &str = "it is only in Linux";

#[derive(Clone)]
pub enum Guard {}

impl Guard {
    pub async fn start(_: &Jail, _: OnRefused) -> Result<(Self, Exit)> {
        bail!(ONLY_LINUX)
    }

    pub fn admit(&self, _: &Jail) -> Result<OwnedFd> {
        match *self {}
    }
}

pub fn landlock_abi() -> i32 {
    0
}

pub fn enforce(_: &Rules, _: Option<OwnedFd>) -> Result<()> {
    bail!(ONLY_LINUX)
}

pub fn join_network(_: OwnedFd) -> Result<()> {
    bail!(ONLY_LINUX)
}

pub fn serve_network_helper() -> Result<()> {
    bail!(ONLY_LINUX)
}

pub fn remove_shared_memory() {}
