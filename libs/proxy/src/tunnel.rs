//! Carries bytes both ways between a program and a server, unread.

use std::io;

use bytes::Bytes;
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional_with_sizes},
    net::TcpStream,
};

use crate::dial::Stream;

/// Downloads are what must be fast, and a package manager opens dozens of tunnels.
const DOWN_BUFFER_BYTES: usize = 256 * 1024;
const UP_BUFFER_BYTES: usize = 32 * 1024;

/// `early` is what the program sent before the tunnel was open.
pub async fn carry(
    mut program: TcpStream,
    early: Bytes,
    mut server: Box<dyn Stream>,
) -> io::Result<()> {
    server.write_all(&early).await?;
    copy_bidirectional_with_sizes(
        &mut program,
        &mut server,
        UP_BUFFER_BYTES,
        DOWN_BUFFER_BYTES,
    )
    .await?;
    Ok(())
}
