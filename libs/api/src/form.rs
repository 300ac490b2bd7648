//! A question's JSON Schema as a form, for the surfaces that put it to a person.

use daybook_domain::Fields;
use serde_json::Value;

pub struct FormField {
    pub name: String,
    pub label: String,
    /// Its JSON Schema type.
    pub kind: String,
    pub required: bool,
    /// Each value, with its label.
    pub choices: Vec<(String, String)>,
}

impl FormField {
    pub fn of(schema: Option<&Fields>) -> Vec<Self> {
        let member = |name| {
            schema
                .and_then(|schema| schema.get::<Value>(name))
                .unwrap_or_default()
        };
        let (properties, required) = (member("properties"), member("required"));
        let fields = properties
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, property)| Self {
                name: name.clone(),
                label: ["description", "title"]
                    .iter()
                    .find_map(|key| property[key].as_str())
                    .unwrap_or(name)
                    .into(),
                kind: property["type"].as_str().unwrap_or("string").into(),
                required: required
                    .as_array()
                    .is_some_and(|names| names.iter().any(|each| each == name)),
                choices: choices(if property["type"] == "array" {
                    &property["items"]
                } else {
                    property
                }),
            });
        fields.collect()
    }

    /// What was typed or chosen, as the type that the schema asks for. `None` if it was left empty.
    pub fn value(&self, given: &[String]) -> Option<Value> {
        let first = given.first().filter(|text| !text.is_empty())?;
        Some(match self.kind.as_str() {
            "array" => given.into(),
            "boolean" => matches!(first.to_lowercase().as_str(), "y" | "yes" | "true").into(),
            "number" | "integer" => first
                .parse()
                .map_or_else(|_| first.as_str().into(), Value::Number),
            _ => first.as_str().into(),
        })
    }
}

fn choices(schema: &Value) -> Vec<(String, String)> {
    let listed = ["enum", "oneOf", "anyOf"]
        .iter()
        .find_map(|key| schema[key].as_array());
    let choice = |choice: &Value| {
        let value = choice.as_str().or(choice["const"].as_str())?;
        Some((
            value.into(),
            choice["title"].as_str().unwrap_or(value).into(),
        ))
    };
    listed.into_iter().flatten().filter_map(choice).collect()
}
