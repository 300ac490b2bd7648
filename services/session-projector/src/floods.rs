//! Which runs to slow down. A flood goes at full speed only while its tenant has the leader alone.

use std::time::{Duration, Instant};

use daybook_domain::TenantId;

/// Far more than a model writes between two commits.
const FLOOD_BYTES: usize = 8 * 1024;
/// A tenant counts as streaming for this long after its last report.
const ACTIVE_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Floods {
    /// The last tenant to report, and when.
    last: Option<(TenantId, Instant)>,
    /// When any other last did.
    other_at: Option<Instant>,
}

impl Floods {
    /// Notes one run's share of a batch, and returns whether to slow that run.
    pub fn should_slow(&mut self, tenant: &TenantId, bytes: usize, now: Instant) -> bool {
        if let Some((last, at)) = self.last.replace((tenant.clone(), now))
            && last != *tenant
        {
            self.other_at = Some(at);
        }
        bytes >= FLOOD_BYTES && self.other_at.is_some_and(|at| now - at < ACTIVE_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_8_kib_is_slowed_for_a_second_after_another_tenants_report() {
        let began = Instant::now();
        let mut floods = Floods::default();
        let mut is_slowed = |tenant, bytes, millis| {
            let now = began + Duration::from_millis(millis);
            floods.should_slow(&TenantId::known(tenant), bytes, now)
        };

        assert!(!is_slowed("loud", 8_192, 0));
        assert!(!is_slowed("quiet", 64, 0));
        assert!(!is_slowed("loud", 8_191, 1));
        assert!(is_slowed("loud", 8_192, 999));
        assert!(!is_slowed("loud", 8_192, 1_000));
    }
}
