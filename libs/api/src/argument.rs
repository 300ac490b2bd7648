//! Reads an action's argument, and names the field when it is wrong.

use daybook_domain::limit::first_chars;
use serde::de::DeserializeOwned;

use crate::{ApiError, Code};

/// An empty body means `{}`.
pub fn parse_argument<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii();
    let body = if body.is_empty() { b"{}" } else { body };
    // Parts of an argument are kept unread, so this is the only check that they are sound Unicode of a sane depth.
    serde_json::from_slice::<serde_json::Value>(body)
        .map_err(|error| Code::Invalid.because(format!("not valid JSON: {error}")))?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body)).map_err(
        |error| {
            let message = error.inner().to_string();
            let message = message
                .rsplit_once(" at line ")
                .map_or(message.as_str(), |(cause, _)| cause);
            let missing = message
                .strip_prefix("missing field `")
                .and_then(|rest| rest.strip_suffix('`'));
            let path = match (error.path().to_string(), missing) {
                (path, None) if path == "." => "argument".into(),
                (path, Some(field)) if path == "." => field.into(),
                (path, Some(field)) => format!("{path}.{field}"),
                (path, None) => path,
            };
            Code::Invalid.at(first_chars(&path, 200), first_chars(message, 500))
        },
    )
}
