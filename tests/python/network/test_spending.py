"""Each call to a model is counted, and a cap stops the next."""

import pytest

from harness import Refused, Session, until

from .provider import PATHS, TEXT
from .runs import CURL, agent_runs, call_model, step

ONE_CALL = {"inputTokens": 60_000, "cachedTokens": 40_000, "outputTokens": 25_000, "costUsd": 1.0}
TEN_CALLS = step(f"for n in $(seq 10); do {call_model(stream=True)} >/dev/null; done")

each_api = pytest.mark.parametrize("api", PATHS)


@pytest.fixture
def session(tenant):
    return tenant.api.create_session(adapter="keyed")


def cost_of(session):
    return session.call("session:read")["usage"]["costUsd"]


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_counted_with_its_cached_and_thinking_tokens(session, api, stream):
    # The agent's own figures give way.
    assert TEXT in session.ask(f"{step(call_model(api, stream=stream))}\ntokens 1 1\ncost 9")

    called = {"turn_id": 0, "host": "models.test", "model": "priced", "status": 200, "usage": ONE_CALL}
    assert session.data_of("model.called") == [called]
    [ended] = session.data_of("turn.ended")
    assert (ended["usage"], ended["metered"]) == (ONE_CALL, True)
    assert session.call("session:read")["usage"] == ONE_CALL


@each_api
def test_a_stream_that_is_cut_is_estimated_and_the_agent_can_tell(session, api):
    said = agent_runs(session, call_model(api, stream=True, test="cut", prompt="word " * 800))

    [called] = session.data_of("model.called")
    assert "curl: " in said
    assert (called["estimated"], called["usage"]["outputTokens"]) == (True, len(TEXT) / 4)
    assert called["usage"]["inputTokens"] == pytest.approx(60_000 if api == "anthropic" else 1_000, rel=0.05)
    assert cost_of(session) == called["usage"]["costUsd"] > 0


def test_a_call_that_the_provider_refuses_costs_nothing(session):
    agent_runs(session, call_model(test="echo"))

    assert [called["status"] for called in session.data_of("model.called")] == [401]
    assert not cost_of(session)


def test_a_known_model_has_a_shipped_price(session):
    agent_runs(session, call_model(model="claude-sonnet-4-5-20250929"))

    assert cost_of(session) == pytest.approx(0.06 * 3 + 0.04 * 0.3 + 0.025 * 15)


def test_the_tenants_cap_stops_a_turn_and_shows_what_is_left(tenant, session, received):
    tenant.change(monthlyUsd=2.5)
    agent_runs(tenant.api.create_session(adapter="keyed"), call_model())
    member = tenant.api.with_token("read")
    assert [member.call("tenants:get")[name] for name in ["monthlyUsd", "spentUsd", "leftUsd"]] == [
        2.5,
        1,
        1.5,
    ]

    turn = session.ended(session.submit(TEN_CALLS))

    assert (turn["outcome"], turn["usage"]["costUsd"], len(received)) == ("failed", 2, 3)
    assert "monthlyUsd" in turn["error"]
    assert member.call("tenants:get")["leftUsd"] == 0
    with pytest.raises(Refused, match="42902"):
        session.submit("say more")
    tenant.change(monthlyUsd=10)
    assert TEXT in agent_runs(session, call_model())


@each_api
def test_a_sessions_cap_stops_a_turn(tenant, received, api):
    session = tenant.api.create_session(adapter="keyed", maxUsd=2)
    calls = step(f"for n in $(seq 5); do {call_model(api, stream=True)}; done")

    # The turn is cancelled, or it would hang.
    turn = session.ended(session.submit(f"{calls}\nhang"))

    assert (turn["outcome"], cost_of(session), len(received)) == ("failed", 2, 2)
    assert turn["error"] == "the session's spending cap is reached: its maxUsd is 2"
    with pytest.raises(Refused, match=r"42902.*maxUsd"):
        session.submit("say more")


def test_a_roles_cap_stops_its_task(tenant, received):
    tenant.api.call("roles:put", {"name": "thrifty", "adapter": "keyed", "maxUsd": 2, "maxAttempts": 1})
    task_id = tenant.api.call("tasks:submit", {"role": "thrifty", "text": TEN_CALLS})["id"]

    until("the task to fail", lambda: tenant.api.call("tasks:get", task_id)["state"] == "failed")

    [attempt] = tenant.api.call("tasks:get", task_id)["attempts"]
    assert "the role's spending cap" in Session(tenant.api, attempt["sessionId"]).ended(0)["error"]
    assert len(received) == 2


def test_calls_between_turns_are_counted_and_capped(tenant, received):
    session = tenant.api.create_session(adapter="keyed", maxUsd=2)
    calls = f"until [ -e go ]; do sleep 0.05; done; for n in $(seq 5); do {call_model()}; done; touch over"
    agent_runs(session, f"({calls}) >/dev/null 2>&1 &")

    session.shell("touch go; until [ -e over ]; do sleep 0.05; done")

    assert (cost_of(session), len(received)) == (2, 2)
    assert ["turn_id" in called for called in session.data_of("model.called")] == [False, False]


def test_a_model_with_no_price_is_refused_only_under_a_cap(tenant, session, received):
    agent_runs(session, call_model(model="new-1.5"))
    assert session.call("session:read")["usage"] == {**ONE_CALL, "costUsd": None}

    tenant.change(monthlyUsd=100)
    turn = session.ended(session.submit(step(call_model(model="new-1.5"))))

    assert (turn["outcome"], len(received)) == ("failed", 1)
    assert '[prices."new-1.5"]' in turn["error"]


def test_under_a_cap_even_a_tenants_own_key_serves_only_for_what_is_counted(tenant, received):
    tenant.put_secrets(MODEL_API_KEY="sk-dummy-of-the-tenant")
    session = tenant.api.create_session(adapter="keyed", maxUsd=5)

    batch = f'{CURL} -H "x-api-key: $MODEL_API_KEY" -d {{}} https://models.test/v1/messages/batches'
    assert "under a spending cap" in agent_runs(session, batch)
    turn = session.ended(session.submit(step(call_model("responses", background=True))))
    assert "background" in turn["error"]
    assert received == []


@pytest.mark.parametrize("totals", [[1, 1, 1], [1, 2, 3]], ids=["afresh", "counting-on"])
def test_an_agents_own_cost_is_right_across_restarts(tenant, totals):
    session = tenant.api.create_session()
    for total in totals:
        session.ask(f"remember this\ntokens 100 10\ncost {total}")
        session.call("session:stop")

    assert [ended["usage"]["costUsd"] for ended in session.data_of("turn.ended")] == [1, 1, 1]


def test_a_turn_whose_runner_is_killed_keeps_its_cost(stack, tenant, session):
    turn = session.submit(f"{step(call_model())}\n{step(call_model())}\nhang")
    until("two calls", lambda: len(session.data_of("model.called")) == 2)

    stack.kill("runner")

    ended = session.ended(turn)
    assert (ended["outcome"], ended["usage"]["costUsd"]) == ("interrupted", 2)
    assert (cost_of(session), tenant.api.call("tenants:get")["spentUsd"]) == (2, 2)
