//! What each API says of its usage, in a whole answer or in one event of a stream.

use daybook_domain::BilledTokens;
use serde_json::Value;

use super::Api;

/// All that is known of a call so far.
#[derive(Default)]
pub struct Tally {
    pub model: Option<String>,
    /// Each report replaces the last: they count from the start of the call.
    pub tokens: Option<BilledTokens>,
    /// Of the text, reasoning and arguments that have been streamed.
    pub output_bytes: u64,
    /// The model has finished, so its last figures are its final ones.
    pub is_complete: bool,
    has_failed: bool,
}

impl Tally {
    /// Returns whether nothing of note can follow it.
    pub fn read(&mut self, api: Api, message: &Value) -> bool {
        let kind = message["type"].as_str();
        self.has_failed |=
            message["error"].is_object() || matches!(kind, Some("error" | "response.failed"));
        match api {
            Api::AnthropicMessages => self.read_anthropic(message),
            Api::OpenAiChat => self.read_chat(message),
            Api::OpenAiResponses => self.read_responses(message),
            Api::Gemini => self.read_gemini(message),
        }
    }

    /// Providers also refuse inside a stream whose status was 200, as for a rate limit.
    pub fn is_refusal(&self) -> bool {
        self.has_failed && self.tokens.is_none() && self.output_bytes == 0
    }

    fn read_anthropic(&mut self, event: &Value) -> bool {
        let message = event.get("message").unwrap_or(event);
        self.note_model(&message["model"]);
        self.note_output(&event["delta"], &["text", "thinking", "partial_json"]);
        if let Some(usage) = message.get("usage").filter(|usage| usage.is_object()) {
            // The totals leave out a compaction, which is one of the iterations.
            let count = |usage: &Value, pointer| {
                let iterations = items(&usage["iterations"]).iter();
                let sum: u64 = iterations.map(|each| count(each, pointer)).sum();
                sum.max(count(usage, pointer))
            };
            // A later event leaves out what has not changed, and some servers give 0 for it.
            let known = self.tokens.get_or_insert_default();
            known.input = known.input.max(count(usage, "/input_tokens"));
            known.output = known.output.max(count(usage, "/output_tokens"));
            known.cached = known.cached.max(count(usage, "/cache_read_input_tokens"));
            let written = count(usage, "/cache_creation_input_tokens")
                .max(known.cache_write + known.cache_write_1h);
            let for_an_hour = count(usage, "/cache_creation/ephemeral_1h_input_tokens");
            known.cache_write_1h = known.cache_write_1h.max(for_an_hour);
            known.cache_write = written.saturating_sub(known.cache_write_1h);
        }
        self.is_complete |= event["type"] == "message_delta";
        event["type"] == "message_stop"
    }

    fn read_chat(&mut self, chunk: &Value) -> bool {
        self.note_model(&chunk["model"]);
        for choice in items(&chunk["choices"]) {
            let delta = choice.get("delta").unwrap_or(&choice["message"]);
            self.note_output(delta, &["content", "reasoning_content", "reasoning"]);
            for call in items(&delta["tool_calls"]) {
                self.note_output(&call["function"], &["arguments"]);
            }
            self.is_complete |= choice["finish_reason"].is_string();
        }
        self.read_openai_usage(&chunk["usage"], "prompt", "completion");
        false
    }

    fn read_responses(&mut self, event: &Value) -> bool {
        let response = event.get("response").unwrap_or(event);
        self.note_model(&response["model"]);
        self.note_output(event, &["delta"]);
        self.read_openai_usage(&response["usage"], "input", "output");
        self.is_complete |= matches!(
            event["type"].as_str(),
            Some("response.completed" | "response.incomplete" | "response.failed")
        );
        self.is_complete
    }

    /// Its input has the cached tokens in it. Its output has the reasoning, except with servers
    /// whose total shows otherwise.
    fn read_openai_usage(&mut self, usage: &Value, input: &str, output: &str) {
        if !usage.is_object() {
            return;
        }
        let prompt = count(usage, &format!("/{input}_tokens"));
        let cached = count(usage, &format!("/{input}_tokens_details/cached_tokens"));
        let written = count(
            usage,
            &format!("/{input}_tokens_details/cache_write_tokens"),
        );
        let rest_of_total = count(usage, "/total_tokens").saturating_sub(prompt);
        self.tokens = Some(BilledTokens {
            input: prompt.saturating_sub(cached + written),
            cache_write: written,
            cache_write_1h: 0,
            cached,
            output: count(usage, &format!("/{output}_tokens")).max(rest_of_total),
        });
    }

    fn read_gemini(&mut self, chunk: &Value) -> bool {
        self.note_model(&chunk["modelVersion"]);
        for candidate in items(&chunk["candidates"]) {
            for part in items(&candidate["content"]["parts"]) {
                self.note_output(part, &["text"]);
            }
            self.is_complete |= candidate["finishReason"].is_string();
        }
        let usage = &chunk["usageMetadata"];
        if usage.get("promptTokenCount").is_some() {
            let cached = count(usage, "/cachedContentTokenCount");
            let prompt =
                count(usage, "/promptTokenCount") + count(usage, "/toolUsePromptTokenCount");
            self.tokens = Some(BilledTokens {
                input: prompt.saturating_sub(cached),
                cached,
                output: count(usage, "/candidatesTokenCount") + count(usage, "/thoughtsTokenCount"),
                ..BilledTokens::default()
            });
        }
        false
    }

    fn note_model(&mut self, model: &Value) {
        if self.model.is_none() {
            self.model = model
                .as_str()
                .filter(|name| !name.is_empty())
                .map(String::from);
        }
    }

    fn note_output(&mut self, object: &Value, names: &[&str]) {
        for name in names {
            self.output_bytes += object[name].as_str().map_or(0, str::len) as u64;
        }
    }
}

/// It is capped, so that no sum of a few can overflow.
fn count(usage: &Value, pointer: &str) -> u64 {
    let count = usage.pointer(pointer).and_then(Value::as_u64);
    count.unwrap_or(0).min(u32::MAX.into())
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}
