//! Calls to a model, and the caps that stop them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Refusal, Session, Settings, TurnId, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelCalled {
    /// Absent for a call between turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    pub host: String,
    pub model: String,
    /// The HTTP status, or 499 if the call was given up before there was one.
    pub status: u16,
    pub usage: Usage,
    /// The answer was cut short or gave no figures, so they are worked out from its length.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// Whether a session may spend more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Allowance {
    Unlimited,
    /// It has a cap, and is still under it.
    Capped,
    Spent(Refusal),
}

impl Session {
    /// `tenant_usd_left` is what the tenant may still spend this month, if it has a cap.
    pub fn allowance(&self, tenant_usd_left: Option<f64>) -> Allowance {
        if let Err(refusal) = self.settings.check_cap(self.usd_in_this_life) {
            return Allowance::Spent(refusal);
        }
        match Allowance::of_tenant(tenant_usd_left) {
            Allowance::Unlimited if self.settings.max_usd.is_some() => Allowance::Capped,
            of_tenant => of_tenant,
        }
    }
}

impl Settings {
    pub(crate) fn check_cap(&self, spent_usd: f64) -> Result<(), Refusal> {
        match self.max_usd {
            Some(max_usd) if spent_usd >= max_usd && self.task_id.is_some() => {
                Err(Refusal::RoleCap { max_usd })
            }
            Some(max_usd) if spent_usd >= max_usd => Err(Refusal::SessionCap { max_usd }),
            Some(_) | None => Ok(()),
        }
    }
}

impl Allowance {
    pub(crate) fn of_tenant(usd_left: Option<f64>) -> Self {
        // Sums of cents are not exact in binary.
        const ROUNDING: f64 = 1e-10;
        match usd_left {
            Some(left) if left <= ROUNDING => Self::Spent(Refusal::SpendingCap),
            Some(_) => Self::Capped,
            None => Self::Unlimited,
        }
    }

    pub(crate) fn check(self) -> Result<(), Refusal> {
        match self {
            Self::Spent(refusal) => Err(refusal),
            Self::Capped | Self::Unlimited => Ok(()),
        }
    }
}

impl Event {
    /// What this event adds to its session's totals.
    pub fn new_usage(&self) -> Usage {
        match self {
            Self::ModelCalled(call) => call.usage,
            Self::TurnEnded(ended) if !ended.metered => ended.usage,
            _ => Usage::default(),
        }
    }
}
