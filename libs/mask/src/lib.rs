//! Finds secrets in text, and covers them: values that are known to be secret, and tokens that show
//! it by their shape.

mod environment;
mod secret_finder;
mod token_shapes;

use std::{borrow::Cow, ops::Range};

use daybook_domain::Fields;
pub use environment::secrets_in_environment;
pub use secret_finder::SecretFinder;

pub const MASK: &[u8] = daybook_domain::MASK.as_bytes();

/// Masks these secrets and all well-known tokens in a hook's payload.
pub fn mask_hook(data: &mut Fields, secrets: Vec<String>) {
    // A hook is lost without its session, and no id is a secret.
    let session: Option<String> = data.get("session_id");
    let finder = SecretFinder::new(secrets);
    data.replace_strings(|text| {
        let mut found = token_shapes::find_all(text);
        if let Some(finder) = &finder {
            found.extend(finder.find_all(text.as_bytes()));
        }
        cover(text, found)
    });
    if session != data.get("session_id") {
        data.insert("session_id", &session);
    }
}

/// Whether it has a token of a well-known shape.
pub fn holds_token(text: &str) -> bool {
    !token_shapes::find_all(text).is_empty()
}

/// Replaces each part with `***`. Parts that overlap become one.
pub fn cover_bytes(bytes: &[u8], mut parts: Vec<Range<usize>>) -> Vec<u8> {
    parts.sort_unstable_by_key(|part| part.start);
    let mut covered = Vec::new();
    let mut end = 0;
    for part in parts {
        if part.start >= end {
            covered.extend_from_slice(&bytes[end..part.start]);
            covered.extend_from_slice(MASK);
        }
        end = end.max(part.end);
    }
    covered.extend_from_slice(&bytes[end..]);
    covered
}

fn cover(text: &str, parts: Vec<Range<usize>>) -> Cow<'_, str> {
    if parts.is_empty() {
        return Cow::Borrowed(text);
    }
    let covered = cover_bytes(text.as_bytes(), parts);
    Cow::Owned(String::from_utf8(covered).expect("a secret is whole characters"))
}

#[cfg(test)]
mod tests {
    use daybook_domain::to_json;

    use super::*;

    #[test]
    fn a_secret_and_a_token_that_overlap_are_both_covered_whole() {
        let token = format!("ghp_{}", "a1B".repeat(12));
        let mut data = Fields::default()
            .with("session_id", &"s-blue-7")
            .with("out", &[format!("<ada:{token}> blue")]);

        mask_hook(&mut data, vec!["ada:ghp_a1".into(), "blue".into()]);

        assert_eq!(
            to_json(&data),
            r#"{"out":["<***> ***"],"session_id":"s-blue-7"}"#
        );
    }
}
