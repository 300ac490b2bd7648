"""A session's events, over connections that break."""

import json

import pytest

from harness import running_stack

from .installed import Driver
from .relay import answer, cut


def next_event_frame(response):
    while b"data:" not in (frame := b"".join(iter(response.readline, b"\n"))):
        pass
    return frame + b"\n"


def one_frame_and(part_of_next):
    def keep(response):
        return next_event_frame(response) + next_event_frame(response)[part_of_next]

    return keep


def stream_of(body):
    return answer(200, body, Content_Type="text/event-stream")


def through_last_turn(session):
    events = session.events()
    ends = [index for index, event in enumerate(events) if event["type"] == "daybook.turn.ended"]
    return events[: ends[-1] + 1]


def test_a_stream_that_is_cut_at_any_point_has_no_gap_and_no_repeat(driver, relay, session):
    session.ask("say " + json.dumps("\u2028 \U0001f4d6\r\n\ndata: not a frame, but the last"))
    relay.faults = [cut(one_frame_and(slice(end))) for end in (0, 3, 60, -2, -1)]

    assert driver.run("follow", session.id, "0") == through_last_turn(session)
    assert relay.header_of_each("Last-Event-ID", "events") == ["0", "1", "2", "3", "4", "5"]


def test_a_silent_stream_is_replaced(driver, relay, session):
    session.ask("say last")
    relay.faults = [cut(one_frame_and(slice(60)), silently=True)]

    assert driver.run("follow", session.id, "1", SILENCE_TIMEOUT="0.3") == through_last_turn(session)[1:]


def test_streams_go_on_after_the_gateway_is_killed(python, typescript, config, gate, tmp_path):
    with running_stack(tmp_path, config) as stack:
        session = stack.api.create_session(prompt=f"say first\nwait {gate.name}\nsay last")
        follow = ("follow", session.id, "0")
        with (
            Driver(python, stack.env, tmp_path).running(*follow) as in_python,
            Driver(typescript, stack.env, tmp_path).running(*follow) as in_typescript,
        ):
            seen = [[next(in_python)], [next(in_typescript)]]
            stack.kill("gateway")
            gate.touch()
            seen[0] += in_python
            seen[1] += in_typescript

        assert seen == [through_last_turn(session)] * 2


def test_an_event_of_an_unknown_type_is_passed_on(driver, relay, session):
    session.ask("say last")
    unknown = {"type": "daybook.novelty.arrived", "sequence": "00000000000000000001", "data": {"new": 1}}
    relay.faults = [stream_of(f": keep-alive\n\nid: 1\ndata: {json.dumps(unknown)}\n\n")]

    assert driver.run("follow", session.id, "0") == [unknown, *through_last_turn(session)[1:]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [("{}\n\n", "no sequence"), ("x" * 3_000_000, "over 2 MiB")],
    ids=["garbled", "endless"],
)
def test_an_event_that_can_never_be_read_ends_the_stream(driver, relay, session, data, cause):
    relay.faults = [stream_of(f"data: {data}")] * 3

    [failure] = driver.run("follow", session.id, "7")

    assert failure["error"] == "BadAnswerError"
    assert failure["message"].startswith("the event after 7 cannot be read")
    assert cause in failure["message"]
    assert len(relay.requests) == 3


def test_a_refusal_ends_the_stream(driver):
    assert [refusal["code"] for refusal in driver.run("follow", "unknown", "0")] == [40401]
