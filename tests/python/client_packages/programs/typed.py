"""Is checked, and never run. A line that ends in an `ignore` must have that error, or mypy reports it."""

from typing import assert_type

from daybook import Client
from daybook.types import Outcome, SessionView, TurnView

client = Client()
session = client.create_session({"permissions": "allow-all", "prompt": "Hi"})

assert_type(session.call("prompts:submit", {"input": [{"type": "text", "text": "Hi"}]}), TurnView)
assert_type(next(client.items("sessions:list")), SessionView)
assert_type(client.call("sessions:countActive", "ws_1"), int)
client.call("workspaces:update", ("ws_1", {"name": "new"}))

client.call("sessions:make")  # type: ignore[call-overload]
client.call("prompts:submit", {"input": []})  # type: ignore[call-overload]
client.call("sessions:create", {"titel": "Hi"})  # type: ignore[call-overload]
client.call("sessions:create", {"permissions": "maybe"})  # type: ignore[call-overload]
client.items("adapters:list")  # type: ignore[call-overload]
session.call("prompts:submit")  # type: ignore[call-overload]
session.call("session:stop", {"force": True})  # type: ignore[call-overload]
session.call("session:read")["titel"]  # type: ignore[typeddict-item]

for event in session.events():
    if event["type"] == "daybook.turn.ended":
        assert_type(event["data"]["outcome"], Outcome)
        event["data"]["text"]  # type: ignore[typeddict-item]
