//! A JSON object whose members are left unread. It is kept as text, because a map of many small
//! members would take many times their size.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    Blob, Json,
    json_text::{self, RESERVED_PREFIX},
    limit, to_json,
};

/// Most objects then take one allocation to build.
const USUAL_BYTES: usize = 256;

/// The members of a JSON object, in the order of their names and each name once.
#[derive(Clone, Default, PartialEq)]
pub struct Fields {
    /// The object on one line, with no space between members. Empty if it has none.
    text: Box<str>,
}

/// The name is as it is written between its quotes, and the value is JSON.
#[derive(Clone, Copy)]
struct Member<'a> {
    name: &'a str,
    value: &'a str,
}

impl Fields {
    /// `None` if it is missing, or is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.text_of(name)?).ok()
    }

    /// A member's value, as JSON.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        let name = escaped(name);
        let member = self.members().find(|member| member.name >= &*name)?;
        (member.name == name).then_some(member.value)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.text_of(name).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// The length of the object as text.
    pub fn size(&self) -> usize {
        self.text().len()
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: &impl Serialize) -> Self {
        self.insert(name, value);
        self
    }

    pub fn insert(&mut self, name: &str, value: &impl Serialize) {
        let value = Json::of(value);
        let new = Member {
            name: &escaped(name),
            value: value.text(),
        };
        *self = Self::of(self.members().chain([new]));
    }

    pub fn remove(&mut self, name: &str) {
        if self.contains(name) {
            let name = escaped(name);
            *self = Self::of(self.members().filter(|member| member.name != name));
        }
    }

    /// Adds the other's members, which take the place of any with the same name.
    pub fn extend(&mut self, other: &Self) {
        *self = Self::of(self.members().chain(other.members()));
    }

    /// As [`Self::extend`], but as in ACP a null leaves alone what is there.
    pub fn apply_update(&mut self, update: &Self) {
        let nulls = update.members().filter(|member| member.value == "null");
        let others = update.members().filter(|member| member.value != "null");
        *self = Self::of(nulls.chain(self.members()).chain(others));
    }

    /// Those of these members that take at most `max_bytes` each.
    #[must_use]
    pub fn select(&self, names: &[&str], max_bytes: usize) -> Self {
        Self::of(self.members().filter(|member| {
            member.value.len() <= max_bytes && names.iter().any(|name| escaped(name) == member.name)
        }))
    }

    /// Passes each string through `replace`, at any depth and names included.
    pub fn replace_strings(&mut self, replace: impl Fn(&str) -> Cow<str>) {
        if let Some(text) = json_text::replace_strings(&self.text, replace) {
            // A name may have changed, and with it the order.
            self.text = text.into();
            *self = Self::of(self.members());
        }
    }

    /// Gives `shorten` each value of more than `max_bytes`, as JSON, and keeps what it returns.
    pub(crate) fn shorten_values(&mut self, max_bytes: usize, shorten: impl Fn(&str) -> Json) {
        let is_long = |member: &Member| member.value.len() > max_bytes;
        if !self.members().any(|member| is_long(&member)) {
            return;
        }
        let mut builder = Builder::new();
        for member in self.members() {
            if is_long(&member) {
                builder.push(member.name, shorten(member.value).text());
            } else {
                builder.push(member.name, member.value);
            }
        }
        *self = builder.finish();
    }

    /// If these fields are too large for an event, moves them to a blob and keeps what identifies
    /// them.
    pub fn spill(&mut self) -> Option<Blob> {
        if self.size() <= limit::INLINE_BYTES {
            return None;
        }
        let blob = Blob::of(self);
        *self = self.preview().with("blob", &blob.id);
        Some(blob)
    }

    /// Whether they stand for fields that were too large for their event.
    pub fn is_preview(&self) -> bool {
        self.contains("preview") && (self.contains("blob") || self.contains("truncated"))
    }

    /// As [`Self::spill`] where no blob can be stored, so the rest is lost.
    pub(crate) fn cut_to_fit(&mut self) {
        if self.size() > limit::INLINE_BYTES {
            *self = self.preview().with("truncated", &true);
        }
    }

    /// What stands in an event for fields that are too large for it.
    fn preview(&self) -> Self {
        const KEPT: [&str; 6] = [
            "toolCallId",
            "status",
            "kind",
            "title",
            "sessionUpdate",
            "subagent",
        ];
        let start = limit::first_chars(self.text(), limit::PREVIEW_CHARS);
        self.select(&KEPT, 4 * limit::PREVIEW_CHARS)
            .with("preview", &start)
    }

    fn of<'a>(members: impl Iterator<Item = Member<'a>>) -> Self {
        let mut builder = Builder::new();
        for member in members {
            builder.push(member.name, member.value);
        }
        builder.finish()
    }

    fn text(&self) -> &str {
        if self.is_empty() { "{}" } else { &self.text }
    }

    fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let text = &*self.text;
        let mut start = "{".len();
        std::iter::from_fn(move || {
            if start >= text.len() {
                return None;
            }
            let colon = json_text::string_end(text, start);
            let end = json_text::value_end(text, colon + 1);
            let member = Member {
                name: &text[start + 1..colon - 1],
                value: &text[colon + 1..end],
            };
            start = end + 1;
            Some(member)
        })
    }
}

/// A name as it is written between its quotes, which is one way only.
fn escaped(name: &str) -> Cow<'_, str> {
    let needs_escape = |byte| matches!(byte, ..b' ' | b'"' | b'\\');
    if name.starts_with(RESERVED_PREFIX) {
        Cow::Owned(format!("_{}", between_quotes(name)))
    } else if name.bytes().any(needs_escape) {
        Cow::Owned(between_quotes(name))
    } else {
        Cow::Borrowed(name)
    }
}

fn between_quotes(name: &str) -> String {
    let literal = to_json(name);
    literal[1..literal.len() - 1].into()
}

/// Takes members in any order. Of those with one name, the last counts.
struct Builder {
    text: String,
    spans: Vec<Span>,
}

/// Where a member is in the builder's text. It is small, as there may be millions.
struct Span {
    start: u32,
    colon: u32,
    end: u32,
}

impl Builder {
    fn new() -> Self {
        Self {
            text: String::with_capacity(USUAL_BYTES),
            spans: Vec::new(),
        }
    }

    fn push(&mut self, name: &str, value: &str) {
        self.text
            .reserve(name.len() + value.len() + r#","":}"#.len());
        self.text.push(if self.text.is_empty() { '{' } else { ',' });
        let start = self.position();
        self.text.extend(["\"", name, "\""]);
        let colon = self.position();
        self.text.push(':');
        self.text.push_str(value);
        let end = self.position();
        self.spans.push(Span { start, colon, end });
    }

    fn position(&self) -> u32 {
        u32::try_from(self.text.len()).expect("every input is limited to far less than 4 GiB")
    }

    fn finish(self) -> Fields {
        let Self {
            mut text,
            mut spans,
        } = self;
        if spans.is_empty() {
            return Fields::default();
        }
        let name = |span: &Span| &text[span.start as usize + 1..span.colon as usize - 1];
        if !spans.is_sorted_by(|a, b| name(a) < name(b)) {
            spans.sort_unstable_by(|a, b| name(a).cmp(name(b)).then(b.start.cmp(&a.start)));
            spans.dedup_by(|a, b| name(a) == name(b));
            let mut sorted = String::with_capacity(text.len() + 1);
            for span in spans {
                sorted.push(if sorted.is_empty() { '{' } else { ',' });
                sorted.push_str(&text[span.start as usize..span.end as usize]);
            }
            text = sorted;
        }
        text.push('}');
        Fields { text: text.into() }
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue =
            serde_json::from_str(self.text()).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;

        impl<'de> Visitor<'de> for Object {
            type Value = Fields;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Fields, M::Error> {
                let mut builder = Builder::new();
                while let Some((name, value)) = map.next_entry::<String, Json>()? {
                    builder.push(&escaped(&name), value.text());
                }
                Ok(builder.finish())
            }
        }

        deserializer.deserialize_map(Object)
    }
}

impl JsonSchema for Fields {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Fields".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "The members of a JSON object, each left unread.",
            "type": "object",
            "additionalProperties": {},
        })
    }
}
