"""The TypeScript client's generated code: interfaces by json-schema-to-typescript, and tables of the
actions."""

import json
import re
import subprocess
from pathlib import Path

from spec import DEFINITIONS, Action, Event, Spec

PACKAGE = Path(__file__).resolve().parents[1] / "typescript"
MODEL_OPTIONS = [
    # Or a misspelt field would pass as `unknown`.
    "--no-additionalProperties",
    "--bannerComment=",
    "--style.printWidth=120",
]
FIELD_KEYWORDS = {"properties", "patternProperties"}

CLOUD_EVENT = """
export interface CloudEvent<Type, Data> extends EventAttributes {
  type: Type;
  data: Data;
}
"""


def types(spec: Spec) -> str:
    of_sessions = [event_type(event) for event in spec.events if event.is_of_session]
    others = [event_type(event) for event in spec.events if not event.is_of_session]
    unions = [union("SessionEvent", of_sessions), union("Event", ["SessionEvent", *others])]
    return "\n" + models(spec) + CLOUD_EVENT + "".join(unions)


def models(spec: Spec) -> str:
    definitions = spec.definitions()
    for name, schema in definitions.items():
        # An interface with no fields would admit any value.
        if schema.get("additionalProperties") is False and not schema.keys() & FIELD_KEYWORDS:
            definitions[name] = {**schema, "tsType": "Record<string, never>"}
    # The generator writes only what the root refers to. The root itself is then dropped.
    uses = {name: {"$ref": DEFINITIONS + name} for name in definitions}
    root = {"title": "SpecRoot", "type": "object", "properties": uses, "definitions": definitions}
    command = [str(PACKAGE / "node_modules/.bin/json2ts"), *MODEL_OPTIONS]
    text = subprocess.check_output(command, input=json.dumps(root), encoding="utf-8", cwd=PACKAGE)
    return re.sub(r"^export interface SpecRoot \{\n.*?^\}\n", "", text, flags=re.DOTALL | re.MULTILINE)


def event_type(event: Event) -> str:
    return f'CloudEvent<"{event.type}", {event.data}>'


def union(name: str, members: list[str]) -> str:
    return f"\nexport type {name} =" + "".join(f"\n  | {member}" for member in members) + ";\n"


def actions(spec: Spec) -> str:
    on_agent = "".join(f'  "{action.name}",\n' for action in spec.actions if action.is_on_agent)
    parts = [
        '\nimport type * as types from "./types.js";\n',
        f"export const AGENT_ACTIONS: ReadonlySet<string> = new Set([\n{on_agent}]);\n",
        table("TenantActions", [action for action in spec.actions if not action.is_on_session]),
        table("SessionActions", [action for action in spec.actions if action.is_on_session]),
    ]
    return "\n".join(parts)


def table(name: str, actions: list[Action]) -> str:
    text = f"export interface {name} {{\n"
    for action in actions:
        optional = "" if action.needs_argument else "?"
        fields = [f"argument{optional}: types.{action.argument}", f"answer: types.{action.answer}"]
        if action.item:
            fields.append(f"item: types.{action.item}")
        summary = action.summary.replace("*/", "*\\/")
        text += f'  /** {summary} */\n  "{action.name}": {{ {"; ".join(fields)} }};\n'
    return text + "}\n"
