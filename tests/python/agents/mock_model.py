"""A scripted model server. It speaks OpenAI Chat and Responses, Anthropic Messages and Gemini.

The last @@VERB_tag marker in the conversation picks the reply:

    SAY       a short text
    SLOW      300 chunks, ten a second
    RECALL    a list of every marker that the model can see
    FAIL      HTTP 401. LIMITED is a 429, OVERLOADED a 503, and FULL the 400 of a full context.
    SUBAGENT  a call that starts a subagent, whose prompt is @@TOOL_sub
    TOOL      a shell call that writes made_TAG.txt
    RUN       a shell call of the command that TAG spells in hexadecimal
    PATCH     as RUN, but asking for no more rights, which is how Codex takes an `apply_patch`
    FETCH     a call to the agent's own tool for web pages, for the URL that TAG spells in hexadecimal
    ENV       a shell call that writes the keys of every process it can read to env_TAG.txt, in hexadecimal
    BIG       a shell call with 3 MB of output
    EXIT      a shell call that prints two lines and exits with 3
    READ      a call to the agent's own file tool that reads TAG.txt in the directory that is the next word
    REPLACE   the same, to replace a word that TAG.txt does not hold
    SKILL     a call to the agent's own tool for skills, for the skill TAG
    PING      a call to the MCP tool plugin_ping
    EDIT      a call to the agent's own file tool that writes edited_TAG.txt in the directory that is the next
              word: @@EDIT_a /srv/workspace
    GOAL      a call to the MCP tool declare_goal, declaring the goal complete
    DELEGATE  a call to the MCP tool remote_session_create, with the title TAG and the prompt `say TAG`

Every streamed reply reports 100 input tokens, 40 of them cached, and 10 output tokens.
"""

import contextlib
import json
import re
import ssl
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from network.private import QuietHandler, WebServer

Json = dict[str, Any]
Event = tuple[str | None, Json | str]  # A server-sent event's name and data.

INPUT_TOKENS = 100
CACHED_TOKENS = 40
OUTPUT_TOKENS = 10
TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS

MARKER = re.compile(r"@@(?P<verb>[A-Z]+)_(?P<tag>\w+)(?: +(?P<path>/[^\s\"\\]*))?")
TOOL_RESULT = re.compile(r'"tool_result"|_call_output"|"functionResponse"|"role": "tool"')
SHELL_TOOLS = ("bash", "Bash", "run_shell_command", "exec_command", "shell_command", "shell")
WRITE_TOOLS = ("write", "Write", "write_file")
READ_TOOLS = ("read", "Read", "read_file")
REPLACE_TOOLS = ("edit", "Edit", "replace")
FETCH_TOOLS = ("webfetch", "WebFetch", "web_fetch")
SKILL_TOOLS = ("skill", "Skill", "activate_skill")
ERRORS = {
    "FAIL": (401, "authentication_error"),
    "LIMITED": (429, "rate_limit_error"),
    "OVERLOADED": (503, "overloaded_error"),
    "FULL": (400, "context_length_exceeded"),
}
SHELL_COMMANDS = {
    "TOOL": "touch made_{tag}.txt && echo tool-ran-{tag}",
    "ENV": "cat /proc/[0-9]*/environ | grep -azi -e key -e token | sort -zu | od -An -v -tx1 > env_{tag}.txt",
    "EXIT": "sh -c 'echo out-$0; echo err-$0 >&2; exit 3' {tag}",
    "BIG": "touch big.txt && python3 -c \"print(('x'*99+chr(10))*30000)\"",
}


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: frozenset[str]
    namespace: str | None = None  # The Responses API groups an MCP server's tools.


@dataclass(frozen=True)
class Call:
    tool: Tool
    arguments: Json


@dataclass(frozen=True)
class Reply:
    chunks: list[str]
    call: Call | None = None
    seconds_per_chunk: float = 0
    error: tuple[int, str] | None = None  # Its status and its type.

    def paced_chunks(self) -> Iterator[str]:
        for chunk in self.chunks:
            yield chunk
            time.sleep(self.seconds_per_chunk)


def offered_tools(request: Json) -> Iterator[Tool]:
    for entry in request.get("tools") or []:
        namespace = entry["name"] if entry.get("type") == "namespace" else None
        functions = entry.get("functionDeclarations") or entry.get("tools") or [entry.get("function", entry)]
        for function in functions:
            schema = (
                function.get("parameters")
                or function.get("input_schema")
                or function.get("parametersJsonSchema")
                or {}
            )
            yield Tool(function.get("name", ""), frozenset(schema.get("properties", {})), namespace)


def call_with(tool: Tool, **candidates: object) -> Call:
    """Calls the tool with those of the candidate arguments that it takes."""
    return Call(tool, {name: value for name, value in candidates.items() if name in tool.parameters})


def shell_call(shell: Tool, command: str, *, escalate: bool = True) -> Call:
    escalation = {"sandbox_permissions": "require_escalated", "justification": "mock step"}
    return call_with(
        shell,
        cmd=command,
        command=command,
        description="mock step",
        is_background=False,
        yield_time_ms=30_000,
        **(escalation if escalate else {}),
    )


def edit_call(tools: list[Tool], shell: Tool, tag: str, directory: str) -> Call:
    path = PurePosixPath(directory, f"edited_{tag}.txt")
    content = f"edited-{tag}\n"
    for tool in tools:
        if tool.name in WRITE_TOOLS:
            return call_with(tool, file_path=str(path), filePath=str(path), content=content)
    # Codex offers an unknown model no file tool, but turns this command into an edit without running a shell.
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch\n"
    return shell_call(shell, f"apply_patch <<'EOF'\n{patch}EOF\n", escalate=False)


def file_call(tools: list[Tool], shell: Tool, verb: str, path: str) -> Call:
    for tool in tools:
        if tool.name in (READ_TOOLS if verb == "READ" else REPLACE_TOOLS):
            texts = {"old_string": "absent", "oldString": "absent", "new_string": "new", "newString": "new"}
            return call_with(tool, file_path=path, filePath=path, instruction="mock step", **texts)
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-absent\n+new\n*** End Patch\n"
    command = f"cat {path}" if verb == "READ" else f"apply_patch <<'EOF'\n{patch}EOF\n"
    return shell_call(shell, command, escalate=False)


def fetch_call(tools: list[Tool], url: str) -> Call | None:
    arguments = {"url": url, "prompt": f"Sum up {url}", "format": "text"}
    return next((call_with(tool, **arguments) for tool in tools if tool.name in FETCH_TOOLS), None)


def skill_call(tools: list[Tool], name: str) -> Call | None:
    return next((call_with(tool, name=name, skill=name) for tool in tools if tool.name in SKILL_TOOLS), None)


def mcp_call(tools: list[Tool], name: str, **arguments: object) -> Call | None:
    """Each agent puts the server's name in front of the tool's in its own way."""
    return next((Call(tool, arguments) for tool in tools if tool.name.endswith(name)), None)


def subagent_call(tools: list[Tool]) -> Call | None:
    for tool in tools:
        if tool.name in ("Agent", "Task", "task"):
            kind = "general" if tool.name == "task" else "general-purpose"
            return call_with(
                tool,
                description="Make a file",
                prompt="@@TOOL_sub",
                subagent_type=kind,
                run_in_background=False,
            )
    return None


def plan_reply(request: Json) -> Reply:
    history = request.get("messages") or request.get("input") or request.get("contents") or ""
    conversation = json.dumps(history, ensure_ascii=False)
    markers = list(MARKER.finditer(conversation))
    tools = list(offered_tools(request))
    shell = next((tool for name in SHELL_TOOLS for tool in tools if tool.name == name), None)
    if not markers or not shell:  # A side request, for a title, a route or a summary.
        return Reply(["Mock title"])

    marker = markers[-1]
    verb, tag = marker["verb"], marker["tag"]
    call: Call | None
    if verb in SHELL_COMMANDS:
        call = shell_call(shell, SHELL_COMMANDS[verb].format(tag=tag))
    elif verb in ("RUN", "PATCH"):
        call = shell_call(shell, bytes.fromhex(tag).decode(), escalate=verb == "RUN")
    elif verb == "FETCH":
        call = fetch_call(tools, bytes.fromhex(tag).decode())
    elif verb == "EDIT":
        call = edit_call(tools, shell, tag, marker["path"])
    elif verb in ("READ", "REPLACE"):
        call = file_call(tools, shell, verb, f"{marker['path']}/{tag}.txt")
    elif verb == "SKILL":
        call = skill_call(tools, tag)
    elif verb == "PING":
        call = mcp_call(tools, "plugin_ping")
    elif verb == "GOAL":
        call = mcp_call(tools, "declare_goal", status="complete", reason="mock")
    elif verb == "DELEGATE":
        call = mcp_call(tools, "remote_session_create", title=tag, prompt=f"say {tag}")
    elif verb == "SUBAGENT":
        call = subagent_call(tools)
    elif verb == "SLOW":
        return Reply([f"tick{index} " for index in range(300)], seconds_per_chunk=0.1)
    elif verb == "RECALL":
        seen = dict.fromkeys(f"{each['verb']}-{each['tag']}" for each in markers)
        return Reply(["seen: " + ",".join(seen)])
    elif verb in ERRORS:
        return Reply([], error=ERRORS[verb])
    else:
        return Reply(["Hello ", "from ", "mock."])

    if TOOL_RESULT.search(conversation, marker.end()):
        return Reply(["Tool ", "finished."])
    return Reply(["Running a tool."], call) if call else Reply(["No such tool."])


def chat_events(reply: Reply, reply_id: str) -> Iterator[Event]:
    def event(delta: Json, finish_reason: str | None = None, **extra: object) -> Event:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        header = {"id": reply_id, "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        return None, {**header, "choices": [choice], **extra}

    for chunk in reply.paced_chunks():
        yield event({"role": "assistant", "content": chunk})
    if reply.call:
        function = {"name": reply.call.tool.name, "arguments": json.dumps(reply.call.arguments)}
        call = {"index": 0, "id": f"call_{reply_id}", "type": "function", "function": function}
        yield event({"tool_calls": [call]})
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": TOTAL_TOKENS,
    }
    yield event({}, "tool_calls" if reply.call else "stop", usage=usage)
    yield None, "[DONE]"


def responses_events(reply: Reply, reply_id: str) -> Iterator[Event]:
    def event(kind: str, **fields: object) -> Event:
        return f"response.{kind}", {"type": f"response.{kind}", **fields}

    message: Json = {"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": []}
    yield event("created", response={"id": reply_id})
    yield event("output_item.added", output_index=0, item=message)
    for chunk in reply.paced_chunks():
        yield event("output_text.delta", item_id=message["id"], output_index=0, content_index=0, delta=chunk)
    content = [{"type": "output_text", "text": "".join(reply.chunks)}]
    yield event("output_item.done", output_index=0, item={**message, "content": content})
    if reply.call:
        call = {
            "type": "function_call",
            "id": f"fc_{reply_id}",
            "call_id": f"call_{reply_id}",
            "name": reply.call.tool.name,
            "arguments": json.dumps(reply.call.arguments),
        }
        if reply.call.tool.namespace:
            call["namespace"] = reply.call.tool.namespace
        yield event("output_item.done", output_index=1, item=call)
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": TOTAL_TOKENS,
    }
    yield event("completed", response={"id": reply_id, "usage": usage})


def anthropic_events(reply: Reply, reply_id: str) -> Iterator[Event]:
    def event(kind: str, **fields: object) -> Event:
        return kind, {"type": kind, **fields}

    usage = {
        "input_tokens": INPUT_TOKENS - CACHED_TOKENS,  # Only this API leaves cached tokens out of the input.
        "cache_read_input_tokens": CACHED_TOKENS,
        "output_tokens": 1,
    }
    header = {"id": f"msg_{reply_id}", "type": "message", "role": "assistant", "model": "mock"}
    yield event("message_start", message={**header, "content": [], "stop_reason": None, "usage": usage})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for chunk in reply.paced_chunks():
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": chunk})
    yield event("content_block_stop", index=0)
    if reply.call:
        block = {"type": "tool_use", "id": f"toolu_{reply_id}", "name": reply.call.tool.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.call.arguments)}
        yield event("content_block_start", index=1, content_block=block)
        yield event("content_block_delta", index=1, delta=delta)
        yield event("content_block_stop", index=1)
    stop_reason = "tool_use" if reply.call else "end_turn"
    yield event("message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": OUTPUT_TOKENS})
    yield event("message_stop")


def gemini_response(part: Json, **extra: object) -> Json:
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, **extra}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": TOTAL_TOKENS,
        },
    }


def gemini_events(reply: Reply, _reply_id: str) -> Iterator[Event]:
    for chunk in reply.paced_chunks():
        yield None, gemini_response({"text": chunk})
    last_part: Json = {"text": ""}
    if reply.call:
        last_part = {"functionCall": {"name": reply.call.tool.name, "args": reply.call.arguments}}
    yield None, gemini_response(last_part, finishReason="STOP")


def dialect_for(path: str) -> Callable[[Reply, str], Iterator[Event]]:
    if "/chat/completions" in path:
        return chat_events
    if "/responses" in path:
        return responses_events
    if "/messages" in path:
        return anthropic_events
    return gemini_events


# Valid as both an Anthropic message and an OpenAI chat completion.
UNSTREAMED_RESPONSE: Json = {
    "id": "mock",
    "type": "message",
    "role": "assistant",
    "model": "mock",
    "usage": {"input_tokens": 1, "output_tokens": 1, "prompt_tokens": 1, "completion_tokens": 1},
    "stop_reason": "end_turn",
    "content": [{"type": "text", "text": "ok"}],
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}],
}


class Handler(QuietHandler):
    server: "MockModel"

    def send_json(self, body: Json, status: int = 200) -> None:
        self.send_text(json.dumps(body), status)

    def send_events(self, events: Iterable[Event]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(OSError):  # An agent hangs up when its turn is cancelled.
            for name, data in events:
                name_line = f"event: {name}\n" if name else ""
                text = data if isinstance(data, str) else json.dumps(data)
                self.wfile.write(f"{name_line}data: {text}\n\n".encode())

    def do_HEAD(self) -> None:
        self.send_response(200)
        self.end_headers()

    def do_GET(self) -> None:
        self.send_json({"object": "list", "data": [{"id": "mock", "object": "model"}], "models": []})

    def do_POST(self) -> None:
        body = self.read_body()
        self.server.requests.append(f"{self.headers}{body}")
        request = json.loads(body or "{}")
        reply = plan_reply(request)
        if "count_tokens" in self.path or "countTokens" in self.path:
            self.send_json({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
        elif reply.error:
            status, kind = reply.error
            code = kind if status == 400 else status
            self.send_json({"error": {"type": kind, "code": code, "message": kind}}, status)
        elif ":generateContent" in self.path:
            self.send_json(gemini_response({"text": "{}"}, finishReason="STOP"))
        elif request.get("stream") or ":streamGenerateContent" in self.path:
            self.send_events(dialect_for(self.path)(reply, uuid.uuid4().hex[:12]))
        else:
            self.send_json(UNSTREAMED_RESPONSE)


class MockModel(WebServer):
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(host, port, Handler, tls)
        self.requests: list[str] = []  # Each with its headers.

    def requests_with(self, *texts: str) -> list[str]:
        return [request for request in self.requests if all(text in request for text in texts)]
