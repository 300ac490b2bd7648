//! What the leader tracks across logs. All of it follows from their states.

use std::collections::HashMap;

use daybook_domain::{Millis, TenantId};

use crate::{task_queues::TaskQueues, watchlist::Watchlist};

pub struct Schedule {
    pub watchlist: Watchlist,
    pub tasks: TaskQueues,
    /// Only for tenants with a cap.
    pub spending: HashMap<TenantId, MonthlySpending>,
}

pub struct MonthlySpending {
    /// It is summed again each day, which also begins a new month.
    pub summed_on: Millis,
    pub usd: f64,
}
