//! Writing the audit trail, and reading it.

use daybook_api::{ApiError, AuditFilter, Code, Page, action::ListAudit};
use daybook_domain::{AuditEntry, Json, Label, Millis, Requester, TenantId, limit};
use daybook_store::AuditQuery;
use daybook_telemetry::now;
use serde::Serialize;

use super::{
    account::managed_tenant,
    call::{Call, Handle},
    paging::{page_size, read_pair},
};
use crate::{
    Gateway,
    failure::{Failure, Result},
};

/// What a call is about, as the audit trail tells it. It never holds a secret.
#[derive(Clone, Default)]
pub struct Subject {
    /// The default is the session in the path.
    pub target: Option<String>,
    pub details: Option<Json>,
    /// For an operator: the tenant that is changed, whose trail gets the entry too.
    pub tenant: Option<TenantId>,
}

impl Subject {
    pub fn named(target: &impl ToString) -> Self {
        Self {
            target: Some(target.to_string()),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn with_details(self, details: &impl Serialize) -> Self {
        let details = Some(Json::of(details));
        Self {
            details: details.filter(|json| json.text().len() <= limit::ARGUMENT_BYTES),
            ..self
        }
    }

    #[must_use]
    pub fn in_tenant(self, tenant: Option<&TenantId>) -> Self {
        Self {
            tenant: tenant.cloned(),
            ..self
        }
    }
}

impl Handle for ListAudit {
    async fn handle(call: &Call, filter: AuditFilter) -> Result<Page<AuditEntry>> {
        let limit = page_size(filter.limit)?;
        let tenant = managed_tenant(call, filter.tenant)?;
        let query = AuditQuery {
            actor: filter.actor.as_ref().map(Label::as_str),
            action: filter.action.as_ref().map(Label::as_str),
            target: filter.target.as_ref().map(Label::as_str),
            is_refusal: filter.refused,
            period: filter.from.unwrap_or_default()..filter.to.unwrap_or(Millis(i64::MAX)),
            before: filter.cursor.as_deref().map(read_pair).transpose()?,
        };
        let rows = call.store().audit_trail(&tenant, query, limit + 1).await?;
        let page = Page::of(rows, limit, |row| {
            format!("{}.{}", row.entry.time.0, row.number)
        });
        Ok(page.map(|row| row.entry))
    }
}

impl Call {
    /// Records a change. The call must be in that change's transaction.
    pub async fn audit(&self, action: &str, subject: &Subject) -> Result<()> {
        let entry = self.audit_entry(action, subject);
        self.store().audit(self.tenant(), &entry).await?;
        if let Some(other) = &subject.tenant
            && other != self.tenant()
        {
            self.store().audit(other, &entry).await?;
        }
        Ok(())
    }

    /// For what a caller can repeat at will, such as reading what is private. The caller must fail
    /// if this does.
    pub(super) async fn audit_repeatable(&self, action: &str) -> Result<()> {
        let entry = self.audit_entry(action, &Subject::default());
        Ok(self.store().count_in_audit(self.tenant(), &entry).await?)
    }

    /// A lack of rights is always recorded, as is a try at another's id or setup. For a call that `configures`, so is any other refusal.
    pub(super) async fn audit_if_refused<T>(
        &self,
        action: &str,
        subject: &Subject,
        configures: bool,
        result: Result<T>,
    ) -> Result<T> {
        if let Err(Failure::Public(ApiError { code, .. })) = &result
            && (matches!(code, Code::Forbidden | Code::IdInUse | Code::OtherSetup)
                || (configures && code.http_status() < 500))
        {
            self.audit_refusal(action, subject, *code).await;
        }
        result
    }

    pub(super) async fn audit_refusal(&self, action: &str, subject: &Subject, code: Code) {
        let target = self.audit_entry(action, subject).target;
        let requester = self.caller.requester();
        let gateway = &self.gateway;
        gateway
            .audit_refusal(self.tenant(), &requester, action, target, code)
            .await;
    }

    pub(super) fn audit_entry(&self, action: &str, subject: &Subject) -> AuditEntry {
        let session = self.session.as_ref().map(ToString::to_string);
        let target = subject.target.clone().or(session);
        AuditEntry {
            details: subject.details.clone(),
            ..AuditEntry::new(&self.caller.requester(), action, target, now())
        }
    }
}

impl Gateway {
    /// The caller is refused whether or not this works.
    pub async fn audit_refusal(
        &self,
        tenant: &TenantId,
        requester: &Requester,
        action: &str,
        target: Option<String>,
        code: Code,
    ) {
        let entry = AuditEntry {
            code: code.number(),
            ..AuditEntry::new(requester, action, target, now())
        };
        self.count_refusal(tenant, &entry).await;
    }

    pub async fn count_refusal(&self, tenant: &TenantId, entry: &AuditEntry) {
        if let Err(error) = self.store.count_in_audit(tenant, entry).await {
            tracing::warn!(%error, action = entry.action, "a refusal is missing from the audit trail");
        }
    }
}
