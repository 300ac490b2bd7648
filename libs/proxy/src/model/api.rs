//! Tells by its path what a request to a model's host is for.

use hyper::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    AnthropicMessages,
    OpenAiChat,
    OpenAiResponses,
    Gemini,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Purpose {
    Call(Api),
    /// It costs nothing, and shows nothing of the key's owner.
    Free,
    Unknown,
}

impl Purpose {
    /// Gateways put the APIs under prefixes of their own, so only the end of a path counts.
    pub fn of(method: &Method, path: &str) -> Self {
        // A server could read such a path as another.
        if path.contains(['%', ';', '\\']) || path.contains("/.") {
            return Self::Unknown;
        }
        let segments: Vec<_> = path.split('/').collect();
        if method == Method::GET {
            return match segments[..] {
                [.., "models"] | [.., "models", _] => Self::Free,
                _ => Self::Unknown,
            };
        }
        if method != Method::POST {
            return Self::Unknown;
        }
        match segments[..] {
            [.., "v1", "messages"] => Self::Call(Api::AnthropicMessages),
            [.., "chat", "completions"] => Self::Call(Api::OpenAiChat),
            [.., "responses"] | [.., "responses", "compact"] => Self::Call(Api::OpenAiResponses),
            [.., "messages", "count_tokens"] | [.., "responses", "input_tokens"] => Self::Free,
            [.., "models", last] => match last.rsplit_once(':') {
                Some((_, "generateContent" | "streamGenerateContent")) => Self::Call(Api::Gemini),
                Some((_, "countTokens")) => Self::Free,
                Some(_) | None => Self::Unknown,
            },
            _ => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_known_paths_are_calls_or_free() {
        let gemini = "/v1beta/models/gemini-2.5-pro";
        for (method, path, purpose) in [
            (
                Method::POST,
                "/proxy/v1/messages",
                Purpose::Call(Api::AnthropicMessages),
            ),
            (
                Method::POST,
                "/api/v1/chat/completions",
                Purpose::Call(Api::OpenAiChat),
            ),
            (
                Method::POST,
                "/v1/responses",
                Purpose::Call(Api::OpenAiResponses),
            ),
            (
                Method::POST,
                &format!("{gemini}:generateContent"),
                Purpose::Call(Api::Gemini),
            ),
            (
                Method::POST,
                &format!("{gemini}:countTokens"),
                Purpose::Free,
            ),
            (Method::POST, "/v1/messages/count_tokens", Purpose::Free),
            (Method::GET, "/v1/models", Purpose::Free),
            (
                Method::POST,
                &format!("{gemini}:batchGenerateContent"),
                Purpose::Unknown,
            ),
            (Method::POST, "/v1/messages/batches", Purpose::Unknown),
            (Method::POST, "/v1/threads/t/messages", Purpose::Unknown),
            (Method::GET, "/v1/chat/completions", Purpose::Unknown),
            (Method::GET, "/v1/models/..%2Ffiles", Purpose::Unknown),
            (Method::GET, "/v1/files/x/models/..", Purpose::Unknown),
            (Method::DELETE, "/v1/models/tuned", Purpose::Unknown),
        ] {
            assert_eq!(Purpose::of(&method, path), purpose, "{method} {path}");
        }
    }
}
