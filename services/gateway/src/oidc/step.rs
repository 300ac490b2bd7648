//! The steps of a sign-in. Its browser or its CLI keeps each, sealed, so that any gateway can take
//! the next one and none stores anything for a stranger.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use daybook_domain::{Millis, to_json};
use daybook_store::SecretKey;
use serde::{Serialize, de::DeserializeOwned};

pub const STEP_LIFETIME: Duration = Duration::from_mins(10);

pub trait Step: Serialize + DeserializeOwned {
    /// Keeps one kind from being opened as another.
    const NAME: &str;

    fn seal(&self, key: &SecretKey, now: Millis) -> String {
        let json = to_json(&(now.plus(STEP_LIFETIME), self));
        BASE64_URL_SAFE_NO_PAD.encode(key.seal(Self::NAME, &json))
    }

    /// `None` unless a gateway sealed it, and lately.
    fn open(sealed: &str, key: &SecretKey, now: Millis) -> Option<Self> {
        let json = key.open(Self::NAME, &BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?)?;
        let (expires_at, step): (Millis, Self) = serde_json::from_str(&json).ok()?;
        (now < expires_at).then_some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Step for u8 {
        const NAME: &str = "one kind";
    }

    impl Step for u16 {
        const NAME: &str = "another";
    }

    #[test]
    fn a_step_opens_only_in_time_with_its_key_and_as_its_own_kind() {
        let [key, other_key] = ["a", "b"].map(|letter| letter.repeat(32).parse().unwrap());
        let start = Millis(0);
        let sealed = 7_u8.seal(&key, start);

        assert_eq!(u8::open(&sealed, &key, Millis(599_999)), Some(7));
        assert_eq!(u8::open(&sealed, &key, Millis(600_000)), None);
        assert_eq!(u8::open(&sealed, &other_key, start), None);
        assert_eq!(u16::open(&sealed, &key, start), None);
    }
}
