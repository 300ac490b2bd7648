//! What wraps every answer, and every list.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApiError, Code, Detail};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Envelope<T> {
    /// 0 for success. Otherwise its first three digits are the HTTP status.
    pub code: u32,
    pub msg: String,
    pub data: T,
    pub request_id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
    /// Pass it back for the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl<T> Envelope<Option<T>> {
    pub fn new(result: Result<T, ApiError>, request_id: String) -> Self {
        match result {
            Ok(data) => Self {
                code: 0,
                msg: "ok".into(),
                data: Some(data),
                request_id,
                details: Vec::new(),
            },
            Err(ApiError { code, msg, details }) => Self {
                code: code.number(),
                msg,
                data: None,
                request_id,
                details,
            },
        }
    }
}

impl<T> Envelope<T> {
    pub fn into_result(self) -> Result<T, ApiError> {
        match self.code {
            0 => Ok(self.data),
            code => Err(ApiError {
                code: Code::from_number(code),
                msg: self.msg,
                details: self.details,
            }),
        }
    }
}

impl<T> Page<T> {
    /// A page of `rows`, which were fetched with one more than `limit` to see whether there are
    /// more.
    pub fn of(mut rows: Vec<T>, limit: usize, cursor_after: impl Fn(&T) -> String) -> Self {
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let cursor = if has_more {
            rows.last().map(cursor_after)
        } else {
            None
        };
        Self {
            items: rows,
            has_more,
            cursor,
        }
    }

    pub fn with_more(items: Vec<T>, cursor: String) -> Self {
        Self {
            items,
            has_more: true,
            cursor: Some(cursor),
        }
    }

    pub fn last(items: Vec<T>) -> Self {
        Self {
            items,
            has_more: false,
            cursor: None,
        }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(convert).collect(),
            has_more: self.has_more,
            cursor: self.cursor,
        }
    }
}
