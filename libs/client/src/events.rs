//! A session's events, over SSE connections that are opened again where they broke.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use daybook_api::{EventQuery, Received, SessionView, action::ListEvents};
use daybook_domain::{Seq, SessionId};
use futures::{Stream, StreamExt, stream::BoxStream};
use reqwest::{Response, header::CONTENT_TYPE};
use sse_stream::SseByteStream;

use crate::{Client, Error, Result, SILENCE_TIMEOUT, retry};

/// More than any event takes. The SSE decoder has no bound of its own.
const MAX_EVENT_BYTES: usize = 2 * 1024 * 1024;
/// One connection may have garbled an event. After this many, it is the event itself.
const UNREADABLE_TRIES: u32 = 3;

impl Client {
    /// The events that a fork has inherited, which come before its own. Another session has none.
    pub fn inherited_events(
        &self,
        session: &SessionView,
    ) -> impl Stream<Item = Result<Received>> + Send + use<> {
        let client = self.clone();
        let id = session.id.clone();
        let mut has_more = session.forked_from.is_some();
        let mut query = EventQuery {
            inherited: Some(true),
            ..EventQuery::default()
        };
        async_stream::try_stream! {
            while has_more {
                let page = client.call_on::<ListEvents>(&id, &query).await?;
                for event in &page.items {
                    let received = Received::parse(event.text());
                    yield received.map_err(|error| Error::Invalid(error.to_string()))?;
                }
                has_more = page.has_more;
                query.cursor = page.cursor;
            }
        }
    }

    /// Every event of the session after `after`, in order and once each. It ends only with an
    /// error.
    pub fn events(
        &self,
        session: &SessionId,
        mut after: Seq,
    ) -> impl Stream<Item = Result<Received>> + Send + use<> {
        let client = self.clone();
        let url = format!("{}/api/v2/session/{session}/events", self.url);
        async_stream::try_stream! {
            let mut unreadable_tries = 0;
            loop {
                let connect = || client.connect(&url, after);
                let mut connection = retry::retry(client.retry_timeout, connect).await?;
                let end = loop {
                    match connection.next_event().await {
                        Ok(event) => {
                            after = event.seq;
                            unreadable_tries = 0;
                            yield event;
                        }
                        Err(end) => break end,
                    }
                };
                drop(connection);
                if let End::Unreadable(cause) = end {
                    unreadable_tries += 1;
                    if unreadable_tries == UNREADABLE_TRIES {
                        let message = format!("the event after {after} cannot be read: {cause}");
                        Err(Error::Invalid(message))?;
                    }
                }
                retry::pause_before_reconnecting().await;
            }
        }
    }

    async fn connect(&self, url: &str, after: Seq) -> Result<Connection> {
        let request = self
            .authorized(self.http.get(url))
            .header("last-event-id", after.0);
        let response = self.send(request, SILENCE_TIMEOUT).await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_stream =
            content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        if response.status().is_success() && is_stream {
            return Ok(Connection::new(self.clone(), response));
        }
        // The body should say why.
        self.read_envelope(response).await?;
        Err(Error::Invalid("the server refused the stream".into()))
    }
}

/// Why a connection is of no more use.
enum End {
    Broken,
    Unreadable(String),
}

struct Connection {
    decoder: SseByteStream<BoxStream<'static, io::Result<Bytes>>>,
    bytes_since_event: Arc<AtomicUsize>,
}

impl Connection {
    fn new(client: Client, mut response: Response) -> Self {
        let bytes_since_event = Arc::new(AtomicUsize::new(0));
        let count = bytes_since_event.clone();
        // Silence is timed on the bytes, because the decoder drops the server's keep-alives.
        let chunks = async_stream::stream! {
            while count.load(Ordering::Relaxed) <= MAX_EVENT_BYTES
                && let Ok(Some(chunk)) = client.next_chunk(&mut response).await
            {
                count.fetch_add(chunk.len(), Ordering::Relaxed);
                yield Ok(chunk);
            }
        };
        Self {
            decoder: SseByteStream::new(chunks.boxed()),
            bytes_since_event,
        }
    }

    /// The decoder discards an event that was cut short, so that one comes whole on the next
    /// connection.
    async fn next_event(&mut self) -> std::result::Result<Received, End> {
        while let Some(block) = self.decoder.next().await {
            let block = block.map_err(|error| End::Unreadable(error.to_string()))?;
            self.bytes_since_event.store(0, Ordering::Relaxed);
            if let Some(data) = block.data {
                return Received::parse(&data).map_err(|error| End::Unreadable(error.to_string()));
            }
        }
        if self.bytes_since_event.load(Ordering::Relaxed) > MAX_EVENT_BYTES {
            let cause = format!("it is over {} MiB", MAX_EVENT_BYTES >> 20);
            return Err(End::Unreadable(cause));
        }
        Err(End::Broken)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use daybook_domain::{Seq, SessionId};
    use futures::{StreamExt, TryStreamExt};
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::MAX_EVENT_BYTES;
    use crate::{Client, Result};

    #[tokio::test]
    async fn an_event_that_is_cut_at_any_point_comes_once() {
        let second = frame(2);
        for kept in [0, 3, second.len() / 2, second.len() - 2, second.len() - 1] {
            let first_body = format!(": keep-alive\n\n{}{}", frame(1), &second[..kept]);
            assert_eq!(
                read_three(vec![first_body], false).await.unwrap(),
                [1, 2, 3],
                "{kept}"
            );
        }
    }

    #[tokio::test]
    async fn a_connection_whose_event_never_ends_is_replaced() {
        let endless = format!("{}data: {}", frame(1), "x".repeat(2 * MAX_EVENT_BYTES));
        assert_eq!(read_three(vec![endless], true).await.unwrap(), [1, 2, 3]);
    }

    #[tokio::test]
    async fn an_event_that_can_never_be_read_ends_the_stream_with_the_cause() {
        let oversized = format!("data: {}\n\n", "x".repeat(2 * MAX_EVENT_BYTES));
        for (event, cause) in [
            ("data: {}\n\n", "missing field"),
            (&oversized, "over 2 MiB"),
        ] {
            let mut bodies = vec![event.to_owned(); 10];
            bodies[0].insert_str(0, &frame(1));
            let error = read_three(bodies, false).await.unwrap_err().to_string();
            assert!(
                error.starts_with("the event after 1 cannot be read"),
                "{error}"
            );
            assert!(error.contains(cause), "{error}");
        }
    }

    fn frame(seq: u64) -> String {
        let event = format!(r#"{{"type":"daybook.any","sequence":"{seq}","data":{{}}}}"#);
        format!("id: {seq}\ndata: {event}\n\n")
    }

    /// From a server that answers first with `first_bodies`, and then as a gateway does.
    async fn read_three(first_bodies: Vec<String>, keeps_connections: bool) -> Result<Vec<u64>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let mut first_bodies = first_bodies.into_iter();
            let mut kept = Vec::new();
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut after = 0;
                let mut lines = (&mut socket).lines();
                while let Some(line) = lines.next_line().await.unwrap()
                    && !line.is_empty()
                {
                    if let Some(id) = line.strip_prefix("last-event-id: ") {
                        after = id.parse().unwrap();
                    }
                }
                let body = first_bodies
                    .next()
                    .unwrap_or_else(|| (after + 1..=3).map(frame).collect());
                let response =
                    format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{body}");
                socket.write_all(response.as_bytes()).await.ok();
                if keeps_connections {
                    kept.push(socket);
                }
            }
        });
        let events = Client::new(&url, "token")
            .unwrap()
            .events(&SessionId::known("s"), Seq(0));
        let sequences = events.take(3).map_ok(|event| event.seq.0).try_collect();
        let read = tokio::time::timeout(Duration::from_secs(20), sequences).await;
        read.expect("it did not reconnect")
    }
}
