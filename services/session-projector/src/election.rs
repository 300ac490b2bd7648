//! Standing by, and leading whenever no other projector does.

use std::{sync::Arc, time::Duration};

use daybook_health::{Cause, Trouble};
use daybook_store::Epoch;
use daybook_telemetry::metrics;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    condition::LEADER_TIMEOUT,
    leader,
    projector::{Projector, with_timeout},
};

const CAMPAIGN_INTERVAL: Duration = Duration::from_millis(100);

/// Returns at `shutdown`, after resigning.
pub async fn take_part(projector: &Arc<Projector>, shutdown: &CancellationToken) {
    let mut own_epoch = None;
    let campaigning = async {
        loop {
            if projector.bus.is_connected() {
                campaign(projector, &mut own_epoch).await;
            }
            sleep(CAMPAIGN_INTERVAL).await;
        }
    };
    shutdown.run_until_cancelled(campaigning).await;
    if let Some(epoch) = own_epoch {
        timeout(LEADER_TIMEOUT, projector.leader_store.resign(epoch))
            .await
            .ok();
    }
}

/// Leads if it wins. Any failure ends the term, and with it all that the term remembered.
async fn campaign(projector: &Arc<Projector>, own_epoch: &mut Option<Epoch>) {
    match with_timeout(projector.leader_store.campaign(LEADER_TIMEOUT, *own_epoch)).await {
        Ok(Some(epoch)) => {
            *own_epoch = Some(epoch);
            tracing::info!(epoch = epoch.0, "leading");
            metrics::LEADER.set(1);
            let Err(error) = Box::pin(leader::lead(projector, epoch)).await;
            metrics::end_term();
            tracing::warn!(epoch = epoch.0, %error, "no longer leading");
            let trouble = match error.downcast_ref::<daybook_store::Error>() {
                Some(error) => Trouble::from(error),
                None => Cause::NoLeader.into(),
            };
            projector.condition.note_not_leading(trouble);
        }
        Ok(None) => {}
        Err(error) => {
            tracing::warn!(%error, "cannot stand for leader");
            projector.condition.note_not_leading((&error).into());
            sleep(4 * CAMPAIGN_INTERVAL).await;
        }
    }
}
