//! The API as a program outside the repository sees it: paths and JSON, with none of Daybook's own types.

use daybook_api::{Level, action};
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
        Self {
            headers: [&self.headers[..], &[(name, value.into())]].concat(),
            ..self.clone()
        }
    }

    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    /// With a new token of these scopes. An operator's new tenant is created.
    pub async fn as_member(&self, tenant: &str, scopes: &[&str]) -> Self {
        let created = self
            .ok(
                "tokens:create",
                json!({"name": "member", "tenant": tenant, "scopes": scopes}),
            )
            .await;
        self.with_token(created["token"].as_str().unwrap())
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        let request = self
            .http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token);
        self.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        })
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(reqwest::Method::GET, path))
            .await
            .unwrap()
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.try_post(path, body).await.unwrap()
    }

    pub async fn try_post(&self, path: &str, body: impl ToString) -> reqwest::Result<Answer> {
        Answer::to(
            self.request(reqwest::Method::POST, path)
                .body(body.to_string()),
        )
        .await
    }

    pub async fn call(&self, action: &str, arg: Value) -> Answer {
        self.post(&format!("/api/v2/{action}"), arg).await
    }

    pub async fn ok(&self, action: &str, arg: Value) -> Value {
        self.call(action, arg).await.data()
    }

    pub async fn items(&self, action: &str, arg: Value) -> Vec<Value> {
        self.ok(action, arg).await["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn create(&self, arg: Value) -> Session {
        self.session(
            self.ok("sessions:create", arg).await["id"]
                .as_str()
                .unwrap(),
        )
    }

    pub fn session(&self, id: &str) -> Session {
        Session {
            api: self.clone(),
            id: id.into(),
        }
    }

    /// A call of the MCP tool `remote_session_NAME`.
    pub fn tool_request(&self, name: &str, arguments: Value) -> reqwest::RequestBuilder {
        let params = json!({"name": format!("remote_session_{name}"), "arguments": arguments});
        let request = self
            .request(reqwest::Method::POST, "/mcp")
            .header("accept", "application/json, text/event-stream");
        request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
    }

    /// Its result, or its error.
    pub async fn tool(&self, name: &str, arguments: Value) -> Value {
        let result = Answer::to(self.tool_request(name, arguments))
            .await
            .unwrap()
            .body["result"]
            .take();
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
            let answer = self.try_post("/api/v2/runners:list", "").await;
            answer.is_ok_and(|answer| {
                answer.body["data"]["items"]
                    .as_array()
                    .is_some_and(|live| live.len() == count)
            })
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

    /// Waits out an outage too.
    pub async fn ended(&self, turn: u64) -> Value {
        let (path, arg) = (
            self.path("turns:get"),
            json!({"turn_id": turn, "waitMs": 5_000}),
        );
        let look = async || Some(self.api.try_post(&path, &arg).await.ok()?.body["data"].take());
        eventually(&format!("turn {turn} to end"), async || {
            look().await.filter(|turn| turn["state"] == "ended")
        })
        .await
    }

    pub async fn shell(&self, command: &str) -> String {
        let output = self.ok("shell:run", json!({"command": command})).await;
        assert_eq!(output["exitCode"], 0, "{output}");
        output["stdout"].as_str().unwrap().into()
    }

    /// The oldest open interaction, once there is one.
    pub async fn asked(&self) -> Value {
        eventually("an interaction", async || {
            self.just("interactions:listPending").await.get(0).cloned()
        })
        .await
    }

    /// Once `session:read` has these fields.
    pub async fn until_reads(&self, fields: Value) {
        until(&fields.to_string(), async || {
            crate::includes(&self.just("session:read").await, &fields)
        })
        .await;
    }

    /// All that it has so far, by `events:list`.
    pub async fn events(&self) -> Events {
        let (mut events, mut arg) = (Events::default(), json!({}));
        loop {
            let request = self
                .api
                .request(reqwest::Method::POST, &self.path("events:list"))
                .body(arg.to_string());
            let body = request.send().await.unwrap().text().await.unwrap();
            let page: daybook_api::Envelope<daybook_api::Page<daybook_domain::Json>> =
                serde_json::from_str(&body).expect(&body);
            page.data
                .items
                .iter()
                .for_each(|event| events.add(event.text()));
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
        RawStream(
            self.api
                .request(reqwest::Method::GET, &path)
                .send()
                .await
                .unwrap(),
        )
    }

    /// All events up to the first of this type.
    pub async fn until(&self, kind: &str) -> Events {
        self.viewer(0).until(kind).await
    }
}

impl Answer {
    pub async fn to(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.timeout(TIMEOUT).send().await?;
        let (status, text) = (response.status().as_u16(), response.text().await?);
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

    /// Returns the message.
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
