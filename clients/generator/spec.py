"""Reads the OpenAPI and AsyncAPI files into what both clients need: actions, events, and a named JSON
Schema for each of their types."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ACTION_PATH = re.compile(r"/api/v2/(?P<session>session/\{id\}/)?(?P<agent>agent/main/)?(?P<name>\w+:\w+)")
DEFINITIONS = "#/definitions/"


@dataclass(frozen=True)
class Action:
    name: str
    summary: str
    is_on_session: bool
    is_on_agent: bool
    argument: str
    needs_argument: bool
    answer: str
    # The type of its items, if it answers with a page.
    item: str | None
    # The form of its argument that can take a cursor.
    query: str


@dataclass(frozen=True)
class Event:
    type: str
    data: str
    is_of_session: bool


class Spec:
    def __init__(self, docs: Path) -> None:
        openapi = read(docs / "openapi.json")
        asyncapi = read(docs / "asyncapi.json")
        self._definitions: dict[str, Json] = {}
        for document in (openapi, asyncapi):
            for name, schema in document["components"]["schemas"].items():
                self._define(name, schema)
        self.actions = self._read_actions(openapi)
        self.events = self._read_events(asyncapi)

    def definitions(self) -> dict[str, Json]:
        return dict(sorted(self._definitions.items()))

    def _read_actions(self, openapi: Json) -> list[Action]:
        actions = []
        for path, methods in openapi["paths"].items():
            if match := ACTION_PATH.fullmatch(path):
                actions.append(self._read_action(match, methods["post"]))
        return sorted(actions, key=lambda action: action.name)

    def _read_action(self, path: re.Match[str], operation: Json) -> Action:
        prefix = pascal_case(operation["operationId"].removeprefix("core_"))
        request = operation["requestBody"]["content"]["application/json"]["schema"]
        envelope = operation["responses"]["200"]["content"]["application/json"]["schema"]
        argument = self._name_of(request, f"{prefix}Argument")
        answer = self._name_of(envelope["properties"]["data"], f"{prefix}Answer")

        item = None
        answer_fields = self._definitions[answer].get("properties", {})
        if "has_more" in answer_fields:
            item = self._name_of(answer_fields["items"]["items"], f"{prefix}Item")

        argument_schema = self._definitions[argument]
        return Action(
            name=path["name"],
            summary=" ".join(f"{operation['summary']} {operation['description']}".split()),
            is_on_session=path["session"] is not None,
            is_on_agent=path["agent"] is not None,
            argument=argument,
            needs_argument=argument_schema.get("type") != "object" or "required" in argument_schema,
            answer=answer,
            item=item,
            query=self._object_among(argument),
        )

    def _read_events(self, asyncapi: Json) -> list[Event]:
        channels = asyncapi["channels"]
        events = {}
        for channel in channels.values():
            for key, message in channel["messages"].items():
                # A reference is to another channel's message.
                if "$ref" in message:
                    continue
                payload = message["payload"]
                self._define("EventAttributes", without_fields(payload, "type", "data"))
                events[key] = Event(
                    type=message["name"],
                    data=self._name_of(payload["properties"]["data"], f"{pascal_case(key)}Data"),
                    is_of_session=key in channels["sessions"]["messages"],
                )
        return sorted(events.values(), key=lambda event: event.type)

    def _object_among(self, name: str) -> str:
        for choice in self._definitions[name].get("anyOf", []):
            chosen = str(choice.get("$ref", "")).removeprefix(DEFINITIONS)
            if self._definitions.get(chosen, {}).get("type") == "object":
                return chosen
        return name

    def _name_of(self, schema: Json, name_if_inline: str) -> str:
        if "$ref" in schema:
            return str(schema["$ref"]).removeprefix(DEFINITIONS)
        self._define(name_if_inline, schema)
        return name_if_inline

    def _define(self, name: str, schema: Json) -> None:
        if self._definitions.setdefault(name, schema) != schema:
            raise SystemExit(f"The specs have two different types named {name}. Rename one of them.")


def read(file: Path) -> Json:
    text = file.read_text(encoding="utf-8").replace("#/components/schemas/", DEFINITIONS)
    document: Json = json.loads(text, object_hook=simplify)
    return document


def simplify(schema: Json) -> Json:
    """Says the same in the forms for which the generators write the plainest types."""
    if schema.get("type") in ("integer", ["integer", "null"]):
        schema.pop("format", None)
    # Or each use with a comment of its own would get a copy of the type.
    if "$ref" in schema and len(schema) > 1:
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    # json-schema-to-typescript would take a value of any type for an object.
    if isinstance(schema.get("description"), str) and schema.keys() <= {"description", "default"}:
        schema["tsType"] = "unknown"
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")
    # An enum with comments on its values comes as a union of small enums.
    choices = schema.get("oneOf", [])
    if choices and all(choice.get("type") == "string" and values_of(choice) for choice in choices):
        del schema["oneOf"]
        schema["type"] = "string"
        schema["enum"] = [value for choice in choices for value in values_of(choice)]
    return schema


def values_of(schema: Json) -> list[str]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", []))


def without_fields(schema: Json, *names: str) -> Json:
    return {
        **schema,
        "properties": {name: field for name, field in schema["properties"].items() if name not in names},
        "required": [name for name in schema["required"] if name not in names],
    }


def pascal_case(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.split(r"[._]", name))
