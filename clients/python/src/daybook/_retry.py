"""Tries a request again while the server is unreachable, unavailable or slow."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ._errors import ApiError, DaybookError, OverdueError, UnreachableError

T = TypeVar("T")

UNAVAILABLE = 50301
# Seconds, before jitter adds up to as much again.
FIRST_DELAY = 0.05
LONGEST_DELAY = 0.5
DELAY_GROWTH = 1.3


@dataclass(frozen=True)
class Timeouts:
    """In seconds. `Client` explains each."""

    total: float
    retry: float
    silence: float
    probe: float


def retry(timeouts: Timeouts, attempt: Callable[[float], T], wait: float = 0) -> T:
    """`attempt` is told how long the server may be silent. `wait` is how long it was asked to be."""
    deadline = time.monotonic() + timeouts.total
    remaining = timeouts.total
    answer_time = timeouts.silence + wait
    first_failure = None
    delay = FIRST_DELAY
    while True:
        try:
            return attempt(min(answer_time, remaining))
        except DaybookError as error:
            if not is_transient(error):
                raise
            if isinstance(error, OverdueError):
                # The action may be slow by right, or a load balancer may have sent it to a frozen gateway
                # and the probes to another. A repeat with more time serves both.
                answer_time *= 2
                first_failure = None
            else:
                first_failure = first_failure or time.monotonic()
                if time.monotonic() - first_failure >= timeouts.retry:
                    raise
            pause(delay)
            delay = min(delay * DELAY_GROWTH, LONGEST_DELAY)
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                raise


def is_transient(error: DaybookError) -> bool:
    return isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.code == UNAVAILABLE)


def pause(delay: float = FIRST_DELAY) -> None:
    """Has jitter, because all of a gateway's callers lose it at the same moment."""
    time.sleep(random.uniform(delay, 2 * delay))
