//! Reads from an answer how long the forge wants no further request.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use hyper::{HeaderMap, StatusCode};

/// What GitHub asks for when it names no time.
const DEFAULT_SECONDS: i64 = 60;
/// No forge's window is longer, so a wrong header stops nothing for good.
const LONGEST_SECONDS: i64 = 3600;
/// A reset below this is a number of seconds from now, and not a time.
const EARLIEST_TIME: i64 = 1_000_000_000;

/// An answer that succeeds has one too, if it took the last request of the window.
pub fn wait(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let time = |name: &str| Some(DateTime::parse_from_rfc2822(text(name)?).ok()?.timestamp());
    let number = |name: &str| text(name)?.parse::<i64>().ok();
    // By the forge's clock, since ours may differ.
    let now = time("date").unwrap_or_else(|| DateTime::<Utc>::from(SystemTime::now()).timestamp());

    let mut seconds = None;
    if status.is_client_error() || status.is_server_error() {
        seconds = number("retry-after").or(time("retry-after").map(|time| time - now));
    }
    for prefix in ["x-ratelimit", "ratelimit"] {
        if number(&format!("{prefix}-remaining")) == Some(0) {
            let until_reset = match number(&format!("{prefix}-reset")) {
                Some(time @ EARLIEST_TIME..) => time - now,
                Some(seconds) => seconds,
                None => DEFAULT_SECONDS,
            };
            seconds = seconds.max(Some(until_reset));
        }
    }
    // GitHub's secondary limits may show only in the message.
    let is_limited = status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::FORBIDDEN
            && String::from_utf8_lossy(body).contains("rate limit"));
    if seconds.is_none() && is_limited {
        seconds = Some(DEFAULT_SECONDS);
    }
    let seconds = seconds?.clamp(1, LONGEST_SECONDS);
    Some(Duration::from_secs(seconds.unsigned_abs()))
}
