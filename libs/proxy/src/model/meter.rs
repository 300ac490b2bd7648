//! Follows one call's answer as it passes, and hands in its receipt exactly once, however it ends.

use hyper::StatusCode;

use super::{
    Api, MESSAGE_BYTES, messages,
    request::{BYTES_PER_TOKEN, CallRequest},
    usage::Tally,
};
use crate::{CallEnded, Receipt};

/// As nginx logs a request whose client went away.
const GIVEN_UP: u16 = 499;

pub struct Meter {
    api: Api,
    host: String,
    asked_model: String,
    estimated_input: u64,
    status: Option<StatusCode>,
    tally: Tally,
    /// The line of the stream that has not ended yet.
    line: Vec<u8>,
    receipt: Option<Receipt>,
}

impl Meter {
    pub fn new(api: Api, host: String, call: &CallRequest, receipt: Receipt) -> Self {
        Self {
            api,
            host,
            asked_model: call.model.clone().unwrap_or_default(),
            estimated_input: call.estimated_input,
            status: None,
            tally: Tally::default(),
            line: Vec::new(),
            receipt: Some(receipt),
        }
    }

    pub fn set_status(&mut self, status: StatusCode) {
        self.status = Some(status);
    }

    pub fn read_whole(&mut self, body: &[u8]) {
        // Unless it is asked for events, Gemini streams an array.
        let is_json = messages::parse_each(body, |message| {
            self.tally.read(self.api, &message);
        });
        self.tally.is_complete |= is_json;
    }

    /// The next bytes of a stream of server-sent events. These APIs put each on one line.
    pub fn read_stream(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MESSAGE_BYTES - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.read_line();
            }
        }
    }

    /// A program may act on the last event at once, so the receipt goes ahead of it.
    fn read_line(&mut self) {
        let is_last = match self.line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
            Some(b"[DONE]") => {
                self.tally.is_complete = true;
                true
            }
            Some(data) => {
                messages::parse(data).is_some_and(|event| self.tally.read(self.api, &event))
            }
            None => false,
        };
        self.line.clear();
        if is_last {
            self.finish();
        }
    }

    fn finish(&mut self) {
        let Some(receipt) = self.receipt.take() else {
            return;
        };
        let is_accepted = self.status.is_none_or(|status| status.is_success());
        let is_billed = is_accepted && !self.tally.is_refusal();
        let is_estimate = is_billed && !(self.tally.is_complete && self.tally.tokens.is_some());
        let mut tokens = self.tally.tokens.unwrap_or_default();
        if is_estimate {
            if tokens.prompt() == 0 {
                tokens.input = self.estimated_input;
            }
            let streamed = self.tally.output_bytes.div_ceil(BYTES_PER_TOKEN);
            tokens.output = tokens.output.max(streamed);
        }
        receipt(CallEnded {
            host: self.host.clone(),
            asked_model: self.asked_model.clone(),
            answering_model: self.tally.model.take(),
            status: self.status.map_or(GIVEN_UP, |status| status.as_u16()),
            tokens: is_billed.then_some(tokens),
            is_estimate,
        });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.read_line();
        self.finish();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use daybook_domain::BilledTokens;
    use serde_json::{Value, json};

    use super::{super::request::tests::call_to, *};

    /// The events are fed a few bytes at a time, with the line endings that Gemini uses.
    fn metered(api: Api, events: &[Value]) -> (BilledTokens, bool) {
        let (sender, receipts) = mpsc::channel();
        let call = call_to(api, "/m", "word ".repeat(80));
        let receipt = Box::new(move |ended| sender.send(ended).unwrap());
        let mut meter = Meter::new(api, "host".into(), &call, receipt);
        meter.set_status(StatusCode::OK);
        for event in events {
            for bytes in format!("event: e\r\ndata: {event}\r\n\r\n")
                .as_bytes()
                .chunks(7)
            {
                meter.read_stream(bytes);
            }
        }
        drop(meter);
        let ended: Vec<CallEnded> = receipts.iter().collect();
        assert_eq!(ended.len(), 1);
        (ended[0].tokens.unwrap_or_default(), ended[0].is_estimate)
    }

    fn tokens(input: u64, cached: u64, output: u64) -> BilledTokens {
        BilledTokens {
            input,
            cached,
            output,
            ..BilledTokens::default()
        }
    }

    fn anthropic_events() -> [Value; 4] {
        let usage = json!({
            "input_tokens": 10,
            "cache_read_input_tokens": 40,
            "cache_creation_input_tokens": 7,
            "cache_creation": {"ephemeral_1h_input_tokens": 3},
            "output_tokens": 1,
        });
        [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_delta", "delta": {"thinking": "x".repeat(80)}}),
            json!({"type": "message_delta", "usage": {"output_tokens": 25}}),
            json!({"type": "message_stop"}),
        ]
    }

    #[test]
    fn each_api_is_counted_with_its_cached_and_thinking_tokens() {
        let with_writes = BilledTokens {
            cache_write: 4,
            cache_write_1h: 3,
            ..tokens(10, 40, 25)
        };
        assert_eq!(
            metered(Api::AnthropicMessages, &anthropic_events()),
            (with_writes, false)
        );

        let chat = [
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": null}),
            json!({"choices": [], "usage": {
                "prompt_tokens": 100,
                "prompt_tokens_details": {"cached_tokens": 40},
                "completion_tokens": 25,
                "total_tokens": 125,
            }}),
        ];
        let responses = [json!({"type": "response.completed", "response": {"usage": {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 40},
            "output_tokens": 25,
            "output_tokens_details": {"reasoning_tokens": 20},
        }}})];
        let gemini = [
            json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 40,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 20,
            }}),
        ];
        for (api, events) in [
            (Api::OpenAiChat, &chat[..]),
            (Api::OpenAiResponses, &responses),
            (Api::Gemini, &gemini),
        ] {
            assert_eq!(metered(api, events), (tokens(60, 40, 25), false), "{api:?}");
        }
    }

    #[test]
    fn a_compaction_is_counted_though_the_totals_leave_it_out() {
        let usage = json!({"input_tokens": 23, "output_tokens": 1, "iterations": [
            {"type": "compaction", "input_tokens": 180, "output_tokens": 3},
            {"type": "message", "input_tokens": 23, "output_tokens": 1},
        ]});
        let events = [json!({"type": "message_delta", "usage": usage})];
        assert_eq!(
            metered(Api::AnthropicMessages, &events),
            (tokens(203, 0, 4), false)
        );
    }

    #[test]
    fn a_call_that_is_refused_inside_its_stream_costs_nothing() {
        let error = json!({"code": "rate_limit_exceeded"});
        for (api, event) in [
            (
                Api::OpenAiResponses,
                json!({"type": "response.failed", "response": {"error": error, "usage": null}}),
            ),
            (Api::OpenAiResponses, json!({"type": "error", "code": "x"})),
            (Api::OpenAiChat, json!({"error": error})),
        ] {
            assert_eq!(metered(api, &[event]), (tokens(0, 0, 0), false));
        }
    }

    #[test]
    fn a_stream_that_is_cut_is_estimated_from_what_passed() {
        let (cut, is_estimate) = metered(Api::AnthropicMessages, &anthropic_events()[..2]);
        assert_eq!((cut.input, cut.output, is_estimate), (10, 20, true));

        let chunk = json!({"choices": [{"delta": {"content": "x".repeat(80)}}]});
        assert_eq!(
            metered(Api::OpenAiChat, &[chunk]),
            (tokens(100, 0, 20), true)
        );
    }
}
