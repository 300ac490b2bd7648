//! JSON that Daybook carries for others without reading it, and how an oversized piece moves to a
//! blob.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{BlobId, limit};

/// One JSON value, kept as text. It is always on one line, so it can go into an SSE frame as it is.
#[derive(Clone, Debug, Serialize)]
pub struct Json(Box<RawValue>);

/// The members of a JSON object, each left unread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Fields(pub BTreeMap<String, Json>);

/// A payload too large for an event, named by its content so that equal ones are stored once.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub id: BlobId,
    pub json: String,
}

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("Daybook's types have string keys"))
    }

    /// `text` must be on one line.
    pub fn from_text(text: String) -> serde_json::Result<Self> {
        RawValue::from_string(text).map(Self)
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
    }
}

impl Fields {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.read()
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: &impl Serialize) -> Self {
        self.0.insert(name.into(), Json::of(value));
        self
    }

    /// About the length of the object as text. Names count as if fully escaped.
    pub fn size(&self) -> usize {
        self.0
            .iter()
            .map(|(name, value)| name.len() * 6 + value.text().len() + 4)
            .sum()
    }

    /// If these fields are too large for an event, moves them to a blob and keeps what identifies
    /// them.
    pub fn spill(&mut self) -> Option<Blob> {
        const KEPT: [&str; 5] = ["toolCallId", "status", "kind", "title", "sessionUpdate"];
        if self.size() <= limit::INLINE_BYTES {
            return None;
        }
        let blob = Blob::of(self);
        self.0.retain(|name, value| {
            KEPT.contains(&name.as_str()) && value.text().len() <= 4 * limit::PREVIEW_CHARS
        });
        self.0.insert("blob".into(), Json::of(&blob.id));
        self.0.insert("preview".into(), Json::of(&blob.preview()));
        Some(blob)
    }
}

impl Blob {
    pub fn of(value: &impl Serialize) -> Self {
        let json = to_json(value);
        Self {
            id: BlobId::known(sha256(&json)),
            json,
        }
    }

    pub fn preview(&self) -> &str {
        limit::first_chars(&self.json, limit::PREVIEW_CHARS)
    }
}

pub fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("Daybook's types have string keys")
}

/// In lowercase hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if !raw.get().contains('\n') && !raw.get().contains('\r') {
            return Ok(Self(raw));
        }
        // In valid JSON a raw line break can only be white space.
        RawValue::from_string(raw.get().replace(['\n', '\r'], " "))
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Json {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}
