//! Reads an account from the claims of an ID token and of the UserInfo endpoint. Providers differ
//! in which of the two has what.

use daybook_config::OidcConfig;
use daybook_domain::{Account, AccountId, Email, Label};
use serde_json::Value;

/// Whether UserInfo could add nothing that grants depend on.
pub fn are_complete(claims: &Value, config: &OidcConfig) -> bool {
    let has = |name: &str| !claims[name].is_null();
    has("email")
        && has(&config.email_verified_claim)
        && (has(&config.groups_claim) || !config.grants_by_group())
}

/// For each fact, the first of `sources` that has it counts.
pub fn account(id: AccountId, sources: &[Value], config: &OidcConfig) -> Account {
    let first = |name: &str| {
        let mut values = sources.iter().map(|claims| &claims[name]);
        values.find(|value| !value.is_null())
    };
    let groups = match first(&config.groups_claim) {
        Some(Value::Array(groups)) => groups.iter().filter_map(Value::as_str).collect(),
        Some(Value::String(group)) => vec![group.as_str()],
        Some(_) | None => Vec::new(),
    };
    Account {
        id,
        email: sources
            .iter()
            .find_map(|claims| verified_email(claims, config)),
        name: first("name").and_then(Value::as_str).map(Label::lossy),
        groups: groups.into_iter().map(String::from).collect(),
    }
}

/// One source must give both the address and the word for it.
fn verified_email(claims: &Value, config: &OidcConfig) -> Option<Email> {
    let verified = &claims[&config.email_verified_claim];
    if *verified == true || *verified == "true" {
        claims["email"].as_str()?.parse().ok()
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(sources: &[Value], config: &OidcConfig) -> Account {
        let id = AccountId {
            issuer: "https://login.example.com".into(),
            subject: "1".into(),
        };
        account(id, sources, config)
    }

    #[test]
    fn an_email_counts_only_where_its_own_source_says_that_it_is_verified() {
        let email = |sources: &[Value]| read(sources, &OidcConfig::default()).email;
        let with = |verified| json!({"email": "ada@example.com", "email_verified": verified});
        let ada = "ada@example.com".parse().ok();

        assert_eq!(email(&[with(json!(true))]), ada);
        assert_eq!(email(&[json!({}), with(json!("true"))]), ada);
        for verified in [json!(false), json!("false"), json!(null)] {
            assert_eq!(email(&[with(verified)]), None);
        }
        assert_eq!(
            email(&[json!({"email_verified": true}), with(json!(null))]),
            None
        );
    }

    #[test]
    fn the_claims_can_have_other_names_and_one_group_needs_no_list() {
        let config = OidcConfig {
            groups_claim: "https://example.com/roles".into(),
            email_verified_claim: "checked".into(),
            ..OidcConfig::default()
        };
        let claims = json!({
            "email": "ada@example.com",
            "checked": true,
            "groups": ["other"],
            "https://example.com/roles": "ops",
        });

        let account = read(&[claims], &config);

        assert_eq!(account.groups, ["ops"]);
        assert_eq!(account.email, "ada@example.com".parse().ok());
    }
}
