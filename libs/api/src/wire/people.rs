//! People, sharing, and the audit trail.

use std::collections::BTreeMap;

use daybook_domain::{
    Email, Label, Millis, Person, PrincipalId, Scope, SessionAccess, Share, TenantId, present,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// It names the person by `id`, or else by `email`. A field that is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PersonChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<PrincipalId>,
    /// Without `id`, one that is not known yet adds a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<Email>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Label>,
    /// No more than the caller's. A new person has `read` and `write`. Signing in replaces them
    /// with those of the person's grants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<Scope>>,
    /// Null removes the cap.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monthly_usd: Option<Option<f64>>,
    /// True ends their cookies, their streams, and the tokens that they have or have made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditFilter {
    /// An id, an email, or a token's name.
    pub actor: Option<Label>,
    pub action: Option<Label>,
    pub target: Option<Label>,
    /// True for refusals alone, and false for none.
    pub refused: Option<bool>,
    pub from: Option<Millis>,
    /// Exclusive.
    pub to: Option<Millis>,
    /// Another than the caller's, for an operator.
    pub tenant: Option<TenantId>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShareChange {
    /// `private` is chosen at creation, and never changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<SessionAccess>,
    /// By email. Null takes a person's own access away.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub people: BTreeMap<Email, Option<Share>>,
}

impl PersonChange {
    pub fn apply_to(self, person: Person) -> Person {
        Person {
            id: person.id,
            email: self.email.unwrap_or(person.email),
            name: self.name.unwrap_or(person.name),
            scopes: self.scopes.unwrap_or(person.scopes),
            monthly_usd: self.monthly_usd.unwrap_or(person.monthly_usd),
            disabled: self.disabled.unwrap_or(person.disabled),
            granted_until: person.granted_until,
        }
    }
}
