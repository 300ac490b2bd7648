//! Works out one turn's usage from the three ways in which agents report it.

use daybook_domain::{Fields, Price, RunningCost, Usage};
use serde_json::Value;

use crate::repair::parse_or_null;

#[derive(Default)]
pub struct Meter {
    /// Agents give the cost of the whole session so far.
    pub cost: RunningCost,
    /// That figure is an earlier process's, and this one has yet to show how it counts.
    is_inherited: bool,
    /// The last figure that the agent gave in this turn.
    cost_in_turn: Option<f64>,
    is_in_turn: bool,
    /// Qwen reports each model call in an empty chunk, and nothing in its reply.
    calls: Tokens,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    usage: Usage,
    /// Gemini and Qwen count cached tokens as input too.
    input_includes_cached: bool,
    /// Thinking that may or may not be in the output already.
    thoughts: u64,
}

impl Meter {
    pub fn resume(&mut self, cost: RunningCost) {
        self.cost = cost;
        self.is_inherited = true;
    }

    pub fn begin_turn(&mut self) {
        self.is_in_turn = true;
        self.calls = Tokens::default();
    }

    /// Reads a `usage_update`, and returns it with the cost of this turn alone added.
    pub fn note_update(&mut self, update: Fields) -> Fields {
        let Some(total) = cost_in_usd(&update) else {
            return update;
        };
        if !self.is_in_turn {
            self.cost.cost_usd = Some(total);
            self.is_inherited = false;
            return update;
        }
        self.cost_in_turn = Some(total);
        update.with("turnCostUsd", &self.turn_cost(&Usage::default()))
    }

    pub fn note_model_call(&mut self, meta: &str) {
        let meta = parse_or_null(meta);
        let call = Tokens::read(&meta["usage"]);
        self.calls.usage += call.usage;
        self.calls.input_includes_cached |= call.input_includes_cached;
    }

    /// What the turn has used, by the agent's reply if that says.
    pub fn tokens(&self, reply: &Value) -> Tokens {
        let mut tokens = if reply["usage"].is_object() {
            Tokens::read(&reply["usage"])
        } else {
            self.calls
        };
        tokens.usage.cost_usd = self.turn_cost(&tokens.usage);
        tokens
    }

    pub fn end_turn(&mut self, reply: &Value) -> Tokens {
        let tokens = self.tokens(reply);
        self.is_in_turn = false;
        if let Some(total) = self.cost_in_turn.take() {
            if self.is_inherited {
                self.cost.counts_afresh = self.has_begun_afresh(total, &tokens.usage);
            }
            self.is_inherited = false;
            self.cost.cost_usd = Some(total);
            if let Some((cost, weight)) = tokens.usage.cost_usd.zip(weight(&tokens.usage)) {
                self.cost.usd_per_token = Some(cost / weight);
            }
        }
        tokens
    }

    fn turn_cost(&self, usage: &Usage) -> Option<f64> {
        let total = self.cost_in_turn?;
        if self.has_begun_afresh(total, usage) {
            return Some(total);
        }
        Some(total - self.cost.cost_usd.unwrap_or(0.0))
    }

    /// No agent says how it counts, and Claude does either, depending on how it was stopped.
    fn has_begun_afresh(&self, total: f64, usage: &Usage) -> bool {
        let Some(before) = self.cost.cost_usd.filter(|before| *before > 0.0) else {
            return false;
        };
        if total < before || !self.is_inherited {
            return total < before;
        }
        match self.cost.usd_per_token.zip(weight(usage)) {
            Some((rate, weight)) if total > before => {
                let expected = rate * weight;
                (total - expected).abs() < (total - before - expected).abs()
            }
            // Only a turn that used no tokens can have cost nothing.
            Some(_) | None if total == before => usage.input_tokens != Some(0),
            Some(_) | None => self.cost.counts_afresh,
        }
    }
}

/// The tokens, each counted by about what it costs beside one of input. `None` if there are none.
fn weight(usage: &Usage) -> Option<f64> {
    let count = |tokens: Option<u64>| tokens.unwrap_or(0) as f64;
    let weight = count(usage.input_tokens)
        + count(usage.cached_tokens) / 10.0
        + count(usage.output_tokens) * 5.0;
    (weight > 0.0).then_some(weight)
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
    /// list if it gave none. Gemini gives its thinking apart from its output, and Codex within it.
    pub fn priced(self, price: Option<&Price>, is_gemini: bool) -> Usage {
        let mut usage = self.usage;
        if let Some(output) = &mut usage.output_tokens
            && (is_gemini || self.thoughts > *output)
        {
            *output = output.saturating_add(self.thoughts);
        }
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
            thoughts: count("thoughtTokens").unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What is booked for turns that each have a process of their own, and say `(total, tokens)`.
    fn booked(turns: &[(f64, Option<u64>)]) -> Vec<f64> {
        let mut cost = RunningCost::default();
        let mut booked = Vec::new();
        for (total, tokens) in turns {
            let mut meter = Meter::default();
            meter.resume(cost);
            meter.begin_turn();
            meter.note_update(Fields::default().with("cost", &json!({"amount": total})));
            let reply = json!({"usage": {"inputTokens": tokens}});
            booked.extend(meter.end_turn(&reply).usage.cost_usd);
            cost = meter.cost;
        }
        booked
    }

    #[test]
    fn a_restarted_agent_is_booked_right_whether_it_counts_on_or_afresh() {
        let afresh = [(1.0, None), (1.0, None), (2.0, None)];
        assert_eq!(booked(&afresh), [1.0, 1.0, 2.0]);
        let counting_on = [(1.0, None), (2.0, None), (4.0, None)];
        assert_eq!(booked(&counting_on), [1.0, 1.0, 2.0]);
        let either = [
            (1.0, Some(10)),
            (3.0, Some(30)),
            (5.0, Some(20)),
            (5.0, Some(0)),
        ];
        assert_eq!(booked(&either), [1.0, 3.0, 2.0, 0.0]);
    }

    #[test]
    fn thinking_is_output_once() {
        let output = |thoughts: u64, is_gemini| {
            let usage = json!({"outputTokens": 10, "thoughtTokens": thoughts});
            Tokens::read(&usage).priced(None, is_gemini).output_tokens
        };
        assert_eq!(output(4, true), Some(14));
        assert_eq!(output(4, false), Some(10));
        assert_eq!(output(40, false), Some(50));
    }

    #[test]
    fn cached_tokens_count_once_and_a_cost_of_zero_is_no_figure() {
        let price = Price {
            input: 1e6,
            output: 0.0,
            cached: Some(0.0),
            cache_write: None,
            cache_write_1h: None,
        };
        for input in [60, 100] {
            let mut meter = Meter::default();
            meter.begin_turn();
            meter.note_update(Fields::default().with("cost", &json!({"amount": 0.0})));
            let usage = json!({
                "inputTokens": input,
                "cachedReadTokens": 40,
                "outputTokens": 5,
                "totalTokens": 105,
            });
            let usage = meter
                .end_turn(&json!({"usage": usage}))
                .priced(Some(&price), false);
            assert_eq!(
                (usage.input_tokens, usage.cached_tokens, usage.cost_usd),
                (Some(60), Some(40), Some(60.0))
            );
        }
    }
}
