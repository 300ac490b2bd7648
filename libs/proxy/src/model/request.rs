//! Reads which model a call asks for, and makes sure that its answer will have the usage.

use std::sync::LazyLock;

use bytes::Bytes;
use daybook_domain::{Fields, limit, to_json};
use hyper::http::request::Parts;
use regex::bytes::Regex;
use serde::Deserialize;

use super::Api;

pub const BYTES_PER_TOKEN: u64 = 4;
/// An image is billed as about this much text, whatever its size.
const IMAGE_BYTES: usize = 6_000;
static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(;base64,|"data": ?")[A-Za-z0-9+/=]+"#).expect("it is valid")
});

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
    pub fn read(api: Api, head: &Parts, body: Bytes) -> Self {
        let images = IMAGE.find_iter(&body);
        let unbilled = images.map(|image| image.len().saturating_sub(IMAGE_BYTES));
        let text_bytes = body.len() - unbilled.sum::<usize>();
        let mut call = Self {
            model: None,
            estimated_input: text_bytes as u64 / BYTES_PER_TOKEN,
            body,
        };
        if api == Api::Gemini {
            let last = head.uri.path().rsplit('/').next().unwrap_or_default();
            let model = last.rsplit_once(':').map(|(model, _)| model.into());
            call.model = model.filter(|_| !reshapes_answer(head));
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

/// Google's system parameters, such as `fields` and `alt=proto`, can take the usage out of an
/// answer.
fn reshapes_answer(head: &Parts) -> bool {
    let is_harmless = |parameter: &str| {
        matches!(parameter, "" | "alt=sse" | "alt=json") || parameter.starts_with("key=")
    };
    let query = head.uri.query().unwrap_or_default();
    head.headers.contains_key("x-goog-fieldmask") || !query.split('&').all(is_harmless)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn call_to(api: Api, path: &str, body: String) -> CallRequest {
        let (head, ()) = hyper::Request::post(path).body(()).unwrap().into_parts();
        CallRequest::read(api, &head, body.into())
    }

    #[test]
    fn text_counts_in_any_script_and_an_image_as_a_few_pages() {
        let estimate = |body| call_to(Api::OpenAiChat, "/", body).estimated_input;
        assert_eq!(estimate("語".repeat(40_000)), 30_000);
        assert_eq!(estimate(format!(";base64,{}", "A".repeat(900_000))), 1_500);
    }

    #[test]
    fn a_call_that_asks_for_an_answer_without_its_usage_cannot_be_counted() {
        let model = |query| {
            let path = format!("/v1/models/pro:streamGenerateContent?{query}");
            call_to(Api::Gemini, &path, "{}".into()).model
        };
        assert_eq!(model("alt=sse").as_deref(), Some("pro"));
        for query in ["alt=proto", "alt=sse&fields=candidates", "%24fields=x"] {
            assert_eq!(model(query), None, "{query}");
        }
    }
}
