//! Calls to a model, and the caps that stop them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    DailyUsage, Event, Millis, Principal, Refusal, Session, Settings, TurnId, Usage, limit,
    to_nanodollars,
};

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
    /// Who pays for what it spends now.
    pub fn payer(&self) -> Option<&Principal> {
        let sender = self.turn.as_ref().and_then(|turn| turn.sender.as_ref());
        sender.or(self.sharing.owner.as_ref())
    }
    pub(crate) fn note_contributor(&mut self) {
        if let Some(person) = self.payer().and_then(|payer| payer.person.as_ref())
            && !self.contributors.contains(person)
            && self.contributors.len() < limit::SHARES
        {
            self.contributors.push(person.clone());
        }
    }

    pub(crate) fn book(&mut self, turns: u64, usage: Usage, now: Millis) {
        let usd = self.usd_in_this_life + usage.cost_usd.unwrap_or(0.0);
        self.usd_in_this_life = to_nanodollars(usd);
        let payer = self.payer();
        let entry = DailyUsage {
            day: now.start_of_day(),
            adapter: self.settings.adapter.clone(),
            workspace_id: self.settings.workspace_id.clone(),
            owner: payer.map_or(&self.owner, |payer| &payer.name).clone(),
            person: payer.and_then(Principal::person_id).cloned(),
            turns,
            usage,
        };
        // A bot can name any number of people, and only those with an id have a cap.
        let is_at_limit = self.spending.len() >= limit::SPENDING_ACCOUNTS;
        let newest_first = self.spending.iter_mut().rev();
        let same = newest_first
            .take_while(|old| old.day == entry.day)
            .find(|old| {
                old.has_same_account(&entry) || (is_at_limit && old.person == entry.person)
            });
        match same {
            Some(same) => {
                same.turns += turns;
                same.usage += usage;
            }
            None => self.spending.push(entry),
        }
    }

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

    /// `usd_left` is what the person who pays may still spend this month, if they have a cap.
    #[must_use]
    pub fn within_cap_of(self, payer: &Principal, usd_left: Option<f64>) -> Self {
        match (self, Self::of_tenant(usd_left)) {
            (spent @ Self::Spent(_), _) | (spent, Self::Unlimited) => spent,
            (_, Self::Spent(_)) => Self::Spent(Refusal::PersonCap(payer.name.clone())),
            (_, Self::Capped) => Self::Capped,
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
