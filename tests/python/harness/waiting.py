"""Waits for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Seconds. Enough for a real agent to start on a busy machine.
PATIENCE = 90


def until(what: str, probe: Callable[[], T | None]) -> T:
    """Returns the first true value that the probe gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)
    return value
