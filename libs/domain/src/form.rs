//! Reads a question's JSON Schema as a form, for the surfaces that put it to a person.
//!
//! The console has the same rules in `session/form.js`, and `cases/form.json` tests both.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Fields, Json};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FormField {
    /// Its key in the answer.
    pub name: String,
    /// Its title, or else its name.
    pub label: String,
    /// Its description, which may be empty.
    pub hint: String,
    pub kind: FieldKind,
    pub required: bool,
    /// What it may be, or for an array what its items may be. Empty if the schema lists nothing.
    pub choices: Vec<Choice>,
}

/// A JSON Schema type. A field with none of these is read as a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldKind {
    #[default]
    String,
    Number,
    Integer,
    Boolean,
    Array,
    Object,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    /// Goes into the answer as it is, whatever its type.
    pub value: Json,
    /// Its title, or else its value.
    pub label: String,
    pub hint: String,
}

/// The fields, in the schema's own order. An agent wrote it, so any part may have the wrong shape,
/// and is then read as missing.
pub fn form_fields(schema: &Fields) -> Vec<FormField> {
    let properties: IndexMap<String, Json> = schema.get("properties").unwrap_or_default();
    let required: Vec<String> = list(schema, "required")
        .iter()
        .filter_map(Json::read)
        .collect();
    let mut fields = Vec::new();
    for (name, property) in properties {
        let property: Fields = property.read().unwrap_or_default();
        let kind = property.get("type").unwrap_or_default();
        let choices = match kind {
            FieldKind::Array => choices(&property.get("items").unwrap_or_default()),
            _ => choices(&property),
        };
        fields.push(FormField {
            label: title(&property).unwrap_or_else(|| name.clone()),
            hint: property.get("description").unwrap_or_default(),
            kind,
            required: required.contains(&name),
            choices,
            name,
        });
    }
    fields
}

impl Choice {
    fn new(value: &Json, title: Option<String>, hint: String) -> Self {
        let label = match title {
            Some(title) if !title.is_empty() => title,
            _ => value.read().unwrap_or_else(|| value.text().to_owned()),
        };
        Self {
            value: value.clone(),
            label,
            hint,
        }
    }
}

fn choices(schema: &Fields) -> Vec<Choice> {
    let mut choices = Vec::new();
    let names = list(schema, "enumNames");
    for (index, value) in list(schema, "enum").iter().enumerate() {
        let name = names.get(index).and_then(Json::read);
        choices.push(Choice::new(value, name, String::new()));
    }
    let mut alternatives = list(schema, "oneOf");
    if alternatives.is_empty() {
        alternatives = list(schema, "anyOf");
    }
    for alternative in alternatives.iter().filter_map(Json::read::<Fields>) {
        if let Some(value) = alternative.get("const") {
            let hint = alternative.get("description").unwrap_or_default();
            choices.push(Choice::new(&value, title(&alternative), hint));
        }
    }
    choices
}

fn title(schema: &Fields) -> Option<String> {
    schema
        .get::<String>("title")
        .filter(|title| !title.is_empty())
}

fn list(schema: &Fields, name: &str) -> Vec<Json> {
    schema.get(name).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::form_fields;
    use crate::Fields;

    #[derive(serde::Deserialize)]
    struct Case {
        name: String,
        schema: Fields,
        fields: Value,
    }

    #[test]
    fn each_case_gives_its_fields() {
        let cases: Vec<Case> = serde_json::from_str(include_str!("../cases/form.json")).unwrap();
        for case in cases {
            let fields = serde_json::to_value(form_fields(&case.schema)).unwrap();
            assert_eq!(fields, case.fields, "{}", case.name);
        }
    }
}
