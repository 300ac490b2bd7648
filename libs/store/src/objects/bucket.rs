//! The S3 client. Every request has a deadline, and fails with words that anyone may be shown.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
    prefix::PrefixStore,
};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, Result};

/// No object is much larger than a NATS message.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The key of an empty object. The others are in their tenants' folders.
const PROBE: &str = ".probe";

#[derive(Clone)]
pub struct Bucket(Arc<Shared>);

struct Shared {
    url: String,
    client: PrefixStore<AmazonS3>,
    /// A probe has written and deleted, and no request has failed since.
    is_proven: AtomicBool,
}

/// It names no host, bucket or key. The log has those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ObjectFault {
    #[error("the object store is unreachable or failing")]
    Silent,
    #[error("the object store denies access")]
    Denied,
    #[error("the object store lacks the bucket or an object")]
    Missing,
    #[error("bytes are in an object store, and DAYBOOK_OBJECT_STORE_URL is not set")]
    Unset,
    #[error("erasing from the object store is paused for a backup")]
    Paused,
}

type Answer<T> = std::result::Result<T, ObjectFault>;

impl Bucket {
    /// `url` is `s3://BUCKET/PREFIX`. Of `variables`, it takes the `AWS_*` that are not empty.
    pub fn new(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let Some((name, prefix)) = parse_url(url) else {
            return Err(Error::ObjectSettings(
                "it must be s3://BUCKET/PREFIX".into(),
            ));
        };
        // Only an endpoint that the operator has written as http:// uses that.
        let mut builder = AmazonS3Builder::new().with_allow_http(true);
        for (variable, value) in variables {
            if variable.starts_with("AWS_")
                && !value.is_empty()
                && let Ok(key) = variable.to_ascii_lowercase().parse()
            {
                builder = builder.with_config(key, value);
            }
        }
        let retry = RetryConfig {
            max_retries: 2,
            ..RetryConfig::default()
        };
        let client = builder
            .with_bucket_name(&name)
            .with_retry(retry)
            .build()
            .map_err(|error| Error::ObjectSettings(error.to_string()))?;
        Ok(Self(Arc::new(Shared {
            url: format!("s3://{name}/{prefix}"),
            client: PrefixStore::new(client, prefix),
            is_proven: AtomicBool::new(false),
        })))
    }

    pub(super) fn url(&self) -> &str {
        &self.0.url
    }

    /// It writes only at first and after a failure, since a bucket may keep every version.
    pub(super) async fn probe(&self) -> Answer<()> {
        if self.0.is_proven.load(Ordering::Relaxed) {
            let mut listed = self.0.client.list(Some(&PROBE.into()));
            return self.request(listed.try_next()).await.map(drop);
        }
        self.put(PROBE, Bytes::new()).await?;
        self.delete(&[PROBE.into()]).await?;
        self.0.is_proven.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn put(&self, object: &str, bytes: Bytes) -> Answer<()> {
        self.request(self.0.client.put(&object.into(), bytes.into()))
            .await?;
        Ok(())
    }

    pub(crate) async fn get(&self, object: &str) -> Answer<Bytes> {
        self.request(async { self.0.client.get(&object.into()).await?.bytes().await })
            .await
    }

    /// Ranges that are near each other share a request.
    pub(crate) async fn get_ranges(
        &self,
        object: &str,
        ranges: &[Range<u64>],
    ) -> Answer<Vec<Bytes>> {
        self.request(self.0.client.get_ranges(&object.into(), ranges))
            .await
    }

    /// One that is not there counts as deleted.
    pub(super) async fn delete(&self, objects: &[String]) -> Answer<()> {
        let paths: Vec<_> = objects
            .iter()
            .map(|object| Ok(Path::from(&**object)))
            .collect();
        let deleted = self
            .0
            .client
            .delete_stream(futures::stream::iter(paths).boxed());
        self.request(deleted.try_collect::<Vec<_>>()).await?;
        Ok(())
    }

    /// Every key under the prefix.
    pub(super) async fn list(&self) -> Answer<HashSet<String>> {
        let mut objects = HashSet::new();
        let mut listed = self.0.client.list(None);
        while let Some(object) = self.request(listed.try_next()).await? {
            objects.insert(object.location.into());
        }
        Ok(objects)
    }

    async fn request<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> Answer<T> {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        // Boxed, or every caller's future would keep room for it.
        let (fault, cause) = match tokio::time::timeout(TIMEOUT, Box::pin(work)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error @ NotFound { .. })) => (ObjectFault::Missing, error.to_string()),
            Ok(Err(error @ (PermissionDenied { .. } | Unauthenticated { .. }))) => {
                (ObjectFault::Denied, error.to_string())
            }
            Ok(Err(error)) => (ObjectFault::Silent, error.to_string()),
            Err(_) => (ObjectFault::Silent, format!("no answer in {TIMEOUT:?}")),
        };
        self.0.is_proven.store(false, Ordering::Relaxed);
        tracing::warn!(bucket = self.0.url, cause, "{fault}");
        Err(fault)
    }
}

/// The bucket and the prefix.
fn parse_url(url: &str) -> Option<(String, Path)> {
    let url = Url::parse(url).ok()?;
    let name = url.host_str()?;
    let is_plain = url.authority() == name && url.query().is_none() && url.fragment().is_none();
    if url.scheme() != "s3" || !is_plain {
        return None;
    }
    Some((name.into(), Path::from_url_path(url.path()).ok()?))
}
