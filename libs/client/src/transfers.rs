//! What is streamed as bytes: a session's files, and its export.

use std::{io, time::Duration};

use bytes::Bytes;
use daybook_api::ExportFormat;
use daybook_domain::{FilePath, FileWritten, SessionId, name_of};
use futures::Stream;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqwest::{Body, Response, header::CONTENT_DISPOSITION};

use crate::{Client, Error, Result, liveness::ANSWER_TIME, parse, retry};

/// Time for a run to start, and then for the largest upload on a slow line.
const FILE_TIME: Duration = Duration::from_hours(3);

/// An answer that is read a piece at a time.
pub struct Download {
    client: Client,
    response: Response,
}

impl Client {
    /// `path` is from the session's working directory, and need not be UTF-8.
    pub async fn get_file(&self, session: &SessionId, path: impl AsRef<[u8]>) -> Result<Download> {
        self.download(&self.file_url(session, path.as_ref())?, FILE_TIME)
            .await
    }

    /// Writes all of `content`, or nothing if that fails. It is tried once, as a stream cannot be
    /// read again.
    pub async fn put_file(
        &self,
        session: &SessionId,
        path: &str,
        content: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<FileWritten> {
        let request = self.http.put(self.file_url(session, path.as_bytes())?);
        let request = self.authorized(request).body(Body::wrap_stream(content));
        let response = self.send(request, FILE_TIME).await?;
        parse(&self.read_envelope(response).await?)
    }

    pub async fn export(&self, session: &SessionId, format: ExportFormat) -> Result<Download> {
        let format = name_of(&format);
        let url = format!(
            "{}/api/v2/session/{session}/export?format={format}",
            self.url
        );
        self.download(&url, ANSWER_TIME).await
    }

    async fn download(&self, url: &str, timeout: Duration) -> Result<Download> {
        let attempt = || async {
            let request = self.authorized(self.http.get(url));
            let response = self.send(request, timeout).await?;
            // A page that asks people to sign in is a success too.
            if response.status().is_success()
                && response.headers().contains_key(CONTENT_DISPOSITION)
            {
                let client = self.clone();
                return Ok(Download { client, response });
            }
            self.read_envelope(response).await?;
            Err(Error::Invalid(format!("{} sent no file", self.url)))
        };
        retry::retry(self.retry_timeout, attempt).await
    }

    /// The path is checked here too, since a URL's parser would resolve a `..` in it.
    fn file_url(&self, session: &SessionId, path: &[u8]) -> Result<String> {
        let path =
            FilePath::parse(path).map_err(|why| Error::Invalid(format!("the path {why}")))?;
        if path.as_bytes().is_empty() {
            return Err(Error::Invalid("the path must name a file".into()));
        }
        let mut url = format!("{}/api/v2/session/{session}/files", self.url);
        for name in path.names() {
            url += &format!("/{}", percent_encode(name, NON_ALPHANUMERIC));
        }
        Ok(url)
    }
}

impl Download {
    /// `None` once all of it has come. One that is cut off is an error.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        self.client.next_chunk(&mut self.response).await
    }
}
