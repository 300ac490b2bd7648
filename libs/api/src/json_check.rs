//! Checks that JSON can be read by any parser, in one pass that keeps nothing of it.

use std::{cell::Cell, fmt};

use daybook_domain::{
    json_text::RESERVED_PREFIX,
    limit::{JSON_DEPTH, first_chars},
};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{ApiError, Code};

/// For JSON that is read into a tree, in which each value takes some hundred bytes.
pub const MAX_TREE_VALUES: usize = 10_000;

/// Refuses what is not sound Unicode, is nested too deeply, has a reserved name or a number too
/// large for a float, or has more than `max_values` values.
pub fn check_json(json: &[u8], max_values: usize) -> Result<(), ApiError> {
    let check = Check {
        depth: 0,
        values: &Cell::new(0),
        max_values,
    };
    let mut parser = serde_json::Deserializer::from_slice(json);
    let mut track = serde_path_to_error::Track::new();
    let tracked = serde_path_to_error::Deserializer::new(&mut parser, &mut track);
    let Err(error) = check.deserialize(tracked).and_then(|()| parser.end()) else {
        return Ok(());
    };
    let message = if error.is_data() {
        error.to_string()
    } else {
        format!("not valid JSON: {error}")
    };
    // `?` stands for a name that could not be read.
    let path = track.path().to_string();
    match path.trim_end_matches(['.', '?']) {
        "" => Err(Code::Invalid.because(message)),
        path => Err(Code::Invalid.at(first_chars(path, 200), message)),
    }
}

/// Visits one value.
#[derive(Clone, Copy)]
struct Check<'a> {
    /// How many arrays and objects are around it.
    depth: usize,
    values: &'a Cell<usize>,
    max_values: usize,
}

impl Check<'_> {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == JSON_DEPTH {
            return Err(E::custom(format!("nested more than {JSON_DEPTH} deep")));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Check<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.values.get() == self.max_values {
            let message = format!("more than {} JSON values", self.max_values);
            return Err(de::Error::custom(message));
        }
        self.values.set(self.values.get() + 1);
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Check<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let inner = self.inner()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<(), M::Error> {
        let inner = self.inner()?;
        while let Some(name) = members.next_key::<String>()? {
            if name.starts_with(RESERVED_PREFIX) {
                let message = format!("a name must not begin with `{RESERVED_PREFIX}`");
                return Err(de::Error::custom(message));
            }
            members.next_value_seed(inner)?;
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
