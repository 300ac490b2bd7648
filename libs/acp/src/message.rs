//! Finds the JSON-RPC message in a line, past any banner or terminal escape around it.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const AUTH_REQUIRED: i64 = -32000;
/// How many places in one line are tried as the start of a message.
const STARTS: usize = 32;

#[derive(Debug, Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "null_too")]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    pub fn find(line: &'a str) -> Option<Self> {
        memchr::memchr_iter(b'{', line.as_bytes())
            .take(STARTS)
            .find_map(|start| {
                let message =
                    Self::deserialize(&mut serde_json::Deserializer::from_str(&line[start..]))
                        .ok()?;
                let is_reply = message.id.is_some() && message.result.or(message.error).is_some();
                // A line of a log can have a `method` too, but no notification's is without a slash.
                let is_call = message
                    .method
                    .as_ref()
                    .is_some_and(|method| message.id.is_some() || method.contains('/'));
                (is_reply || is_call).then_some(message)
            })
    }
}

pub fn request(id: u64, method: &str, params: &impl serde::Serialize) -> String {
    format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{}}}\n",
        daybook_domain::to_json(params)
    )
}

pub fn notification(method: &str, params: &impl serde::Serialize) -> String {
    format!(
        "{{\"jsonrpc\":\"2.0\",\"method\":\"{method}\",\"params\":{}}}\n",
        daybook_domain::to_json(params)
    )
}

/// `id` is the request's own JSON, whatever its type.
pub fn reply(id: &str, result: Result<Value, (i64, &str)>) -> String {
    let (key, value) = match result {
        Ok(result) => ("result", result),
        Err((code, message)) => ("error", json!({"code": code, "message": message})),
    };
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{key}\":{value}}}\n")
}

fn null_too<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}
