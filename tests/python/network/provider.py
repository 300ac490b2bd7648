"""A provider of models that speaks the four APIs. Each call uses 60,000 tokens of new input, 40,000 from a
cache, 5,000 of text and 20,000 of thinking.

A request's `test` member changes the answer: `cut` ends a stream early, and `echo` refuses the key by name.
"""

import json
from dataclasses import dataclass
from email.message import Message
from typing import Any

from .private import QuietHandler

Json = dict[str, Any]

TEXT = "x" * 400
PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/{model}:{method}",
}


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message


@dataclass(frozen=True)
class Answer:
    whole: Json
    # The first two carry TEXT and no final figures.
    events: list[Json | str]


def anthropic(_request: Json) -> Answer:
    usage = {"input_tokens": 60_000, "cache_read_input_tokens": 40_000, "output_tokens": 25_000}
    return Answer(
        {"type": "message", "content": [{"type": "text", "text": TEXT}], "usage": usage},
        [
            {"type": "message_start", "message": {"usage": {**usage, "output_tokens": 1}}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": TEXT}},
            {"type": "message_delta", "usage": {"output_tokens": 25_000}},
            {"type": "message_stop"},
        ],
    )


def openai_usage(read: str, written: str) -> Json:
    return {
        f"{read}_tokens": 100_000,
        f"{read}_tokens_details": {"cached_tokens": 40_000},
        f"{written}_tokens": 25_000,
        f"{written}_tokens_details": {"reasoning_tokens": 20_000},
        "total_tokens": 125_000,
    }


def chat(request: Json) -> Answer:
    usage = openai_usage("prompt", "completion")
    events: list[Json | str] = [
        {"choices": [{"delta": {"role": "assistant"}}]},
        {"choices": [{"delta": {"content": TEXT}}]},
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
    ]
    if request.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    whole = {"choices": [{"message": {"content": TEXT}, "finish_reason": "stop"}], "usage": usage}
    return Answer(whole, [*events, "[DONE]"])


def responses(_request: Json) -> Answer:
    whole = {"output": [{"content": [{"text": TEXT}]}], "usage": openai_usage("input", "output")}
    return Answer(
        whole,
        [
            {"type": "response.created", "response": {"usage": None}},
            {"type": "response.output_text.delta", "delta": TEXT},
            {"type": "response.completed", "response": whole},
        ],
    )


def gemini(_request: Json) -> Answer:
    def chunk(text: str, **ending: str) -> Json:
        return {"candidates": [{"content": {"parts": [{"text": text}]}, **ending}]}

    usage = {
        "promptTokenCount": 100_000,
        "cachedContentTokenCount": 40_000,
        "candidatesTokenCount": 5_000,
        "thoughtsTokenCount": 20_000,
    }
    return Answer(
        {**chunk(TEXT, finishReason="STOP"), "usageMetadata": usage},
        [chunk(""), chunk(TEXT), {**chunk("", finishReason="STOP"), "usageMetadata": usage}],
    )


ANSWERS = {"/messages": anthropic, "/completions": chat, "/responses": responses, "enerateContent": gemini}


class Provider(QuietHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, *args: Any, received: list[Received]) -> None:
        self.received = received
        super().__init__(*args)

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        self.received.append(Received(self.path, self.headers))
        request = json.loads(self.read_body() or "{}")
        path = self.path.partition("?")[0]
        answer = next((make(request) for end, make in ANSWERS.items() if path.endswith(end)), None)
        if request.get("test") == "echo":
            self.refuse_key()
        elif not answer:
            self.send_text('{"served": true}')
        elif request.get("stream"):
            self.stream(answer.events, is_cut=request.get("test") == "cut")
        else:
            self.send_text(json.dumps(answer.whole))

    def refuse_key(self) -> None:
        key = self.headers["x-api-key"]
        self.send_response(401, f"Refused {key}")
        self.send_header("x-refused-key", key)
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(f"{key} is not valid".encode())

    def stream(self, events: list[Json | str], *, is_cut: bool) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in events[:2] if is_cut else events:
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
            self.wfile.write(f"{len(data):x}\r\n{data}\r\n".encode())
        if is_cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
