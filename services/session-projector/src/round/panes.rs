//! Panes, and the hooks that move them. A pane moves in the same commit that records the hook.

use std::sync::Arc;

use daybook_domain::{
    Accepted, Actor, Hook, LogName, Pane, PaneCommand, RunId, SessionRef, Settings, Sighting,
    TenantId, decide,
};
use daybook_store::Result;

use super::{Decided, Round, Short};

impl Round<'_> {
    pub(super) async fn pane_command(
        &mut self,
        tenant: &TenantId,
        id: &RunId,
        command: PaneCommand,
        actor: &Actor,
    ) -> Result<Decided> {
        let now = self.now;
        Ok(self
            .open_pane(tenant, id)
            .await?
            .decide(Some(actor), |pane| pane.command(command, now))
            .map(|()| Accepted::Done))
    }

    pub(super) async fn hook(
        &mut self,
        tenant: &TenantId,
        sighting: Sighting,
        hook: Hook,
        settings: Arc<Settings>,
        actor: &Actor,
    ) -> Result<Decided> {
        let session = SessionRef {
            tenant: tenant.clone(),
            id: sighting.session.clone(),
        };
        let candidates: Vec<RunId> = match &sighting.run_id {
            Some(name) => name.parse().into_iter().collect(),
            None => self
                .leader
                .projector
                .store
                .panes_holding(&session)
                .await?
                .into_iter()
                .map(|pane| pane.run_id)
                .collect(),
        };
        for id in &candidates {
            self.open_pane(tenant, id).await?;
        }
        // Those that this round has changed are here too, and not yet in Postgres.
        let open = self
            .panes
            .values()
            .filter(|open| open.log.name.parts().0 == tenant);
        let mut panes: Vec<_> = open.filter_map(|open| open.ledger.state.as_ref()).collect();
        panes.sort_by_key(|pane| &pane.run_id);
        let holder = sighting.holder(panes.into_iter()).cloned();

        let context = decide::Context {
            now: self.now,
            usd_left: None,
        };
        let state = &mut self.open(&session).await?.cached.state;
        match decide::hook(state, hook, settings, holder.as_ref(), actor, context) {
            Ok(events) => self.record(&session, events, Some(actor)),
            Err(refusal) => return Ok(Err(refusal)),
        }
        if let Some(holder) = holder {
            self.open_pane(tenant, &holder.run_id)
                .await?
                .decide(Some(actor), |pane| pane.hold(&session.id, context.now));
        }
        Ok(Ok(Accepted::Done))
    }

    async fn open_pane(&mut self, tenant: &TenantId, id: &RunId) -> Result<&mut Short<Pane>> {
        let name = LogName::Pane(tenant.clone(), id.clone());
        if !self.panes.contains_key(&name) {
            let found = self.leader.projector.store.pane(tenant, id).await?;
            self.panes.insert(
                name.clone(),
                Short::new(found.unwrap_or_else(|| (self.leader.new_log(name.clone()), None))),
            );
        }
        Ok(self.panes.get_mut(&name).expect("just opened"))
    }
}
