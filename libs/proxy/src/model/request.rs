//! Reads which model a call asks for, and makes sure that its answer will have the usage.

use bytes::Bytes;
use daybook_domain::{Fields, limit, to_json};
use serde::Deserialize;

use super::Api;

pub const BYTES_PER_TOKEN: u64 = 4;
/// An image is one very long word, and is billed as about this much text.
const LONGEST_WORD: usize = 6_000;

pub struct CallRequest {
    /// `None` if the call cannot be counted.
    pub model: Option<String>,
    /// For an answer that never says.
    pub estimated_input: u64,
    pub body: Bytes,
}

/// A member that is given twice is an error, so the provider cannot read another value than we do.
#[derive(Deserialize)]
struct Options {
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<Fields>,
    /// The usage of such a call is fetched later, if ever.
    background: Option<bool>,
}

impl CallRequest {
    pub fn read(api: Api, path: &str, body: Bytes) -> Self {
        let words = body.split(|byte| *byte == b' ');
        let text_bytes: usize = words.map(|word| word.len().min(LONGEST_WORD) + 1).sum();
        let mut call = Self {
            model: None,
            estimated_input: text_bytes as u64 / BYTES_PER_TOKEN,
            body,
        };
        if api == Api::Gemini {
            let last = path.rsplit('/').next().unwrap_or_default();
            call.model = last.rsplit_once(':').map(|(model, _)| model.into());
        } else if let Ok(options) = serde_json::from_slice::<Options>(&call.body)
            && options.background != Some(true)
        {
            call.model = options.model;
            if api == Api::OpenAiChat && options.stream == Some(true) {
                call.ask_for_usage(options.stream_options.unwrap_or_default());
            }
        }
        if let Some(model) = &mut call.model {
            limit::truncate(model, limit::NAME_CHARS);
        }
        call
    }

    fn ask_for_usage(&mut self, options: Fields) {
        if options.get("include_usage") != Some(true)
            && let Ok(request) = serde_json::from_slice::<Fields>(&self.body)
        {
            let options = options.with("include_usage", &true);
            self.body = to_json(&request.with("stream_options", &options)).into();
        }
    }
}
