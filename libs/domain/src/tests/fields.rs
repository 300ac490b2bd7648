//! `Fields` keeps its members as text, and behaves as a map of them would.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::Value;

use super::*;

/// With every character that could be mistaken for the end of a name or a value.
const TEXT: &str = r#"["\\,:{}\[\] aé\n]{0,3}"#;

fn any_value() -> impl Strategy<Value = Value> {
    let plain = prop_oneof![
        Just(Value::Null),
        any::<i8>().prop_map(Value::from),
        TEXT.prop_map(Value::from),
    ];
    plain.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((TEXT, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn they_read_and_change_as_a_map_does(
        given in prop::collection::vec((TEXT, any_value()), 0..8),
        changes in prop::collection::vec((TEXT, prop::option::of(any_value())), 0..8),
    ) {
        let members: Vec<_> = given
            .iter()
            .map(|(name, value)| format!("{} : {value:#} ", to_json(name)))
            .collect();
        let mut fields: Fields =
            serde_json::from_str(&format!("{{{}}}", members.join(",\n"))).unwrap();
        let mut map = BTreeMap::from_iter(given);
        for (name, value) in changes {
            prop_assert_eq!(fields.get(&name), map.remove(&name));
            match value {
                Some(value) => {
                    fields.insert(&name, &value);
                    map.insert(name, value);
                }
                None => fields.remove(&name),
            }
        }

        let text = to_json(&fields);
        prop_assert!(!text.contains('\n') && text.len() == fields.size());
        prop_assert_eq!(&serde_json::from_str::<BTreeMap<String, Value>>(&text).unwrap(), &map);
        for (name, value) in map {
            prop_assert_eq!(fields.get(&name), Some(value));
        }
    }
}

#[test]
fn a_reserved_name_is_changed_and_never_panics() {
    let reserved = serde_json::json!({"$serde_json::private::RawValue": 1});
    let renamed = r#"{"_$serde_json::private::RawValue":1}"#;
    let read: Fields = serde_json::from_str(&reserved.to_string()).unwrap();
    assert_eq!(Json::of(&read).text(), renamed);
    assert_eq!(Json::of(&reserved).text(), renamed);
}

/// Each is stored with its `actor`, and a later version may add more.
#[test]
fn no_event_refuses_a_field_that_it_does_not_know() {
    let mut schemas = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    for event in crate::Event::catalog(&mut schemas) {
        let others = event.schema.get("additionalProperties");
        assert_ne!(others, Some(&false.into()), "{}", event.kind);
    }
}
