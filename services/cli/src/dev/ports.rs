//! Picks the loopback ports that a dev stack listens on.

use std::{
    net::{Ipv4Addr, TcpListener},
    ops::Range,
};

use anyhow::{Result, bail};

/// Below the ports that the system gives to outgoing connections, so that none of those takes a
/// program's port while it restarts.
const PORTS: Range<u16> = 10_000..32_000;
const TRIES: usize = 100;

pub fn pick_free() -> Result<u16> {
    for _ in 0..TRIES {
        let port = rand::random_range(PORTS);
        if is_free(port) {
            return Ok(port);
        }
    }
    bail!("no port is free on loopback")
}

pub fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
