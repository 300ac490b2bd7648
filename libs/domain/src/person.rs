//! Who asks for something. A principal is a person or a token, with an id that is not its name.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Actor, Author, Label, Millis, PrincipalId, Scope, limit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    /// A person's, or a token's.
    pub id: PrincipalId,
    /// For people to read: a person's email, or else as in `actor`.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<Author>,
}

/// Whoever is behind a command, with what a decision must know of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requester {
    pub actor: Actor,
    /// `None` for Daybook itself, which may do anything.
    pub principal: Option<Principal>,
    pub scopes: Vec<Scope>,
}

/// A member of one tenant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Person {
    pub id: PrincipalId,
    pub email: Email,
    pub name: Label,
    /// The most that they, or a bot on their behalf, can do.
    pub scopes: Vec<Scope>,
    /// Their cap on spending in a calendar month (UTC).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monthly_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    /// For one who has signed in: their access ends then, unless the identity provider vouches for
    /// them again. 0 once no grant matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_until: Option<Millis>,
}

/// In lower case, since providers and people spell one address in many ways.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Email(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an email address")]
pub struct InvalidEmail(String);

impl Principal {
    pub fn email(&self) -> Option<Email> {
        self.person.as_ref()?.email.as_ref()?.parse().ok()
    }

    pub fn person_id(&self) -> Option<&PrincipalId> {
        self.person.is_some().then_some(&self.id)
    }
}

impl Requester {
    /// `job` names the part of Daybook that asks.
    pub fn internal(job: &str) -> Self {
        Self {
            actor: Actor::named(job),
            principal: None,
            scopes: Vec::new(),
        }
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }
}

impl Person {
    pub fn new(id: PrincipalId, email: Email) -> Self {
        Self {
            id,
            name: Label::lossy(email.as_str()),
            email,
            scopes: vec![Scope::Read, Scope::Write],
            monthly_usd: None,
            disabled: false,
            granted_until: None,
        }
    }

    pub fn principal(&self) -> Principal {
        let email = self.email.to_string();
        let name = match self.name.as_str() {
            name if name == email => email.clone(),
            name => format!("{} <{email}>", name.replace(['<', '>'], "")),
        };
        let name = Author::parse(&name).map_or(email.clone(), |author| author.name);
        Principal {
            id: self.id.clone(),
            name: email.clone(),
            person: Some(Author {
                name,
                email: Some(email),
            }),
        }
    }

    /// Leaves those of a token's scopes that it may use for this person. Whoever can write can make
    /// a token for hooks.
    pub fn limit(&self, scopes: &mut Vec<Scope>) {
        let may_hook = self.scopes.contains(&Scope::Write);
        scopes.retain(|scope| self.scopes.contains(scope) || (*scope == Scope::Hook && may_hook));
    }
}

impl Email {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address in `ada@example.com`, or in `Ada <ada@example.com>`.
    pub fn named_in(text: &str) -> Option<Self> {
        Author::parse(text)?.email?.parse().ok()
    }
}

impl FromStr for Email {
    type Err = InvalidEmail;

    fn from_str(text: &str) -> Result<Self, InvalidEmail> {
        let address = text.trim();
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "<>,".contains(c);
        let has_parts = address
            .rsplit_once('@')
            .is_some_and(|(user, domain)| !user.is_empty() && !domain.is_empty());
        if has_parts && address.len() <= limit::NAME_CHARS && !address.contains(is_odd) {
            // Other scripts have letters that fold into ASCII ones, and so into another's address.
            Ok(Self(address.to_ascii_lowercase()))
        } else {
            Err(InvalidEmail(
                limit::first_chars(text, limit::NAME_CHARS).into(),
            ))
        }
    }
}

impl TryFrom<String> for Email {
    type Error = InvalidEmail;

    fn try_from(text: String) -> Result<Self, InvalidEmail> {
        text.parse()
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Email {
    fn schema_name() -> Cow<'static, str> {
        "Email".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "email"})
    }
}
