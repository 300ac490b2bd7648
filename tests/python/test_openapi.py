"""schemathesis sends boundary values, and random valid and invalid ones, to all of /api/openapi.json.

DAYBOOK_FUZZ_EXAMPLES (for each operation) and DAYBOOK_FUZZ_SEED make the search longer, or different.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PYTHON_CLIENT, running_stack

EXAMPLES = int(os.environ.get("DAYBOOK_FUZZ_EXAMPLES", "3"))
SEED = int(os.environ.get("DAYBOOK_FUZZ_SEED", "1"))


@pytest.fixture
def stack(tmp_path, config):
    """Of its own, since the requests may change any tenant."""
    with running_stack(tmp_path, "local_roots = []\n" + config) as stack:
        yield stack


@pytest.mark.timeout(300 + EXAMPLES * 10)
def test_no_request_gets_a_server_error_or_an_answer_outside_the_schema(stack):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{stack.url}/api/openapi.json",
        f"--header=Authorization: Bearer {stack.api.token}",
        "--checks=not_a_server_error,content_type_conformance,response_schema_conformance",
        "--phases=coverage,fuzzing",
        f"--max-examples={EXAMPLES}",
        f"--seed={SEED}",
        "--suppress-health-check=all",
        "--warnings=off",
        # A stream has no end to wait for.
        "--exclude-operation-id=session_events",
    ]
    imports = os.pathsep.join([str(Path(__file__).parent), str(PYTHON_CLIENT)])
    hooks = {"SCHEMATHESIS_HOOKS": "fuzz_hooks", "PYTHONPATH": imports}
    subprocess.run(command, cwd=stack.folder, env=stack.env | hooks, check=True)

    assert len(stack.api.items("tenants:list")) > 1, "nothing got through"
