"""The examples in docs/, done as a reader would.

A page's `sh` blocks run in order, in one shell, in a new git repository, with a dev stack of the page's own.
A block under `<!-- not run: WHY -->` is left out. Each line of a `text` block must be in the output of the
block before it, where ` ... ` stands for anything.
"""

import json
import re
import subprocess

import pytest

from harness import DAYBOOK, REPOSITORY, TIMEOUT, running_stack

DOCS = REPOSITORY / "docs"
PAGES = [
    "agents",
    "api",
    "checkpoints",
    "cli",
    "config",
    "events",
    "files",
    "mcp",
    "network",
    "operations",
    "plugins",
    "rules",
    "search",
    "steering",
    "tasks",
    "terminals",
    "webhooks",
]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEW_REPOSITORY = """
    git config --global user.name Ada && git config --global user.email ada@example.com
    git init --quiet && echo Helo > README.md && git add . && git commit --quiet --message Begin
"""


def read(page):
    return (DOCS / f"{page}.md").read_text()


def blocks(page, *languages):
    found = BLOCK.findall(read(page))
    return [(language, body) for left_out, language, body in found if language in languages and not left_out]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)])


@pages_with("sh")
def test_the_commands_work_and_print_what_is_shown(page, tmp_path):
    steps = []
    for language, body in blocks(page, "sh", "text"):
        if language == "sh":
            steps.append((body, []))
        else:
            steps[-1][1].extend(body.splitlines())
    script = NEW_REPOSITORY + "".join(f"{commands}printf '\\0'\n" for commands, _ in steps)
    (project := tmp_path / "project").mkdir()

    with running_stack(tmp_path, "") as stack:
        # As for a reader, the CLI finds the dev stack by itself.
        path, data = f"{DAYBOOK.parent}:{stack.env['PATH']}", tmp_path / "data"
        env = {"PATH": path, "HOME": stack.home, "DAYBOOK_DATA_DIR": data}
        shell = ["bash", "-euxo", "pipefail", "-c", script]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "timeout": TIMEOUT}
        ran = subprocess.run(shell, cwd=project, env=env, text=True, **options)

    assert ran.returncode == 0, ran.stdout
    for (_, shown), output in zip(steps, ran.stdout.split("\0")[:-1], strict=True):
        for line in shown:
            assert re.search(".*".join(map(re.escape, re.split(r" \.\.\. ?", line))), output), line


@pages_with("toml")
def test_a_stack_starts_with_each_configuration(page, tmp_path):
    for _, config in blocks(page, "toml"):
        with running_stack(tmp_path, config) as stack:
            assert "demo" in [each["adapter"] for each in stack.api.call("adapters:list")]


@pages_with("json")
def test_the_json_is_valid(page):
    for _, body in blocks(page, "json"):
        assert json.loads(body)


def test_every_error_code_and_event_type_is_explained():
    errors = json.loads((DOCS / "openapi.json").read_text())["components"]["responses"]["Error"]
    codes = set(re.findall(r"^- (\d{5}):", errors["description"], re.MULTILINE))
    types = set(re.findall(r'"const": "daybook\.([a-zA-Z.]+)"', (DOCS / "asyncapi.json").read_text()))

    assert codes == set(re.findall(r"\b[45]\d{4}\b", read("api")))
    assert types
    assert types - set(re.findall(r"`([a-zA-Z.]+)`", read("events"))) == set()


def anchors(file):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", file.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    broken = []
    for file in [REPOSITORY / "README.md", *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
            target = file.parent / path if path else file
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{file.name}: {path}#{anchor}")

    assert not broken, "\n".join(broken)
