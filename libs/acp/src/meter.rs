//! Works out one turn's usage from the three ways in which agents report it.

use daybook_domain::{Fields, Price, Usage};
use serde_json::Value;

use crate::repair::parse_or_null;

#[derive(Default)]
pub struct Meter {
    /// Agents give the cost of the whole session so far.
    pub session_cost: Option<f64>,
    cost_before_turn: f64,
    cost_seen_in_turn: bool,
    /// Qwen reports each model call in an empty chunk, and nothing in its reply.
    calls: Tokens,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    usage: Usage,
    /// Gemini and Qwen count cached tokens as input too.
    input_includes_cached: bool,
}

impl Meter {
    pub fn begin_turn(&mut self) {
        *self = Self {
            session_cost: self.session_cost,
            cost_before_turn: self.session_cost.unwrap_or(0.0),
            ..Self::default()
        };
    }

    /// Reads a `usage_update`, and returns it with the cost of this turn alone added.
    pub fn note_update(&mut self, update: Fields) -> Fields {
        let Some(total) = cost_in_usd(&update) else {
            return update;
        };
        if total < self.cost_before_turn {
            // It began to count afresh when it was restarted.
            self.cost_before_turn = 0.0;
        }
        self.session_cost = Some(total);
        self.cost_seen_in_turn = true;
        update.with("turnCostUsd", &self.turn_cost())
    }

    pub fn note_model_call(&mut self, meta: &str) {
        let meta = parse_or_null(meta);
        let call = Tokens::read(&meta["usage"]);
        self.calls.usage += call.usage;
        self.calls.input_includes_cached |= call.input_includes_cached;
    }

    pub fn end_turn(&self, reply: &Value) -> Tokens {
        let mut tokens = if reply["usage"].is_object() {
            Tokens::read(&reply["usage"])
        } else {
            self.calls
        };
        tokens.usage.cost_usd = self.turn_cost();
        tokens
    }

    fn turn_cost(&self) -> Option<f64> {
        if !self.cost_seen_in_turn {
            return None;
        }
        Some(self.session_cost? - self.cost_before_turn)
    }
}

/// A cost that names no currency is taken to be in dollars.
fn cost_in_usd(update: &Fields) -> Option<f64> {
    let cost: Value = update.get("cost")?;
    match cost["currency"].as_str() {
        Some("USD") | None => cost["amount"].as_f64(),
        Some(_) => None,
    }
}

impl Tokens {
    /// The agent's own figures, with cached tokens apart from input, and with a cost from the price
    /// list if it gave none.
    pub fn priced(self, price: Option<&Price>) -> Usage {
        let mut usage = self.usage;
        if self.input_includes_cached
            && let Some(input) = usage.input_tokens
            && let Some(cached) = usage.cached_tokens
        {
            usage.input_tokens = Some(input.saturating_sub(cached));
        }
        // opencode gives 0 for a model whose price it does not know.
        if self.usage.tokens() > 0 && usage.cost_usd.is_some_and(|cost| cost <= 0.0) {
            usage.cost_usd = None;
        }
        usage.priced(price)
    }

    fn read(usage: &Value) -> Self {
        let count = |name: &str| usage[name].as_u64();
        let sum = |names: &[&str]| {
            names
                .iter()
                .filter_map(|name| count(name))
                .reduce(u64::saturating_add)
        };
        let sum_of_parts = sum(&[
            "inputTokens",
            "outputTokens",
            "cachedReadTokens",
            "cachedWriteTokens",
        ]);
        let input_includes_cached = match (count("totalTokens"), sum_of_parts) {
            (Some(total), Some(sum_of_parts)) => total < sum_of_parts,
            _ => false,
        };
        Self {
            usage: Usage {
                input_tokens: sum(&["inputTokens", "cachedWriteTokens"]),
                output_tokens: count("outputTokens"),
                cached_tokens: count("cachedReadTokens"),
                cost_usd: None,
            },
            input_includes_cached,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_tokens_count_once_and_a_cost_of_zero_is_no_figure() {
        let price = Price {
            input: 1e6,
            output: 0.0,
            cached: Some(0.0),
        };
        for input in [60, 100] {
            let mut meter = Meter::default();
            meter.note_update(Fields::default().with("cost", &json!({"amount": 0.0})));
            let usage = json!({
                "inputTokens": input,
                "cachedReadTokens": 40,
                "outputTokens": 5,
                "totalTokens": 105,
            });
            let usage = meter
                .end_turn(&json!({"usage": usage}))
                .priced(Some(&price));
            assert_eq!(
                (usage.input_tokens, usage.cached_tokens, usage.cost_usd),
                (Some(60), Some(40), Some(60.0))
            );
        }
    }
}
