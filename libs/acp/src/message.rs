//! JSON-RPC messages as lines: writes them, and finds one past any banner or terminal escape around
//! it.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::{json, value::RawValue};

pub const PARSE_ERROR: i64 = -32700;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const AUTH_REQUIRED: i64 = -32000;
/// How many places in one line are tried as the start of a message.
const MAX_STARTS: usize = 32;

#[derive(Debug, Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "keep_null")]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    pub fn find(line: &'a str) -> Option<Self> {
        for start in memchr::memchr_iter(b'{', line.as_bytes()).take(MAX_STARTS) {
            let mut json = serde_json::Deserializer::from_str(&line[start..]);
            if let Ok(message) = Self::deserialize(&mut json)
                && (message.is_reply() || message.is_call())
            {
                return Some(message);
            }
        }
        None
    }

    fn is_reply(&self) -> bool {
        self.id.is_some() && (self.result.is_some() || self.error.is_some())
    }

    /// A line of a log can have a `method` too, but every notification's has a slash.
    fn is_call(&self) -> bool {
        match &self.method {
            Some(method) => self.id.is_some() || method.contains('/'),
            None => false,
        }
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
pub fn reply(id: &str, result: &impl serde::Serialize) -> String {
    format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{}}}\n",
        daybook_domain::to_json(result)
    )
}

/// As [`reply`], for a request that failed.
pub fn error_reply(id: &str, code: i64, message: &str) -> String {
    let error = json!({"code": code, "message": message});
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n")
}

/// A `null` result is still a result, where serde would read it as none.
fn keep_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}
