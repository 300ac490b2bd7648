"""The ways in which a call can fail."""

from collections.abc import Sequence

from .types import Detail


class DaybookError(Exception):
    """The base of the errors of a call."""


class ApiError(DaybookError):
    """The server's own refusal. The first three digits of `code` are the HTTP status."""

    def __init__(self, code: int, message: str, details: Sequence[Detail] = (), request_id: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = list(details)
        self.request_id = request_id

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class UnreachableError(DaybookError):
    """No answer came, so a write may or may not have taken effect."""


class OverdueError(UnreachableError):
    """No answer came in time, though the gateway seems to be alive."""


class BadAnswerError(DaybookError):
    """What answered is not a gateway, or its answer cannot be read."""
