//! The API as a program outside the repository sees it: paths and JSON, with none of Daybook's own
//! types.

use daybook_api::{Envelope, Level, Page, action};
use daybook_domain::Json;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{Events, TIMEOUT, Viewer, events::RawStream, eventually, until};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    pub http: reqwest::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Clone)]
pub struct Session {
    pub api: Api,
    pub id: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        // It installs the TLS provider, without which no HTTP client can be built.
        daybook_client::Client::new(url, token).unwrap();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        Self {
            url: url.into(),
            token: token.into(),
            http,
            headers: Vec::new(),
        }
    }

    #[must_use]
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name, value.into()));
        api
    }

    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    /// A client with a new token of these scopes. If the caller is an operator, an unknown tenant
    /// is created.
    pub async fn as_member(&self, tenant: &str, scopes: &[&str]) -> Self {
        let token = json!({"name": "member", "tenant": tenant, "scopes": scopes});
        let created = self.ok("tokens:create", token).await;
        self.with_token(created["token"].as_str().unwrap())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        let mut request = self.http.request(method, url).bearer_auth(&self.token);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.try_post(path, body).await.unwrap()
    }

    pub async fn try_post(&self, path: &str, body: impl ToString) -> reqwest::Result<Answer> {
        let request = self.request(Method::POST, path).body(body.to_string());
        Answer::to(request).await
    }

    pub async fn call(&self, action: &str, arg: Value) -> Answer {
        self.post(&format!("/api/v2/{action}"), arg).await
    }

    /// Calls an action that must succeed, and returns its data.
    pub async fn ok(&self, action: &str, arg: Value) -> Value {
        self.call(action, arg).await.data()
    }

    /// The first page of a list.
    pub async fn items(&self, action: &str, arg: Value) -> Vec<Value> {
        let page = self.ok(action, arg).await;
        page["items"].as_array().unwrap().clone()
    }

    /// Creates a session.
    pub async fn create(&self, arg: Value) -> Session {
        let created = self.ok("sessions:create", arg).await;
        self.session(created["id"].as_str().unwrap())
    }

    pub fn session(&self, id: &str) -> Session {
        Session {
            api: self.clone(),
            id: id.into(),
        }
    }

    /// A call of the MCP tool `remote_session_NAME`.
    pub fn tool_request(&self, name: &str, arguments: Value) -> RequestBuilder {
        let params = json!({"name": format!("remote_session_{name}"), "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        self.request(Method::POST, "/mcp")
            .header("accept", "application/json, text/event-stream")
            .json(&call)
    }

    /// Calls an MCP tool, and returns its result or its error.
    pub async fn tool(&self, name: &str, arguments: Value) -> Value {
        let request = self.tool_request(name, arguments);
        let answer = Answer::to(request).await.unwrap();
        let result = &answer.body["result"];
        let data: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(
            result["isError"] == true,
            data["error"].is_string(),
            "{result}"
        );
        data
    }

    pub async fn until_runners(&self, count: usize) {
        until("runners", async || {
            let Ok(answer) = self.try_post("/api/v2/runners:list", "").await else {
                return false;
            };
            let runners = answer.body["data"]["items"].as_array();
            runners.is_some_and(|runners| runners.len() == count)
        })
        .await;
    }
}

impl Session {
    pub fn path(&self, action: &str) -> String {
        action::ALL
            .iter()
            .find(|info| info.name == action && info.level != Level::Core)
            .unwrap()
            .path(&self.id)
    }

    pub fn export_path(&self) -> String {
        format!("/api/v2/session/{}/export", self.id)
    }

    pub async fn call(&self, action: &str, arg: Value) -> Answer {
        self.api.post(&self.path(action), arg).await
    }

    pub async fn ok(&self, action: &str, arg: Value) -> Value {
        self.call(action, arg).await.data()
    }

    /// Calls an action that takes no argument.
    pub async fn just(&self, action: &str) -> Value {
        self.ok(action, json!({})).await
    }

    /// The argument that submits this script.
    pub fn input(script: &str) -> Value {
        json!({"input": [{"type": "text", "text": script}]})
    }

    /// Returns the turn's id, without waiting for it.
    pub async fn submit(&self, script: &str) -> u64 {
        self.ok("prompts:submit", Self::input(script)).await["turn_id"]
            .as_u64()
            .unwrap()
    }

    /// Returns the turn once it has ended.
    pub async fn run(&self, script: &str) -> Value {
        self.ended(self.submit(script).await).await
    }

    /// Returns the turn once it has ended. It keeps asking through an outage.
    pub async fn ended(&self, turn_id: u64) -> Value {
        let path = self.path("turns:get");
        let arg = json!({"turn_id": turn_id, "waitMs": 5_000});
        eventually(&format!("turn {turn_id} to end"), async || {
            let mut answer = self.api.try_post(&path, &arg).await.ok()?;
            let turn = answer.body["data"].take();
            (turn["state"] == "ended").then_some(turn)
        })
        .await
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub async fn shell(&self, command: &str) -> String {
        let output = self.ok("shell:run", json!({"command": command})).await;
        assert_eq!(output["exitCode"], 0, "{output}");
        output["stdout"].as_str().unwrap().into()
    }

    /// `path` is as it is written in a URL.
    pub fn file(&self, method: Method, path: &str) -> RequestBuilder {
        let path = format!("/api/v2/session/{}/files/{path}", self.id);
        self.api.request(method, &path)
    }

    pub async fn put_file(&self, path: &str, content: impl Into<Vec<u8>>) -> Answer {
        let request = self.file(Method::PUT, path).body(content.into());
        Answer::to(request).await.unwrap()
    }

    /// Reads a file that must be there.
    pub async fn get_file(&self, path: &str) -> Vec<u8> {
        let response = self.file(Method::GET, path).send().await.unwrap();
        let status = response.status();
        let bytes = response.bytes().await.unwrap();
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&bytes));
        bytes.into()
    }

    /// The oldest open interaction, once there is one.
    pub async fn asked(&self) -> Value {
        eventually("an interaction", async || {
            self.just("interactions:listPending").await.get(0).cloned()
        })
        .await
    }

    /// Waits until `session:read` has these fields.
    pub async fn until_reads(&self, fields: Value) {
        until(&fields.to_string(), async || {
            crate::includes(&self.just("session:read").await, &fields)
        })
        .await;
    }

    /// All its events so far, from `events:list`.
    pub async fn events(&self) -> Events {
        let path = self.path("events:list");
        let mut events = Events::default();
        let mut arg = json!({});
        loop {
            let request = self.api.request(Method::POST, &path).body(arg.to_string());
            let body = request.send().await.unwrap().text().await.unwrap();
            let page: Envelope<Page<Json>> = serde_json::from_str(&body).expect(&body);
            for event in &page.data.items {
                events.add(event.text());
            }
            let Some(cursor) = page.data.cursor else {
                return events;
            };
            arg = json!({"cursor": cursor});
        }
    }

    pub fn viewer(&self, after: u64) -> Viewer {
        Viewer::new(self, after)
    }

    pub async fn raw_stream(&self, query: &str) -> RawStream {
        let path = format!("/api/v2/session/{}/events{query}", self.id);
        let response = self.api.request(Method::GET, &path).send().await.unwrap();
        RawStream::new(response)
    }

    /// All events up to the first of this type.
    pub async fn until(&self, kind: &str) -> Events {
        self.viewer(0).until(kind).await
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.timeout(TIMEOUT).send().await?;
        let status = response.status().as_u16();
        let text = response.text().await?;
        Ok(Self {
            status,
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        })
    }

    pub fn code(&self) -> u64 {
        self.body["code"]
            .as_u64()
            .unwrap_or_else(|| panic!("no envelope: {self:?}"))
    }

    #[track_caller]
    pub fn data(mut self) -> Value {
        assert_eq!((self.status, self.code()), (200, 0), "{}", self.body);
        self.body["data"].take()
    }

    /// Fails unless the answer is an error with this code. Returns its message.
    #[track_caller]
    pub fn refused(self, code: u64) -> String {
        assert_eq!(
            (u64::from(self.status), self.code()),
            (code / 100, code),
            "{}",
            self.body
        );
        self.body["msg"].as_str().unwrap().into()
    }
}
