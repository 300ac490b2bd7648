//! Which sockets listen on this machine, by their inodes, as /proc/net lists them.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    net::IpAddr,
};

const LISTENING: &str = "0A";

pub struct TcpListener {
    pub address: IpAddr,
    pub port: u16,
    pub inode: u64,
}

pub fn tcp() -> impl Iterator<Item = TcpListener> {
    // Each table lists its listeners first, and may go on with thousands of connections.
    let of_table = |table| rows(table).map_while(|row| read_tcp(&row));
    of_table("tcp").chain(of_table("tcp6"))
}

/// The sockets with this name in the abstract namespace.
pub fn abstract_unix(name: &[u8]) -> Vec<u64> {
    let listed_as = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
    let mut inodes = Vec::new();
    for row in rows("unix") {
        let columns: Vec<_> = row.split_whitespace().collect();
        if let [_, _, _, _, _, _, inode, path] = columns[..]
            && path == listed_as
        {
            inodes.extend(inode.parse::<u64>());
        }
    }
    inodes
}

fn rows(table: &str) -> impl Iterator<Item = String> + use<> {
    let file = File::open(format!("/proc/self/net/{table}")).into_iter();
    let lines = file.flat_map(|file| BufReader::new(file).split(b'\n').skip(1));
    lines.map_while(|line| Some(String::from_utf8_lossy(&line.ok()?).into_owned()))
}

fn read_tcp(row: &str) -> Option<TcpListener> {
    let columns: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = columns[..] else {
        return None;
    };
    let (address, port) = local.split_once(':')?;
    // Each four bytes are printed as a number in the machine's own order.
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        bytes.extend(
            u32::from_str_radix(str::from_utf8(word).ok()?, 16)
                .ok()?
                .to_ne_bytes(),
        );
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(TcpListener {
        address: address.to_canonical(),
        port: u16::from_str_radix(port, 16).ok()?,
        inode: inode.parse().ok()?,
    })
}
