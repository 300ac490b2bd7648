//! Page sizes and cursors.

use std::str::FromStr;

use daybook_api::Code;
use daybook_domain::{Millis, SessionId};
use daybook_store::{ListPosition, LogKey};

use crate::failure::{Failure, Result, require};

const DEFAULT_PAGE_SIZE: usize = 100;
pub const LARGEST_PAGE_SIZE: usize = 1_000;

pub fn page_size(limit: Option<usize>) -> Result<usize> {
    require(limit != Some(0), || {
        Code::Invalid.at("limit", "must be at least 1")
    })?;
    Ok(limit.unwrap_or(DEFAULT_PAGE_SIZE).min(LARGEST_PAGE_SIZE))
}

pub fn read_cursor<T: FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let Some(cursor) = cursor else {
        return Ok(None);
    };
    Ok(Some(cursor.parse().map_err(|_| bad_cursor())?))
}

/// Reads a cursor of two numbers, `A.B`.
pub fn read_pair<A: FromStr, B: FromStr>(cursor: &str) -> Result<(A, B)> {
    let (first, second) = cursor.split_once('.').ok_or_else(bad_cursor)?;
    match (first.parse(), second.parse()) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        _ => Err(bad_cursor()),
    }
}

/// Reads a cursor in a list that is ordered by last update.
pub fn read_position(cursor: Option<&str>) -> Result<Option<ListPosition>> {
    let Some(cursor) = cursor else {
        return Ok(None);
    };
    let (time, log) = read_pair(cursor)?;
    Ok(Some(ListPosition {
        updated_at: Millis(time),
        log: LogKey(log),
    }))
}

pub fn write_position(position: ListPosition) -> String {
    format!("{}.{}", position.updated_at.0, position.log.0)
}

/// Reads a cursor in a list that is ordered by id. With none, every id comes after it.
pub fn after_id(cursor: Option<&str>) -> Result<&str> {
    read_cursor::<SessionId>(cursor)?;
    Ok(cursor.unwrap_or_default())
}

pub fn bad_cursor() -> Failure {
    Code::Invalid
        .at("cursor", "is not one that this list gave")
        .into()
}
