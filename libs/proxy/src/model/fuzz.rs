//! An agent writes a call's request, and a tenant can name the server that answers it. So both are
//! read as if they could be anything.

use std::sync::mpsc;

use hyper::StatusCode;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde_json::Value;

use super::{Api, MESSAGE_BYTES, meter::Meter, request::tests::call_to};
use crate::{CallEnded, tests::seeded};

const APIS: [Api; 4] = [
    Api::AnthropicMessages,
    Api::OpenAiChat,
    Api::OpenAiResponses,
    Api::Gemini,
];
/// Each `#` becomes a count.
const EVENTS: [&str; 11] = [
    concat!(
        r#"{"type":"message_start","message":{"model":"m","usage":{"input_tokens":#,"#,
        r#""cache_read_input_tokens":#,"cache_creation_input_tokens":#,"#,
        r#""cache_creation":{"ephemeral_1h_input_tokens":#}}}}"#,
    ),
    r#"{"type":"content_block_delta","delta":{"text":"é😀"}}"#,
    r#"{"type":"message_delta","usage":{"iterations":[{"output_tokens":#},{"output_tokens":#}]}}"#,
    r#"{"type":"message_stop"}"#,
    r#"{"model":"m","choices":[{"delta":{"content":"é"},"finish_reason":"stop"}]}"#,
    concat!(
        r#"{"usage":{"prompt_tokens":#,"completion_tokens":#,"total_tokens":#,"#,
        r#""prompt_tokens_details":{"cached_tokens":#,"cache_write_tokens":#}}}"#,
    ),
    "[DONE]",
    r#"{"type":"response.output_text.delta","delta":"é"}"#,
    r#"{"type":"response.completed","response":{"usage":{"input_tokens":#,"output_tokens":#}}}"#,
    concat!(
        r#"{"candidates":[{"content":{"parts":[{"text":"é"}]},"finishReason":"STOP"}],"#,
        r#""usageMetadata":{"promptTokenCount":#,"toolUsePromptTokenCount":#,"#,
        r#""cachedContentTokenCount":#,"candidatesTokenCount":#,"thoughtsTokenCount":#}}"#,
    ),
    r#"{"type":"error","error":{}}"#,
];
const COUNTS: [&str; 7] = ["0", "7", "900", "18446744073709551615", "-1", "1.5", "null"];
const MEMBERS: [&str; 16] = [
    r#""model":"m""#,
    r#""model":"other""#,
    r#""m\u006fdel":"escaped""#,
    r#""model":7"#,
    r#""stream":true"#,
    r#""stream":false"#,
    r#""stream_options":null"#,
    r#""stream_options":{"include_usage":false}"#,
    r#""stream_options":{"include_usage":true,"include_usage":false}"#,
    r#""stream_options":{"include_usage":true,"include_us\u0061ge":false}"#,
    r#""stream_\u006fptions":{"include_usage":false}"#,
    r#""background":true"#,
    r#""messages":[{"data":"AAAA"},"data:image/png;base64,AAAA"]"#,
    r#""":1.10"#,
    r#""a\nb":{}"#,
    "",
];

fn any_event() -> impl Strategy<Value = String> {
    (select(&EVENTS[..]), vec(select(&COUNTS[..]), 5)).prop_map(|(event, counts)| {
        let fill = |event: String, count| event.replacen('#', count, 1);
        counts.into_iter().fold(event.to_owned(), fill)
    })
}

/// Real events, some of them damaged, with any bytes between them.
fn any_stream() -> impl Strategy<Value = Vec<u8>> {
    let ending = select(&["\n\n", "\r\n\r\n", "\n", ""][..]);
    let event = (any_event(), ending).prop_map(|(event, end)| format!("data: {event}{end}"));
    let piece = prop_oneof![5 => event.prop_map(String::into_bytes), 1 => vec(any::<u8>(), 0..9)];
    (vec(piece, 0..6), vec(any::<(Index, u8)>(), 0..3)).prop_map(|(pieces, edits)| {
        let mut stream = pieces.concat();
        for (place, byte) in edits {
            stream.insert(place.index(stream.len() + 1), byte);
        }
        stream
    })
}

/// The one receipt of a call whose answer `feed` gives.
fn receipt_of(api: Api, feed: impl FnOnce(&mut Meter)) -> CallEnded {
    let (sender, receipts) = mpsc::channel();
    let call = call_to(api, "/m", "{}".into());
    let receipt = Box::new(move |ended| sender.send(ended).unwrap());
    let mut meter = Meter::new(api, "host".into(), &call, receipt);
    meter.set_status(StatusCode::OK);
    feed(&mut meter);
    drop(meter);
    let [ended] = Vec::from_iter(receipts).try_into().unwrap();
    ended
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_stream_has_the_same_usage_in_any_frames(
        api in select(&APIS[..]),
        stream in any_stream(),
        sizes in vec(0..60_usize, 0..40),
    ) {
        let in_frames = receipt_of(api, |meter| {
            let mut rest = &stream[..];
            for size in sizes {
                let (frame, later) = rest.split_at(size.min(rest.len()));
                meter.read_stream(frame);
                rest = later;
            }
            meter.read_stream(rest);
        });
        prop_assert_eq!(in_frames, receipt_of(api, |meter| meter.read_stream(&stream)));
    }

    #[test]
    fn any_whole_answer_has_the_usage_of_the_same_event_in_a_stream(
        api in select(&APIS[..]),
        event in any_event(),
    ) {
        let whole = receipt_of(api, |meter| meter.read_whole(event.as_bytes()));
        let stream = format!("data: {event}\n\ndata: [DONE]\n\n");
        prop_assert_eq!(whole, receipt_of(api, |meter| meter.read_stream(stream.as_bytes())));
    }

    #[test]
    fn any_call_that_is_counted_asks_its_provider_for_that_model_and_the_usage(
        api in select(&APIS[..3]),
        members in vec(select(&MEMBERS[..]), 0..6),
    ) {
        let body = format!("{{{}}}", members.join(","));
        let call = call_to(api, "/", body.clone());

        prop_assert!(call.estimated_input <= body.len() as u64);
        if let Some(model) = call.model {
            let mut sent: Value = serde_json::from_slice(&call.body).unwrap();
            let mut asked: Value = serde_json::from_str(&body).unwrap();
            prop_assert_eq!(&sent["model"], &model);
            prop_assert_ne!(&sent["background"], true);
            if api == Api::OpenAiChat && sent["stream"] == true {
                prop_assert_eq!(&sent["stream_options"]["include_usage"], true);
            }
            sent["stream_options"].take();
            asked["stream_options"].take();
            prop_assert_eq!(sent, asked);
        }
    }
}

#[test]
fn a_line_past_the_bound_is_not_kept_in_whatever_frames_it_comes() {
    let mut line = b"data:".to_vec();
    line.extend(b" ".repeat(MESSAGE_BYTES - line.len()));
    line.extend(br#"{"usage":{"prompt_tokens":7}}"#);

    for frame_bytes in [line.len(), MESSAGE_BYTES] {
        let ended = receipt_of(Api::OpenAiChat, |meter| {
            for frame in line.chunks(frame_bytes) {
                meter.read_stream(frame);
            }
        });
        assert_eq!(ended.tokens.unwrap().input, 0, "{frame_bytes}");
    }
}
