//! A network path on loopback that a test can break.

use socket2::SockRef;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Connections are closed, and new ones too.
    Cut,
    /// Nothing passes until it heals. Then all of it does.
    Stall,
    /// Requests pass and replies are held, so the caller cannot tell what was done.
    Deaf,
    /// Requests are held, and all that the server sends passes.
    Mute,
    /// The server sees its connections end, and the client receives nothing more on them, ever.
    HalfClose,
    /// Each connection is reset once this many more bytes of its requests have passed.
    ResetAfter(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

#[derive(Clone, Default)]
pub struct Link {
    trouble: watch::Sender<Option<Trouble>>,
}

impl Link {
    /// Returns a port that leads to `target`.
    pub async fn to(&self, target: u16) -> u16 {
        let port = crate::free_port();
        let trouble = self.trouble.subscribe();
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        // As on Ethernet. With loopback's huge segments, a sender's kernel takes megabytes at once,
        // and a break never finds a sender with anything left to write.
        let socket = SockRef::from(&listener);
        socket.set_tcp_mss(1_460).unwrap();
        socket.set_recv_buffer_size(32 * 1024).unwrap();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target, trouble.clone()));
            }
        });
        port
    }

    pub fn set(&self, trouble: Option<Trouble>) {
        self.trouble.send_replace(trouble);
    }
}

async fn carry(
    client: TcpStream,
    target: u16,
    mut trouble: watch::Receiver<Option<Trouble>>,
) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = server.into_split();
    let requests = pump(
        &mut from_client,
        &mut to_server,
        trouble.clone(),
        Direction::Requests,
    );
    let replies = pump(
        &mut from_server,
        &mut to_client,
        trouble.clone(),
        Direction::Replies,
    );
    let is_break = |now: &Option<Trouble>| matches!(now, Some(Trouble::Cut | Trouble::HalfClose));
    let breaks = async { *trouble.wait_for(is_break).await.ok()? };
    let broken = tokio::select! {
        biased;
        broken = breaks => broken,
        _ = requests => None,
        _ = replies => None,
    };
    if broken == Some(Trouble::HalfClose) {
        drop(from_server);
        drop(to_server);
        tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

/// Copies one direction of a connection, as far as the link's trouble lets it.
async fn pump(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    mut trouble: watch::Receiver<Option<Trouble>>,
    direction: Direction,
) -> std::io::Result<()> {
    let held_by = match direction {
        Direction::Requests => [Trouble::Stall, Trouble::Mute],
        Direction::Replies => [Trouble::Stall, Trouble::Deaf],
    };
    let may_pass = |now: &Option<Trouble>| now.is_none_or(|now| !held_by.contains(&now));
    let mut piece = vec![0; 16 * 1024];
    let mut passed = 0;
    loop {
        let read = from.read(&mut piece).await?;
        // It fails only once the link is dropped, and then nothing is held.
        trouble.wait_for(may_pass).await.ok();
        if read == 0 {
            return Ok(());
        }
        let now = *trouble.borrow();
        if let Some(Trouble::ResetAfter(limit)) = now
            && direction == Direction::Requests
        {
            passed += read;
            if passed > limit {
                let last = read.saturating_sub(passed - limit);
                return to.write_all(&piece[..last]).await;
            }
        }
        to.write_all(&piece[..read]).await?;
    }
}
