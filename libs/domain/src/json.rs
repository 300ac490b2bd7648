//! JSON that Daybook carries for others without reading it, and the blob that holds an oversized
//! piece.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{BlobId, json_text};

/// One JSON value, kept as text. It is always on one line, so it can go into an SSE frame as it is.
#[derive(Clone, Debug, Serialize)]
pub struct Json(Box<RawValue>);

/// A payload too large for an event, named by its content so that equal ones are stored once.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub id: BlobId,
    pub json: String,
}

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        match serde_json::value::to_raw_value(value) {
            Ok(raw) => Self(raw),
            Err(_) => Self::from_text(&to_json(value)).expect("only a reserved name is refused"),
        }
    }

    /// For text that may hold a reserved name, which is then changed.
    pub fn from_text(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text).or_else(|error| match json_text::rename_reserved(text) {
            Some(renamed) => serde_json::from_str(&renamed),
            None => Err(error),
        })
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.text()).ok()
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
        if memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_none() {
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

/// For a field in which null is not the same as leaving it out.
pub fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
