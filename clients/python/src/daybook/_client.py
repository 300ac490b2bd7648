"""The client, which acts on a tenant."""

import os

from ._actions import TenantActions
from ._retry import Timeouts
from ._session import Session
from ._transport import Transport
from .types import NewSession


class Client(TenantActions):
    """It keeps no connection open, so it needs no closing, and threads may share it."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        on_behalf_of: str | None = None,
        timeout: float = 36 * 60,
        retry_timeout: float = 30,
        silence_timeout: float = 40,
        probe_timeout: float = 10,
    ) -> None:
        """Times are in seconds.

        Args:
            url: The default is `DAYBOOK_URL`.
            token: The default is `DAYBOOK_TOKEN`.
            on_behalf_of: The person to record as the actor. The token needs the scope `delegate`.
            timeout: For a call with all its attempts. The default is enough for the slowest action.
            retry_timeout: How long to keep trying through an outage, from the first failure.
            silence_timeout: A stream, or a call beyond its `waitMs`, that is silent for this long is sent
                again. On a stream, the server sends something at least every 15 seconds.
            probe_timeout: While a call waits, how long the gateway has to answer `/healthz`.
        """
        url = given_or_variable(url, "url", "DAYBOOK_URL")
        token = given_or_variable(token, "token", "DAYBOOK_TOKEN")
        timeouts = Timeouts(total=timeout, retry=retry_timeout, silence=silence_timeout, probe=probe_timeout)
        super().__init__(Transport(url, token, on_behalf_of, timeouts))

    def session(self, id: str) -> Session:
        """A session that exists already. This sends no request."""
        return Session(self._transport, id)

    def create_session(self, settings: NewSession | None = None) -> Session:
        """Creates a session, or resumes the one with the `id` in the settings."""
        return self.session(self.call("sessions:create", settings or {})["id"])


def given_or_variable(given: str | None, name: str, variable: str) -> str:
    value = os.environ.get(variable) if given is None else given
    if not value:
        raise ValueError(f"the client has no {name}: pass one, or set {variable}")
    return value
