//! `[oidc]`: the identity provider, and whom it lets into which tenant.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use daybook_domain::{Email, Grantee, Scope, TenantGrant, TenantId};
use serde::{Deserialize, Deserializer, de::Error};
use url::{Host, Url};

const DAY: Duration = Duration::from_hours(24);
/// What the flow and its safeguards rest on.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcConfig {
    /// Text, since it must equal the provider's to the last slash.
    pub issuer: String,
    pub client_id: String,
    /// To ask the provider for. `None` chooses among those that it lists.
    pub scopes: Option<Vec<String>>,
    /// More for the authorization request.
    pub parameters: BTreeMap<String, String>,
    /// That an ID token may have beside `client_id`.
    pub other_audiences: Vec<String>,
    pub groups_claim: String,
    pub email_verified_claim: String,
    #[serde(with = "humantime_serde")]
    pub recheck_interval: Duration,
    /// How long access lasts after the provider last vouched for a person.
    #[serde(with = "humantime_serde")]
    pub grant_lifetime: Duration,
    #[serde(deserialize_with = "grants")]
    pub grants: Vec<TenantGrant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantTable {
    group: Option<String>,
    email: Option<Email>,
    email_domain: Option<String>,
    tenant: TenantId,
    scopes: Vec<Scope>,
}

impl OidcConfig {
    /// An error begins with its key.
    pub(crate) fn check(&self) -> Result<()> {
        let issuer = Url::parse(&self.issuer)
            .ok()
            .context("issuer: must be a URL such as https://login.example.com")?;
        let is_loopback = match issuer.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        ensure!(
            issuer.scheme() == "https" || (issuer.scheme() == "http" && is_loopback),
            "issuer: must begin with https://, unless it is on this machine"
        );
        ensure!(
            !issuer.path().contains("/.well-known/") && issuer.query().is_none(),
            "issuer: leave out /.well-known/openid-configuration, and any query"
        );
        ensure!(!self.client_id.is_empty(), "client_id: is required");
        for name in OWN_PARAMETERS {
            ensure!(
                !self.parameters.contains_key(name),
                "parameters.{name}: Daybook sets this itself"
            );
        }
        ensure!(
            self.grant_lifetime <= DAY,
            "grant_lifetime: must be at most 24h"
        );
        ensure!(
            (Duration::from_secs(1)..=self.grant_lifetime / 2).contains(&self.recheck_interval),
            "recheck_interval: must be from 1s to half of grant_lifetime"
        );
        ensure!(
            !self.grants.is_empty(),
            "grants: add at least one, or nobody can sign in"
        );
        Ok(())
    }

    pub fn grants_by_group(&self) -> bool {
        let is_to_group = |grant: &TenantGrant| matches!(grant.to, Grantee::Group(_));
        self.grants.iter().any(is_to_group)
    }
}

impl Default for OidcConfig {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            client_id: String::new(),
            scopes: None,
            parameters: BTreeMap::new(),
            other_audiences: Vec::new(),
            groups_claim: "groups".into(),
            email_verified_claim: "email_verified".into(),
            recheck_interval: Duration::from_hours(1),
            grant_lifetime: DAY,
            grants: Vec::new(),
        }
    }
}

impl GrantTable {
    fn into_grant(self) -> Result<TenantGrant> {
        let to = match (self.group, self.email, self.email_domain) {
            (Some(group), None, None) => {
                ensure!(!group.is_empty(), "its group is empty");
                Grantee::Group(group)
            }
            (None, Some(email), None) => Grantee::Email(email),
            (None, None, Some(domain)) => {
                ensure!(
                    matches!(Host::parse(&domain), Ok(Host::Domain(_))) && !domain.contains('*'),
                    "its email_domain must be one name, such as example.com"
                );
                Grantee::EmailDomain(domain)
            }
            _ => bail!("give it exactly one of group, email and email_domain"),
        };
        ensure!(!self.scopes.is_empty(), "give it at least one scope");
        Ok(TenantGrant {
            to,
            tenant: self.tenant,
            scopes: self.scopes,
        })
    }
}

fn grants<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<TenantGrant>, D::Error> {
    let mut grants = Vec::new();
    for (number, table) in (1..).zip(Vec::<GrantTable>::deserialize(deserializer)?) {
        let named = |error| D::Error::custom(format!("grant {number}: {error}"));
        grants.push(table.into_grant().map_err(named)?);
    }
    Ok(grants)
}

#[cfg(test)]
mod tests {
    use crate::Config;

    const VALID: &str = "[oidc]
        issuer = 'https://login.example.com'
        client_id = 'daybook'
        [[oidc.grants]]
        group = 'ops'
        tenant = 'ops'
        scopes = ['read']";

    #[test]
    fn a_mistake_is_named_by_its_key() {
        Config::parse(VALID).unwrap();
        let id = "client_id = 'daybook'";
        let beside_id = |line| format!("{id}\n{line}");
        for (right, wrong, expected) in [
            ("https://", "http://", "oidc.issuer: must begin with https"),
            ("https://", "", "oidc.issuer: must be a URL"),
            (".com", ".com/.well-known/x", "oidc.issuer: leave out"),
            (id, "", "oidc.client_id: "),
            (
                id,
                &beside_id("client_secret = 'x'"),
                "oidc.client_secret: ",
            ),
            (
                id,
                &beside_id("parameters.state = 'x'"),
                "oidc.parameters.state: ",
            ),
            (
                id,
                &beside_id("grant_lifetime = '25h'"),
                "oidc.grant_lifetime: ",
            ),
            (
                id,
                &beside_id("grant_lifetime = '1h'"),
                "oidc.recheck_interval: ",
            ),
            (
                "group = 'ops'",
                "",
                "oidc.grants: grant 1: give it exactly one",
            ),
            (
                "tenant",
                "email = 'a@b'\ntenant",
                "oidc.grants: grant 1: give it exactly one",
            ),
            ("group = 'ops'", "email = 'ops'", "oidc.grants[0].email: "),
            (
                "group = '",
                "email_domain = '@",
                "oidc.grants: grant 1: its email_domain",
            ),
            (
                "group = '",
                "email_domain = '*.",
                "oidc.grants: grant 1: its email_domain",
            ),
            (
                "'read'",
                "",
                "oidc.grants: grant 1: give it at least one scope",
            ),
            ("'read'", "'root'", "oidc.grants[0].scopes[0]: "),
        ] {
            let error = Config::parse(&VALID.replace(right, wrong)).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }
}
