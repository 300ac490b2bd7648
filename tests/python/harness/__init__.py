"""Daybook as an outside program sees it: a `daybook dev` process, its HTTP API and its event feeds."""

from .api import Api, Json, Refused, Session
from .stack import DAYBOOK, REPOSITORY, SCRIPTED_AGENT, Stack, running_stack
from .waiting import PATIENCE, until

__all__ = [
    "DAYBOOK",
    "PATIENCE",
    "REPOSITORY",
    "SCRIPTED_AGENT",
    "Api",
    "Json",
    "Refused",
    "Session",
    "Stack",
    "running_stack",
    "until",
]
