"""Calls, lists and files, over a connection that fails."""

import json
import random
import uuid

import pytest

from harness import until

from .relay import Exchange, answer, cut, running_relay

UNAVAILABLE = json.dumps({"code": 50301, "msg": "unavailable", "data": None, "request_id": "r"})


def test_a_prompt_whose_answers_are_lost_runs_once(driver, relay, session):
    half_an_answer = cut(lambda response: response.read(20))
    relay.faults = [Exchange.lose_answer, half_an_answer, answer(502), answer(503, UNAVAILABLE)]

    assert driver.run("ask", session.id, "say ünce") == ["ünce"]

    assert len(session.data_of("turn.queued")) == 1
    keys = relay.header_of_each("Idempotency-Key", "prompts:submit")
    assert keys == [keys[0]] * 5


def test_each_call_has_a_key_of_its_own_unless_it_is_given_one(driver, session):
    key = uuid.uuid4().hex
    for variables in [{}, {}, {"KEY": key}, {"KEY": key}]:
        assert driver.run("ask", session.id, "say hi", **variables) == ["hi"]

    assert len(session.data_of("turn.queued")) == 3


def test_a_call_that_is_slow_by_right_outlasts_the_retry_timeout_and_runs_once(driver, relay, session, gate):
    command = f"echo ran >> log; until [ -e {gate} ]; do sleep 0.05; done; cat log"
    with driver.running("shell", session.id, command, SILENCE_TIMEOUT="0.1", RETRY_TIMEOUT="0") as results:
        until("it to be sent again", lambda: len(relay.requests) >= 3)
        gate.touch()

        assert list(results) == ["ran\n"]


def test_a_frozen_gateway_is_noticed_by_probes(driver, relay, session):
    relay.faults = [Exchange.stay_silent]
    relay.probe_fault = Exchange.stay_silent

    [failure] = driver.run("ask", session.id, "say hi", PROBE_TIMEOUT="0.1", RETRY_TIMEOUT="0")

    assert failure["error"] == "UnreachableError"
    assert "has not answered for" in failure["message"]


@pytest.mark.parametrize(
    ("fault", "bound", "cause"),
    [
        (answer(502), "RETRY_TIMEOUT", "it answered 502"),
        (Exchange.stay_silent, "TIMEOUT", "has not answered in time"),
    ],
)
def test_retries_have_an_end(driver, relay, session, fault, bound, cause):
    relay.faults = [fault] * 100

    [failure] = driver.run("ask", session.id, "say hi", **{bound: "0.2"})

    assert cause in failure["message"]


def test_a_refusal_has_its_code_and_is_not_repeated(driver, relay, session):
    [refusal] = driver.run("list", session.id, "../up")

    assert (refusal["error"], refusal["code"], refusal["details"][0]["path"]) == ("ApiError", 40001, "path")
    assert ".." in refusal["message"]
    assert len(relay.requests) == 1


def test_the_person_is_named(driver, session):
    driver.run("ask", session.id, "say hi", PERSON="Łucja")

    assert session.data_of("turn.queued")[0]["actor"]["onBehalfOf"] == "Łucja"


@pytest.mark.parametrize("command", ["ask", "follow", "get"])
def test_a_redirect_is_not_followed(driver, stack, relay, session, command):
    with running_relay(stack.url) as elsewhere:
        relay.faults = [answer(302, Location=f"{elsewhere.url}/api/v2/sessions:list")]

        [failure] = driver.run(command, session.id, "0")

    assert failure["error"] == "BadAnswerError"
    assert "302" in failure["message"]
    assert elsewhere.requests == []


def test_an_id_stays_one_segment_of_the_path(driver, relay):
    [refusal] = driver.run("list", "a/../b?c#d")

    assert refusal["error"] == "ApiError"
    assert [path for path, _ in relay.requests] == ["/api/v2/session/a%2F..%2Fb%3Fc%23d/files:list"]


def test_bad_input_is_named_and_nothing_is_sent(driver, relay):
    for arguments, variables, cause in [
        (["list", ".."], {}, "cannot be an id"),
        (["get", "s", "a/../../b"], {}, "must name a file"),
        (["list", "s"], {"DAYBOOK_URL": ""}, "set DAYBOOK_URL"),
        (["list", "s"], {"DAYBOOK_URL": "localhost:7410"}, "is not a URL"),
        (["list", "s"], {"DAYBOOK_TOKEN": "s3cr3t\nmore"}, "the token is not valid"),
    ]:
        [failure] = driver.run(*arguments, **variables)

        assert failure["error"] == "bad input"
        assert cause in failure["message"]
        assert "s3cr3t" not in failure["message"]
    assert relay.requests == []


def test_a_list_has_the_items_of_every_page(driver, relay, session):
    session.shell("mkdir data && cd data && touch a b c d e")

    assert driver.run("list", session.id, "data") == ["a", "b", "c", "d", "e"]
    assert len(relay.requests) == 3


def test_a_file_is_written_once_and_read_whole(driver, relay, session):
    content = random.Random(1).randbytes(300_000)
    (driver.cwd / "upload").write_bytes(content)
    path = "a dir/50% ü?#.bin"

    relay.faults = [Exchange.lose_answer]
    assert driver.run("put", session.id, path) == [len(content)]
    relay.faults = [cut(lambda response: response.read(1000))]
    assert driver.run("get", session.id, path) == []

    assert (driver.cwd / "download").read_bytes() == content
    assert [written["path"] for written in session.data_of("file.written")] == [path]
    assert driver.run("get", session.id, "missing")[0]["code"] == 40413


def test_a_large_upload_that_is_refused_at_once_gives_the_refusal(driver, stack, session):
    (driver.cwd / "upload").write_bytes(bytes(30_000_000))
    reader = {"DAYBOOK_URL": stack.url, "DAYBOOK_TOKEN": stack.api.with_token("read").token}

    [refusal] = driver.run("put", session.id, "large", **reader)

    assert refusal.get("code") == 40301, refusal
