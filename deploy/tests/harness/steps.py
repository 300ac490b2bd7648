"""Running commands and reporting progress."""

import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
CHART = REPOSITORY / "deploy/helm/daybook"
FIXTURES = REPOSITORY / "deploy/tests/fixtures"
STARTED = time.monotonic()


class Failed(Exception):
    """A command did not exit with 0. The message has all that it printed."""


def passed(what: str) -> None:
    print(f"ok {time.monotonic() - STARTED:4.0f}s  {what}", flush=True)


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Returns its stdout."""
    done = subprocess.run(command, input=stdin, env=env, text=True, capture_output=True, timeout=900)
    if done.returncode != 0:
        raise Failed(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def failure_of(step: Callable[[], object]) -> str:
    """For a command that must fail: returns what it printed."""
    try:
        step()
    except Failed as failure:
        return str(failure)
    raise AssertionError("a command succeeded that should have failed")
