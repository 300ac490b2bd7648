//! A real object store: SeaweedFS, with one bucket.

use std::{fs, path::Path, process::Command};

use futures::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
};
use serde_json::json;

use crate::{Process, free_port, programs, until};

const BUCKET: &str = "sessions";
const PREFIX: &str = "some/prefix";
const KEY_ID: &str = "key-of-the-tests";
const SECRET_KEY: &str = "secret-of-the-tests";

pub struct Seaweed {
    pub server: Process,
    client: AmazonS3,
    endpoint: String,
    /// Of its gRPC services, each of which also makes a socket in /tmp.
    grpc_ports: Vec<(&'static str, u16)>,
}

impl Seaweed {
    pub async fn start(dir: &Path) -> Self {
        fs::create_dir_all(dir).unwrap();
        let users = json!({"identities": [{
            "name": "daybook",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(dir.join("users.json"), users.to_string()).unwrap();
        let weed = programs::fetched("seaweedfs", "weed")
            .expect("SeaweedFS is missing: run `scripts/need seaweedfs`");
        let mut command = Command::new(weed);
        command
            .current_dir(dir)
            .args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"])
            .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64"])
            .args(["-volume.max=32", "-volume.minFreeSpace=0"])
            .args(["-s3", "-s3.config=users.json", "-s3.port.iceberg=0"])
            .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        let s3_port = free_port();
        let mut grpc_ports = Vec::new();
        for part in ["master", "volume", "filer", "s3"] {
            let port = if part == "s3" { s3_port } else { free_port() };
            let grpc_port = free_port();
            command.arg(format!("-{part}.port={port}"));
            command.arg(format!("-{part}.port.grpc={grpc_port}"));
            grpc_ports.push((part, grpc_port));
        }
        let endpoint = format!("http://127.0.0.1:{s3_port}");
        let seaweed = Self {
            server: Process::start(command, dir.join("log")),
            client: client_of(&endpoint),
            endpoint,
            grpc_ports,
        };
        seaweed.until_writable().await;
        seaweed
    }

    pub async fn restart(&mut self) {
        self.server.restart();
        self.until_writable().await;
    }

    /// For [`crate::Stack::object_store`]. With keys given, no client looks for a cloud's.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            (
                "DAYBOOK_OBJECT_STORE_URL",
                format!("s3://{BUCKET}/{PREFIX}"),
            ),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ]
    }

    /// The keys and sizes of a tenant's objects.
    pub async fn objects(&self, tenant: &str) -> Vec<(String, u64)> {
        let listed = self.client.list(Some(&format!("{PREFIX}/{tenant}").into()));
        let found = listed.map_ok(|object| {
            let name = object.location.filename().unwrap();
            (format!("{tenant}/{name}"), object.size)
        });
        found.try_collect().await.unwrap()
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) {
        let path = format!("{PREFIX}/{key}").into();
        self.client.put(&path, bytes.into()).await.unwrap();
    }

    /// Deletes an object, and returns what it held.
    pub async fn take(&self, key: &str) -> Vec<u8> {
        let path = format!("{PREFIX}/{key}").into();
        let bytes = self.client.get(&path).await.unwrap().bytes().await.unwrap();
        self.client.delete(&path).await.unwrap();
        bytes.into()
    }

    /// The first write makes the bucket. Later ones wait until the server is 15 s old.
    async fn until_writable(&self) {
        let path = "not-of-daybook".into();
        let write = async || self.client.put(&path, "text".into()).await.is_ok();
        until("SeaweedFS", async || write().await && write().await).await;
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        for (part, port) in &self.grpc_ports {
            fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{port}.sock")).ok();
        }
    }
}

fn client_of(endpoint: &str) -> AmazonS3 {
    // It installs the TLS provider, without which no HTTP client can be built.
    daybook_client::Client::new(endpoint, "").unwrap();
    let no_retries = RetryConfig {
        max_retries: 0,
        ..RetryConfig::default()
    };
    AmazonS3Builder::new()
        .with_endpoint(endpoint)
        .with_allow_http(true)
        .with_bucket_name(BUCKET)
        .with_access_key_id(KEY_ID)
        .with_secret_access_key(SECRET_KEY)
        .with_retry(no_retries)
        .build()
        .unwrap()
}
