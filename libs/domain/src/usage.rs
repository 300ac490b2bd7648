//! Tokens and money. What is unknown stays `None`: adding never turns it into zero.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AdapterId, Millis, PrincipalId, WorkspaceId, limit, to_json};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

/// What one session used on one day (UTC), and on whose account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DailyUsage {
    pub day: Millis,
    pub adapter: AdapterId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    /// The name of whoever sent the prompts.
    pub owner: String,
    /// Their id, if that is a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<PrincipalId>,
    pub turns: u64,
    pub usage: Usage,
}

/// What a usage report sums by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UsageGroup {
    Day,
    Adapter,
    Workspace,
    Owner,
    Person,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The default is the price of input.
    pub cached: Option<f64>,
    /// For input that is written to a cache. The default is the price of input.
    pub cache_write: Option<f64>,
    /// The same, for a cache that lasts an hour. The default is the price of `cache_write`.
    pub cache_write_1h: Option<f64>,
}

/// Tokens by how they are billed. None is counted twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BilledTokens {
    pub input: u64,
    pub cache_write: u64,
    pub cache_write_1h: u64,
    pub cached: u64,
    /// Thinking is output.
    pub output: u64,
}

impl DailyUsage {
    /// The entries for a tombstone. If years of them are too large for one event, the oldest are
    /// summed into the first, so the total and the latest months stay right.
    pub(crate) fn fitted(entries: &[Self]) -> Vec<Self> {
        const MAX_BYTES: usize = limit::EVENT_BYTES - limit::ARGUMENT_BYTES;
        let Some((first, later)) = entries.split_first() else {
            return Vec::new();
        };
        let mut first = first.clone();
        let mut newest_first = Vec::new();
        let mut bytes = 0;
        for entry in later.iter().rev() {
            bytes += to_json(entry).len() + ",".len();
            if bytes <= MAX_BYTES {
                newest_first.push(entry.clone());
            } else {
                first.turns += entry.turns;
                first.usage += entry.usage;
            }
        }
        newest_first.push(first);
        newest_first.into_iter().rev().collect()
    }

    pub(crate) fn has_same_account(&self, other: &Self) -> bool {
        self.adapter == other.adapter
            && self.workspace_id == other.workspace_id
            && self.owner == other.owner
            && self.person == other.person
    }
}

impl Price {
    pub fn is_valid(&self) -> bool {
        let optional = [self.cached, self.cache_write, self.cache_write_1h];
        let mut rates = optional
            .into_iter()
            .flatten()
            .chain([self.input, self.output]);
        rates.all(|rate| rate.is_finite() && rate >= 0.0)
    }
    fn of(&self, tokens: BilledTokens) -> f64 {
        let cache_write = self.cache_write.unwrap_or(self.input);
        let per_million = tokens.input as f64 * self.input
            + tokens.cache_write as f64 * cache_write
            + tokens.cache_write_1h as f64 * self.cache_write_1h.unwrap_or(cache_write)
            + tokens.cached as f64 * self.cached.unwrap_or(self.input)
            + tokens.output as f64 * self.output;
        to_nanodollars(per_million / 1e6)
    }
}

impl BilledTokens {
    /// All that the model read.
    pub fn prompt(&self) -> u64 {
        self.uncached().saturating_add(self.cached)
    }

    pub fn priced(self, price: Option<&Price>) -> Usage {
        Usage {
            input_tokens: Some(self.uncached()),
            output_tokens: Some(self.output),
            cached_tokens: Some(self.cached),
            cost_usd: price.map(|price| price.of(self)),
        }
    }

    fn uncached(&self) -> u64 {
        self.input
            .saturating_add(self.cache_write)
            .saturating_add(self.cache_write_1h)
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens
            .unwrap_or(0)
            .saturating_add(self.output_tokens.unwrap_or(0))
    }

    /// Drops figures that no turn could reach, so that an agent cannot overflow a sum or earn money
    /// back.
    #[must_use]
    pub fn plausible(self) -> Self {
        let tokens = |count: Option<u64>| count.filter(|count| *count < 1 << 40);
        Self {
            input_tokens: tokens(self.input_tokens),
            output_tokens: tokens(self.output_tokens),
            cached_tokens: tokens(self.cached_tokens),
            cost_usd: self
                .cost_usd
                .filter(|cost| (0.0..1e9).contains(cost))
                .map(to_nanodollars),
        }
    }

    /// Fills in the cost, unless the agent gave one or gave no tokens.
    #[must_use]
    pub fn priced(self, price: Option<&Price>) -> Self {
        let has_tokens = self.input_tokens.is_some() || self.output_tokens.is_some();
        match price {
            Some(price) if has_tokens && self.cost_usd.is_none() => Self {
                cost_usd: Some(price.of(BilledTokens {
                    input: self.input_tokens.unwrap_or(0),
                    output: self.output_tokens.unwrap_or(0),
                    cached: self.cached_tokens.unwrap_or(0),
                    ..BilledTokens::default()
                })),
                ..self
            },
            Some(_) | None => self,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        fn sum<T>(a: Option<T>, b: Option<T>, add: impl Fn(T, T) -> T) -> Option<T> {
            match (a, b) {
                (Some(a), Some(b)) => Some(add(a, b)),
                (known, None) | (None, known) => known,
            }
        }
        self.input_tokens = sum(self.input_tokens, more.input_tokens, u64::saturating_add);
        self.output_tokens = sum(self.output_tokens, more.output_tokens, u64::saturating_add);
        self.cached_tokens = sum(self.cached_tokens, more.cached_tokens, u64::saturating_add);
        self.cost_usd = sum(self.cost_usd, more.cost_usd, |a, b| to_nanodollars(a + b));
    }
}

/// Keeps sums short and equal however often they pass through JSON.
pub fn to_nanodollars(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}
