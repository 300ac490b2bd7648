"""Steers schemathesis's requests past 40401, and keeps them harmless. test_openapi.py has it load this."""

import functools
import os
import re
import shlex
from typing import Any

import schemathesis

from harness import Api

api = Api(os.environ["DAYBOOK_URL"], os.environ["DAYBOOK_TOKEN"])
own_token_ids = [token["id"] for token in api.items("tokens:list")]


@functools.cache
def session_for(path: str) -> str:
    return api.create_session(prompt="say hello").id


@schemathesis.hook
def before_call(_context: object, case: "schemathesis.Case[Any]", _options: object) -> None:
    if "{id}" in case.path and re.fullmatch(r"[A-Za-z0-9][\w-]{0,127}", str(case.path_parameters.get("id"))):
        case.path_parameters["id"] = session_for(case.path)

    # It reuses ids from earlier answers. With these, it would lock itself out or clone from a made-up host.
    if case.body in own_token_ids:
        case.body = "unknown"
    if not isinstance(case.body, dict):
        return
    if case.body.get("id") == "default":
        case.body["id"] = "other"
    if str(case.body.get("workspaceId")).startswith("ws_"):
        case.body["workspaceId"] = "unknown"

    if isinstance(command := case.body.get("command"), str):
        case.body["command"] = f"echo {shlex.quote(command)}"
