//! Hooks from terminals. A pane moves in the same commit that records the hook.

use std::sync::Arc;

use daybook_domain::{
    Accepted, Hook, HookSource, LogName, Pane, Requester, RunId, SessionRef, Settings, TenantId,
    decide,
};
use daybook_store::Result;

use super::{Round, commands::Decided};

impl Round<'_> {
    pub(super) async fn hook(
        &mut self,
        tenant: &TenantId,
        source: &HookSource,
        hook: Hook,
        settings: Arc<Settings>,
        requester: &Requester,
    ) -> Result<Decided> {
        let actor = &requester.actor;
        let now = self.now;
        let session = SessionRef::new(tenant, &source.session);
        let holder = self.find_holder(&session, source).await?;
        let context = self.context_without_cap();
        let record = |log: &mut _| {
            decide::hook(
                log,
                hook,
                settings,
                holder.as_ref(),
                requester,
                context.clone(),
            )
        };
        if let Err(refusal) = self.decide(&session.log(), Some(actor), record).await? {
            return Ok(Err(refusal));
        }
        if let Some(holder) = holder {
            let pane = LogName::Pane(tenant.clone(), holder.run_id);
            self.decide(&pane, Some(actor), |log| {
                decide::pane::hold(log, &session.id, now);
            })
            .await?;
        }
        Ok(Ok(Accepted::Done))
    }

    async fn find_holder(
        &mut self,
        session: &SessionRef,
        source: &HookSource,
    ) -> Result<Option<Pane>> {
        let candidates: Vec<RunId> = match &source.run_id {
            Some(name) => name.parse().into_iter().collect(),
            None => {
                let panes = self.store.panes_holding(session).await?;
                panes.into_iter().map(|pane| pane.run_id).collect()
            }
        };
        for id in candidates {
            self.open::<Pane>(&LogName::Pane(session.tenant.clone(), id))
                .await?;
        }
        // Those that this round has changed are here too, and not yet in Postgres.
        let mut panes = Vec::new();
        for (name, log) in self.logs.caches.panes.in_round() {
            if *name.tenant() == session.tenant {
                panes.extend(log.state());
            }
        }
        panes.sort_by_key(|pane| &pane.run_id);
        Ok(source.holder(panes.into_iter()).cloned())
    }
}
