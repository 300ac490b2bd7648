//! Reads an action's argument, and names the field when it is wrong.

use daybook_domain::limit::first_chars;
use serde::de::DeserializeOwned;

use crate::{ApiError, Code, json_check::check_json};

/// An empty body means `{}`.
pub fn parse_argument<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii();
    let body = if body.is_empty() { b"{}" } else { body };
    // Parts of an argument are kept unread, so this is their only check.
    check_json(body, usize::MAX)?;
    let mut deserializer = serde_json::Deserializer::from_slice(body);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| describe(&error))
}

fn describe(error: &serde_path_to_error::Error<serde_json::Error>) -> ApiError {
    let message = error.inner().to_string();
    let message = match message.rsplit_once(" at line ") {
        Some((cause, _position)) => cause,
        None => &message,
    };
    let missing_field = message
        .strip_prefix("missing field `")
        .and_then(|rest| rest.strip_suffix('`'));
    let parent = error.path().to_string();
    let path = match (parent.as_str(), missing_field) {
        (".", None) => "argument".into(),
        (".", Some(field)) => field.into(),
        (_, Some(field)) => format!("{parent}.{field}"),
        (_, None) => parent,
    };
    Code::Invalid.at(first_chars(&path, 200), first_chars(message, 500))
}
