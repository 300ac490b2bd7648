"""A typed client for the Daybook API. It repeats a request that may not have arrived, under one idempotency
key, and resumes an event stream where it broke."""

from . import types
from ._client import Client
from ._errors import ApiError, BadAnswerError, DaybookError, UnreachableError
from ._events import EventStream
from ._session import Session

__all__ = [
    "ApiError",
    "BadAnswerError",
    "Client",
    "DaybookError",
    "EventStream",
    "Session",
    "UnreachableError",
    "types",
]
