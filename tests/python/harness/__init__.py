"""Daybook as an outside program sees it: a `daybook dev` process, its HTTP API and its event feeds."""

from client import TIMEOUT, Api, Json, Refused, Session, Viewer, until

from .stack import DAYBOOK, PYTHON_CLIENT, REPOSITORY, SCRIPTED_AGENT, Stack, running_stack

# The console's tests know it by this name.
PATIENCE = TIMEOUT

__all__ = [
    "DAYBOOK",
    "PATIENCE",
    "PYTHON_CLIENT",
    "REPOSITORY",
    "SCRIPTED_AGENT",
    "TIMEOUT",
    "Api",
    "Json",
    "Refused",
    "Session",
    "Stack",
    "Viewer",
    "running_stack",
    "until",
]
