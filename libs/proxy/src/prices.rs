//! What models cost: the operator's `[prices]`, and else the table that ships with Daybook.
//! `scripts/prices` makes that table from Pydantic's genai-prices, under the licence beside it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use daybook_domain::{AdapterId, Millis, Price};
use regex::Regex;
use serde::Deserialize;

static SHIPPED: LazyLock<HashMap<String, Vec<Row>>> = LazyLock::new(|| {
    let mut rows: HashMap<_, Vec<_>> = HashMap::new();
    for line in include_str!("../prices/prices.jsonl").lines() {
        let row: Row = serde_json::from_str(line).expect("the table is valid");
        rows.entry(row.model.clone()).or_default().push(row);
    }
    rows
});
/// What names a snapshot or a variant of a model that costs the same.
static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    let suffix = r"([-@][0-9]{8}|-[0-9]{4}-[0-9]{2}-[0-9]{2}|-latest|-customtools|\[1m\])+$";
    Regex::new(suffix).expect("it is valid")
});

pub struct Prices {
    /// By model, or else by adapter.
    configured: BTreeMap<String, Price>,
}

/// A model's rows are in order, and the last that applies holds.
#[derive(Deserialize)]
struct Row {
    model: String,
    /// It applies from this time.
    #[serde(default)]
    from: Millis,
    /// It applies to a call whose prompt has at least this many tokens.
    #[serde(default)]
    prompt: u64,
    usd: Price,
}

impl Prices {
    pub fn new(configured: BTreeMap<String, Price>) -> Self {
        Self { configured }
    }

    /// `names` are one model's, the most exact first.
    pub fn find(
        &self,
        names: &[&str],
        adapter: &AdapterId,
        prompt_tokens: u64,
        now: Millis,
    ) -> Option<Price> {
        let mut spellings = Vec::new();
        for name in names {
            let lower = name.trim_start_matches("models/").to_lowercase();
            let family = SUFFIX.replace(&lower, "").into_owned();
            spellings.extend([(*name).to_owned(), lower, family]);
        }
        let configured = spellings.iter().find_map(|name| self.configured.get(name));
        if let Some(price) = configured.or(self.configured.get(adapter.as_str())) {
            return Some(*price);
        }
        let rows = spellings.iter().find_map(|name| SHIPPED.get(name))?;
        let applies = |row: &&Row| row.from <= now && row.prompt <= prompt_tokens;
        rows.iter().rfind(applies).map(|row| row.usd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input_price(configured: &str, model: &str, prompt_tokens: u64) -> Option<f64> {
        let prices = Prices::new(serde_json::from_str(configured).unwrap());
        let adapter = AdapterId::known("mine");
        let price = prices.find(&[model], &adapter, prompt_tokens, Millis(i64::MAX));
        price.map(|price| price.input)
    }

    #[test]
    fn a_shipped_price_follows_the_model_and_the_length_of_the_prompt() {
        assert_eq!(
            input_price("{}", "claude-sonnet-4-5-20250929", 200_000),
            Some(3.0)
        );
        assert_eq!(input_price("{}", "claude-sonnet-4-5", 200_001), Some(6.0));
        assert_eq!(input_price("{}", "gpt-5.4-mini", 0), Some(0.75));
        assert_eq!(input_price("{}", "gpt-5.4-unheard-of", 0), None);
        assert!(input_price("{}", "gemini-3.1-pro-preview-customtools", 0).is_some());
        assert!(input_price("{}", "qwen3-coder-plus", 0).is_some());
    }

    #[test]
    fn a_configured_price_wins_by_model_and_then_by_adapter() {
        let configured =
            r#"{"gpt-5.4": {"input": 7, "output": 0}, "mine": {"input": 9, "output": 0}}"#;
        assert_eq!(input_price(configured, "gpt-5.4-2026-03-05", 0), Some(7.0));
        assert_eq!(input_price(configured, "gpt-5.4-mini", 0), Some(9.0));
    }
}
