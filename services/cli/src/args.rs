//! Options that several commands share, and the parsers of their values.

use daybook_domain::Millis;
use std::{path::Path, str::FromStr};

use anyhow::{Result, bail};
use chrono::{NaiveDate, NaiveTime};
use clap::Args;
use daybook_api::{HistoryQuery, Paging};
use humantime_serde::re::humantime::{DurationError, parse_duration};

#[derive(Args)]
pub struct PageArgs {
    /// How many to list
    #[arg(long)]
    pub limit: Option<usize>,
    /// Go on from an earlier list
    #[arg(long)]
    pub cursor: Option<String>,
}

impl From<PageArgs> for Paging {
    fn from(PageArgs { limit, cursor }: PageArgs) -> Self {
        Self { cursor, limit }
    }
}

impl From<PageArgs> for HistoryQuery {
    fn from(PageArgs { limit, cursor }: PageArgs) -> Self {
        Self {
            newest_first: None,
            cursor,
            limit,
        }
    }
}

/// Reads an option that is spelled as on the wire, such as `allow-all`.
pub fn wire_name<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// Reads an option such as `90s` or `30days`, in milliseconds.
pub fn millis(text: &str) -> Result<u64, DurationError> {
    let millis = parse_duration(text)?.as_millis();
    Ok(millis.try_into().unwrap_or(u64::MAX))
}

/// A directory as the server is to be told of it. It need not exist on this machine.
pub fn absolute(directory: impl AsRef<Path>) -> Result<String> {
    let path = match directory.as_ref().canonicalize() {
        Ok(path) => path,
        Err(_) => std::path::absolute(directory)?,
    };
    let Some(text) = path.to_str() else {
        bail!("the directory's name is not UTF-8");
    };
    Ok(text.into())
}

/// A value, or `none`.
#[derive(Clone)]
pub struct Limit<T> {
    pub value: Option<T>,
}

impl<T: FromStr> FromStr for Limit<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let value = match text {
            "none" => None,
            _ => Some(text.parse()?),
        };
        Ok(Self { value })
    }
}

/// In UTC.
pub fn start_of_day(day: NaiveDate) -> Millis {
    Millis(day.and_time(NaiveTime::MIN).and_utc().timestamp_millis())
}

/// `--to` includes its day, and the end of a query is exclusive.
pub fn end_of_day(day: NaiveDate) -> Option<Millis> {
    day.succ_opt().map(start_of_day)
}
