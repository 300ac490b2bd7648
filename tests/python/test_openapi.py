"""schemathesis sends valid and invalid requests to every operation of /api/openapi.json.

DAYBOOK_FUZZ_EXAMPLES and DAYBOOK_FUZZ_SEED make the search longer, or different.
"""

import os
import shlex

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from harness import running_stack

EXAMPLES = int(os.environ.get("DAYBOOK_FUZZ_EXAMPLES", "8"))
SEED = int(os.environ.get("DAYBOOK_FUZZ_SEED", "1"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, config):
    """Of its own, since the requests may change any tenant."""
    with running_stack(tmp_path_factory.mktemp("stack"), "local_roots = []\n" + config) as stack:
        yield stack


@pytest.fixture(scope="module")
def operations(stack):
    schema = schemathesis.openapi.from_url(f"{stack.url}/api/openapi.json")
    # A stream has no end to wait for.
    return [found.ok() for found in schema.exclude(operation_id="session_events").get_all_operations()]


def fuzz(api, operation):
    # A made-up id would never get past 40401.
    session = api.create_session(prompt="say hello") if "{id}" in operation.path else None
    cases = strategies.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def answers_well(case):
        if session:
            case.path_parameters = {"id": session.id}
        if isinstance(case.body, dict) and isinstance(case.body.get("command"), str):
            case.body["command"] = f"echo {shlex.quote(case.body['command'])}"
        case.call_and_validate(headers=api.headers, checks=CHECKS)

    answers_well()


@pytest.mark.timeout(EXAMPLES * 30)
def test_no_request_gets_a_server_error_or_an_answer_outside_the_schema(stack, operations, subtests):
    assert len(operations) > 50
    for operation in operations:
        with subtests.test(operation.label):
            fuzz(stack.api, operation)
