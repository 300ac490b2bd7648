//! Brings an account's people in line with its grants, in every tenant.

use std::collections::BTreeSet;

use daybook_api::{
    Action,
    action::{PutPerson, PutTenant},
};
use daybook_bus::random_id;
use daybook_config::OidcConfig;
use daybook_domain::{
    Account, AccountId, AuditEntry, Json, Person, PrincipalId, Requester, TenantId,
};
use daybook_store::Store;
use daybook_telemetry::now;
use serde_json::json;

use crate::failure::Result;

/// The actor of these changes in the audit trail.
const ACTOR: &str = "oidc";

/// A tenant that grants name for an account.
pub struct Membership {
    pub tenant: TenantId,
    /// `None` if the account's address is another person's there.
    pub person: Option<Person>,
}

/// `store` must be in a transaction.
pub async fn apply(
    store: &Store,
    config: &OidcConfig,
    account: &Account,
) -> Result<Vec<Membership>> {
    let granted = account.granted(&config.grants);
    // In one order everywhere, since each is locked.
    let mut tenants = BTreeSet::from_iter(store.tenants_of(&account.id).await?);
    tenants.extend(granted.keys().cloned());
    let mut memberships = Vec::new();
    for tenant in tenants {
        let Some(scopes) = granted.get(&tenant) else {
            withdraw_in(store, &tenant, &account.id).await?;
            continue;
        };
        if store.tenant(&tenant).await?.is_none() {
            store.change_tenant(&tenant, |_| {}).await?;
            let entry = entry(PutTenant::INFO.name, tenant.to_string());
            store.audit(&tenant, &entry).await?;
        }
        store.lock_people(&tenant).await?;
        let known = store.person_of(&tenant, &account.id).await?;
        let holder = match &account.email {
            Some(email) => store.address_holder(&tenant, email).await?,
            None => None,
        };
        let new_id = PrincipalId::known(random_id("per"));
        let Some(enrolment) = account.enrol(known.clone(), holder, new_id, now()) else {
            memberships.push(Membership {
                tenant,
                person: None,
            });
            continue;
        };
        if let Some(displaced) = &enrolment.displaced {
            save(store, &tenant, None, displaced, &account.id).await?;
        }
        let person = Person {
            scopes: scopes.clone(),
            granted_until: Some(now().plus(config.grant_lifetime)),
            ..enrolment.person
        };
        save(store, &tenant, known.as_ref(), &person, &account.id).await?;
        if known.is_none() {
            store.link_account(&person.id, &account.id).await?;
        }
        memberships.push(Membership {
            tenant,
            person: Some(person),
        });
    }
    Ok(memberships)
}

/// For an account that the provider no longer vouches for. `store` must be in a transaction.
pub async fn withdraw(store: &Store, account: &AccountId) -> Result<()> {
    for tenant in BTreeSet::from_iter(store.tenants_of(account).await?) {
        withdraw_in(store, &tenant, account).await?;
    }
    Ok(())
}

async fn withdraw_in(store: &Store, tenant: &TenantId, account: &AccountId) -> Result<()> {
    store.lock_people(tenant).await?;
    if let Some(known) = store.person_of(tenant, account).await? {
        let mut person = known.clone();
        person.withdraw_grants();
        save(store, tenant, Some(&known), &person, account).await?;
    }
    Ok(())
}

/// Audits it, unless it only prolongs what they had.
async fn save(
    store: &Store,
    tenant: &TenantId,
    before: Option<&Person>,
    person: &Person,
    account: &AccountId,
) -> Result<()> {
    store.put_person(tenant, person).await?;
    if let Some(before) = before
        && (&before.email, &before.name, &before.scopes)
            == (&person.email, &person.name, &person.scopes)
    {
        return Ok(());
    }
    let details = json!({
        "id": person.id,
        "name": person.name,
        "scopes": person.scopes,
        "account": account,
    });
    let entry = AuditEntry {
        details: Some(Json::of(&details)),
        ..entry(PutPerson::INFO.name, person.email.to_string())
    };
    Ok(store.audit(tenant, &entry).await?)
}

fn entry(action: &str, target: String) -> AuditEntry {
    AuditEntry::new(&Requester::internal(ACTOR), action, Some(target), now())
}
