//! Refused sign-ins, and which tenant's audit trail gets each.

use daybook_api::{ApiError, Code};
use daybook_domain::{Account, AuditEntry, DEFAULT, Email, Json, Label, Requester, TenantId};
use daybook_telemetry::now;
use serde_json::json;

use super::{
    grants::Membership,
    tokens::{self, BY_OIDC},
};
use crate::{Gateway, failure::Failure};

/// The actor for someone who has proved nothing.
const STRANGER: &str = "-";

impl Gateway {
    /// For an account that can enter no tenant. Each that it is granted hears of it.
    pub async fn refuse_account(
        &self,
        account: &Account,
        memberships: &[Membership],
        action: &str,
    ) -> Failure {
        let name = account
            .email
            .as_ref()
            .map_or(account.id.subject.as_str(), Email::as_str);
        let mut refusal = None;
        for Membership { tenant, person } in memberships {
            let (requester, why) = match person {
                Some(person) => (
                    tokens::requester(person),
                    format!("an admin has disabled {name}"),
                ),
                None => (
                    stranger(Some(name)),
                    format!("the address {name} belongs to another account in Daybook"),
                ),
            };
            let failure = Code::Forbidden.because(why).into();
            let recorded = self.refuse_sign_in(tenant, &requester, action, BY_OIDC, failure);
            refusal = Some(recorded.await);
        }
        if let Some(refusal) = refusal {
            return refusal;
        }
        let why = match &account.email {
            Some(email) => format!("no access has been granted to {email}"),
            None => "your account has no verified email, and none of its groups has access".into(),
        };
        let failure = Code::Forbidden.because(why).into();
        self.refuse_stranger(Some(name), action, BY_OIDC, failure)
            .await
    }

    /// Records a refused sign-in by someone who belongs to no tenant, in the tenant `default`. All
    /// of them share one principal's room in the trail.
    pub async fn refuse_stranger(
        &self,
        name: Option<&str>,
        action: &str,
        how: &str,
        failure: Failure,
    ) -> Failure {
        let tenant = TenantId::known(DEFAULT);
        self.refuse_sign_in(&tenant, &stranger(name), action, how, failure)
            .await
    }

    /// They are refused whether or not the entry can be written.
    pub async fn refuse_sign_in(
        &self,
        tenant: &TenantId,
        requester: &Requester,
        action: &str,
        how: &str,
        failure: Failure,
    ) -> Failure {
        if let Failure::Public(error) = &failure
            && error.code.http_status() < 500
        {
            let entry = entry(requester, action, how, error);
            self.count_refusal(tenant, &entry).await;
        }
        failure
    }
}

/// Someone who is no principal.
fn stranger(name: Option<&str>) -> Requester {
    Requester::internal(Label::lossy(name.unwrap_or(STRANGER)).as_str())
}

pub fn entry(requester: &Requester, action: &str, how: &str, error: &ApiError) -> AuditEntry {
    AuditEntry {
        code: error.code.number(),
        details: Some(Json::of(&json!({"reason": Label::lossy(&error.msg)}))),
        ..AuditEntry::new(requester, action, Some(how.into()), now())
    }
}
