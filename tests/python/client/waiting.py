"""Waits for a condition, never for a fixed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Seconds. Enough for a real agent or a pod to start on a busy machine.
TIMEOUT = 120


def until(what: str, probe: Callable[[], T | None], seconds: float = TIMEOUT) -> T:
    """Returns the first true value that the probe gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}")
        time.sleep(0.05)
    return value
