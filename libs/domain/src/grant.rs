//! Which tenants an account at the identity provider may enter, with which scopes, and which
//! person it is in each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Email, Label, Millis, Person, PrincipalId, Scope, TenantId};

/// What identifies an account for good. Its email can change, and pass to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccountId {
    pub issuer: String,
    pub subject: String,
}

/// What the provider says of someone.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub id: AccountId,
    /// Only one that the provider has verified.
    pub email: Option<Email>,
    pub name: Option<Label>,
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TenantGrant {
    pub to: Grantee,
    pub tenant: TenantId,
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Grantee {
    Group(String),
    Email(Email),
    /// Without its subdomains.
    EmailDomain(String),
}

/// The person who has an account's email in a tenant.
#[derive(Clone, Debug)]
pub struct AddressHolder {
    pub person: Person,
    /// That of their account, if they have signed in.
    pub issuer: Option<String>,
}

/// Who an account is in one tenant.
#[derive(Debug, PartialEq)]
pub struct Enrolment {
    pub person: Person,
    /// Another person, who has had to give up the address.
    pub displaced: Option<Person>,
}

impl Account {
    /// For each tenant, the scopes of all the grants that match.
    pub fn granted(&self, grants: &[TenantGrant]) -> BTreeMap<TenantId, Vec<Scope>> {
        let mut granted: BTreeMap<TenantId, Vec<Scope>> = BTreeMap::new();
        for grant in grants.iter().filter(|grant| self.is(&grant.to)) {
            let scopes = granted.entry(grant.tenant.clone()).or_default();
            scopes.extend(&grant.scopes);
            scopes.sort();
            scopes.dedup();
        }
        granted
    }

    /// `known` is the person that it has signed in as before. `None` means that it is new, and
    /// that its address is another's.
    pub fn enrol(
        &self,
        known: Option<Person>,
        holder: Option<AddressHolder>,
        new_id: PrincipalId,
        now: Millis,
    ) -> Option<Enrolment> {
        let own_id = known.as_ref().map(|person| person.id.clone());
        let other = holder.filter(|holder| Some(&holder.person.id) != own_id.as_ref());
        let mut person = known;
        let mut displaced = None;
        let mut email = self.email.clone();
        if let Some(AddressHolder {
            person: mut other,
            issuer,
        }) = other
        {
            // Otherwise `people:put` added them, or they signed in at an earlier provider.
            let is_another_account = issuer.as_ref() == Some(&self.id.issuer);
            if !is_another_account && person.is_none() {
                person = Some(other);
            } else if is_another_account && other.has_lapsed(now) && !other.disabled {
                other.email = stand_in_address(&other.id);
                displaced = Some(other);
            } else {
                email = Some(person.as_ref()?.email.clone());
            }
        }
        let id = person.as_ref().map_or(new_id, |person| person.id.clone());
        let email = email.unwrap_or_else(|| stand_in_address(&id));
        let mut person = person.unwrap_or_else(|| Person::new(id, email.clone()));
        person.email = email;
        if let Some(name) = &self.name {
            person.name = name.clone();
        }
        Some(Enrolment { person, displaced })
    }

    fn is(&self, grantee: &Grantee) -> bool {
        match (grantee, &self.email) {
            (Grantee::Group(group), _) => self.groups.contains(group),
            (Grantee::Email(granted), Some(email)) => granted == email,
            (Grantee::EmailDomain(granted), Some(email)) => {
                let parts = email.as_str().rsplit_once('@');
                parts.is_some_and(|(_, domain)| domain.eq_ignore_ascii_case(granted))
            }
            (Grantee::Email(_) | Grantee::EmailDomain(_), None) => false,
        }
    }
}

impl Person {
    /// They have signed in before, and the provider has not vouched for them lately.
    pub fn has_lapsed(&self, now: Millis) -> bool {
        self.granted_until.is_some_and(|end| end <= now)
    }

    /// With no scopes, they have lapsed whatever a gateway's clock says.
    pub fn withdraw_grants(&mut self) {
        self.scopes.clear();
        self.granted_until = Some(Millis(0));
    }
}

/// For a person with no verified email. No mail can reach this domain (RFC 2606).
fn stand_in_address(id: &PrincipalId) -> Email {
    let address = format!("{id}@unverified.invalid");
    address.parse().expect("an id has no odd characters")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ISSUER: &str = "https://login.example.com";
    const NOW: Millis = Millis(1_000);

    fn account(email: Option<&str>, groups: &[&str]) -> Account {
        Account {
            id: AccountId {
                issuer: ISSUER.into(),
                subject: "1".into(),
            },
            email: email.map(|email| email.parse().unwrap()),
            name: None,
            groups: groups.iter().map(ToString::to_string).collect(),
        }
    }

    fn person(id: &str, email: &str) -> Person {
        Person::new(PrincipalId::known(id), email.parse().unwrap())
    }

    /// For an account whose email is `ada@example.com`.
    fn enrol(known: Option<Person>, holder: Person, issuer: Option<&str>) -> Option<Enrolment> {
        let holder = AddressHolder {
            person: holder,
            issuer: issuer.map(String::from),
        };
        let ada = account(Some("ada@example.com"), &[]);
        ada.enrol(known, Some(holder), PrincipalId::known("new"), NOW)
    }

    #[test]
    fn the_scopes_of_all_matching_grants_add_up() {
        let grant = |to, tenant, scope| TenantGrant {
            to,
            tenant: TenantId::known(tenant),
            scopes: vec![scope, Scope::Read],
        };
        let ada = Grantee::Email("ada@example.com".parse().unwrap());
        let grants = [
            grant(Grantee::Group("ops".into()), "a", Scope::Exec),
            grant(
                Grantee::EmailDomain("Example.com".into()),
                "a",
                Scope::Write,
            ),
            grant(ada, "b", Scope::Admin),
        ];
        let granted = |email, groups| crate::to_json(&account(email, groups).granted(&grants));

        assert_eq!(
            granted(Some("ADA@example.com"), &["ops"]),
            r#"{"a":["read","write","exec"],"b":["read","admin"]}"#
        );
        assert_eq!(granted(None, &["ops"]), r#"{"a":["read","exec"]}"#);
        assert_eq!(granted(None, &["Ops", "ops2", "example.com"]), "{}");
        for email in [
            "ada@notexample.com",
            "ada@mail.example.com",
            "ada@example.com.test",
            "ada@example.com@other.test",
        ] {
            assert_eq!(granted(Some(email), &[]), "{}", "{email}");
        }
    }

    #[test]
    fn a_verified_email_claims_a_person_who_has_no_account_at_this_provider() {
        for issuer in [None, Some("https://earlier.example.com")] {
            let added = person("added", "ada@example.com");
            assert_eq!(enrol(None, added.clone(), issuer).unwrap().person, added);
        }
    }

    #[test]
    fn an_address_passes_to_another_account_only_from_one_that_has_lapsed() {
        let mut holder = person("old", "ada@example.com");
        holder.granted_until = Some(Millis(NOW.0 + 1));
        assert_eq!(enrol(None, holder.clone(), Some(ISSUER)), None);

        holder.granted_until = Some(NOW);
        let enrolled = enrol(None, holder.clone(), Some(ISSUER)).unwrap();
        assert_eq!(enrolled.person, person("new", "ada@example.com"));
        let displaced = enrolled.displaced.unwrap();
        assert_eq!(displaced.email.as_str(), "old@unverified.invalid");

        holder.disabled = true;
        assert_eq!(enrol(None, holder, Some(ISSUER)), None);
    }

    #[test]
    fn a_known_person_follows_their_email_unless_it_is_taken() {
        let known = person("own", "before@example.com");
        let address = |email| {
            let new_id = PrincipalId::known("new");
            let enrolled = account(email, &[]).enrol(Some(known.clone()), None, new_id, NOW);
            enrolled.unwrap().person.email.to_string()
        };
        assert_eq!(address(Some("ada@example.com")), "ada@example.com");
        assert_eq!(address(None), "own@unverified.invalid");

        let added = person("added", "ada@example.com");
        assert_eq!(
            enrol(Some(known.clone()), added, None).unwrap().person,
            known
        );
    }
}
