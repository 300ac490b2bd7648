"""The Python client's generated code: TypedDicts by datamodel-code-generator, and an overload for each
action."""

import json
import subprocess
import sys
from pathlib import Path

from spec import Action, Event, Spec

TOOLS = Path(sys.executable).parent
MODEL_OPTIONS = [
    "--input-file-type=jsonschema",
    "--output-model-type=typing.TypedDict",
    "--target-python-version=3.11",
    # Closed ones would need typing_extensions at run time.
    "--no-use-closed-typed-dict",
    # An inline type must never take the name of a defined one.
    "--naming-strategy=definitions-first",
    "--additional-imports=typing.Generic,typing.TypeVar",
    "--enum-field-as-literal=all",
    "--use-tuple-for-fixed-items",
    "--strict-nullable",
    "--skip-root-model",
    "--use-schema-description",
    "--use-inline-field-description",
    "--use-single-line-docstring",
    "--use-double-quotes",
    "--formatters=builtin",
    "--ignore-pyproject",
    '--custom-file-header="""The arguments and answers of all actions, and the events."""',
]

CLOUD_EVENT = """

_Type = TypeVar("_Type")
_Data = TypeVar("_Data")


class CloudEvent(EventAttributes, Generic[_Type, _Data]):
    type: _Type
    data: _Data

"""

ACTIONS_HEAD = '''"""The signatures of `call` and `items` for each action."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, overload

from . import types
from ._calls import Calls
'''

IMPLEMENTATIONS = {
    "call": '''\
    def call(self, action: str, argument: Any = None, *, idempotency_key: str | None = None) -> Any:
        """Calls an action, and returns its `data`."""
        return self.call_untyped(action, argument, idempotency_key=idempotency_key)
''',
    "items": '''\
    def items(self, action: str, argument: Any = None) -> Iterator[Any]:
        """The items of a list. Each page is fetched when it is reached."""
        return self.items_untyped(action, argument)
''',
}


def types(spec: Spec) -> str:
    command = [str(TOOLS / "datamodel-codegen"), *MODEL_OPTIONS]
    schema = json.dumps({"definitions": spec.definitions()})
    models = subprocess.check_output(command, input=schema, encoding="utf-8")
    of_sessions = [event_type(event) for event in spec.events if event.is_of_session]
    others = [event_type(event) for event in spec.events if not event.is_of_session]
    unions = [union("SessionEvent", of_sessions), union("Event", ["SessionEvent", *others])]
    return models.rstrip() + "\n" + CLOUD_EVENT + "".join(unions)


def event_type(event: Event) -> str:
    return f'CloudEvent[Literal["{event.type}"], {event.data}]'


def union(name: str, members: list[str]) -> str:
    return f"\n{name}: TypeAlias = (\n    " + "\n    | ".join(members) + "\n)\n"


def actions(spec: Spec) -> str:
    on_agent = "".join(f'    "{action.name}",\n' for action in spec.actions if action.is_on_agent)
    parts = [
        ACTIONS_HEAD,
        f"AGENT_ACTIONS = {{\n{on_agent}}}\n\n",
        calls_class("TenantActions", [action for action in spec.actions if not action.is_on_session]) + "\n",
        calls_class("SessionActions", [action for action in spec.actions if action.is_on_session]),
    ]
    return "\n".join(parts)


def calls_class(name: str, actions: list[Action]) -> str:
    text = f"class {name}(Calls):\n"
    for action in actions:
        text += overload("call", action, ", *, idempotency_key: str | None = ...", f"types.{action.answer}")
    text += IMPLEMENTATIONS["call"] + "\n"
    for action in actions:
        if action.item:
            text += overload("items", action, "", f"Iterator[types.{action.item}]")
    return text + IMPLEMENTATIONS["items"]


def overload(method: str, action: Action, options: str, result: str) -> str:
    kind = action.query if method == "items" else action.argument
    argument = f"argument: types.{kind}" + ("" if action.needs_argument else " = ...")
    return (
        "    @overload\n"
        f'    def {method}(self, action: Literal["{action.name}"], {argument}{options}) -> {result}:\n'
        f"        {json.dumps(action.summary)}\n"
    )
