//! Converts between columns and Daybook's types.

use std::str::FromStr;

use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use crate::{Error, Result};

/// Reads a text column that holds JSON.
pub fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    Ok(serde_json::from_str(row.get(column))?)
}

/// Reads a text column that holds an id or a label.
pub fn parsed<T: FromStr<Err: ToString>>(row: &Row, column: &str) -> Result<T> {
    let text: &str = row.get(column);
    text.parse()
        .map_err(|error: T::Err| Error::Unreadable(error.to_string()))
}

/// A count or a position as a parameter. Callers can send any number, and one that is too large
/// matches nothing.
pub fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn unsigned(row: &Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}
