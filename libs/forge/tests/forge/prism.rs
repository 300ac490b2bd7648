//! Prism, which checks requests against one of GitHub's descriptions and answers with its examples.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncBufReadExt, BufReader},
    process::Child,
    time::timeout,
};

/// Prism 5.14 still runs on Debian's Node.
const PACKAGES: [&str; 2] = ["@octokit/openapi@24.0.0", "@stoplight/prism-cli@5.14.2"];

static MODULES: LazyLock<PathBuf> = LazyLock::new(install);

pub struct Prism {
    pub url: String,
    /// The part that it serves.
    pub description: Value,
    _process: Child,
}

impl Prism {
    /// It serves only `operations`, since the whole description takes it very long to load.
    pub async fn start(name: &str, operations: &[&str]) -> Self {
        let published = MODULES.join(format!("@octokit/openapi/generated/{name}.json"));
        let whole = serde_json::from_slice(&fs::read(published).unwrap()).unwrap();
        let description = trim(&whole, operations);
        let file = MODULES.with_file_name(format!("{name}.json"));
        fs::write(&file, description.to_string()).unwrap();

        let mut process = tokio::process::Command::new("node")
            .arg(MODULES.join(".bin/prism"))
            .args(["mock", "--host=127.0.0.1", "--port=0"])
            .arg(file)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let listening = async {
            loop {
                let line = lines.next_line().await.unwrap().expect("Prism has ended");
                if let Some((_, url)) = line.split_once("Prism is listening on ") {
                    return url.trim().to_owned();
                }
            }
        };
        let url = timeout(Duration::from_secs(120), listening).await.unwrap();
        tokio::spawn(async move { io::copy(lines.get_mut(), &mut io::sink()).await });
        Self {
            url,
            description,
            _process: process,
        }
    }
}

fn install() -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("prism");
    let installed = prefix.join("installed");
    let wanted = PACKAGES.join(" ");
    if !fs::read_to_string(&installed).is_ok_and(|found| found == wanted) {
        let status = Command::new("npm")
            .args(["install", "--loglevel=error", "--ignore-scripts"])
            .args(["--no-audit", "--no-fund", "--prefix"])
            .arg(&prefix)
            .args(PACKAGES)
            .status()
            .expect("npm is missing: run `scripts/need node`");
        assert!(status.success(), "npm could not install {wanted}");
        fs::write(installed, wanted).unwrap();
    }
    prefix.join("node_modules")
}

fn trim(whole: &Value, operations: &[&str]) -> Value {
    let mut trimmed = json!({"openapi": whole["openapi"], "info": whole["info"]});
    for (path, methods) in whole["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            if operations.iter().any(|id| operation["operationId"] == *id) {
                let mut operation = inline(whole, operation);
                // As published, a body may have any other field, and so a misspelt one.
                let body = "/requestBody/content/application~1json/schema";
                if let Some(schema) = operation.pointer_mut(body) {
                    schema["additionalProperties"] = false.into();
                }
                trimmed["paths"][path][method] = operation;
            }
        }
    }
    trimmed
}

/// Replaces each `$ref` with what it refers to.
fn inline(whole: &Value, part: &Value) -> Value {
    if let Some(reference) = part["$ref"].as_str() {
        return inline(whole, whole.pointer(&reference[1..]).unwrap());
    }
    match part {
        Value::Array(items) => items.iter().map(|item| inline(whole, item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), inline(whole, value)))
            .collect(),
        _ => part.clone(),
    }
}
