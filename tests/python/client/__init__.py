"""The client with which all Python tests call Daybook.

deploy/tests links to this folder and runs on the system's Python, so use only the standard library here.
"""

from .api import Api, Json, Refused, Session, data_of
from .viewer import Viewer
from .waiting import TIMEOUT, until

__all__ = ["TIMEOUT", "Api", "Json", "Refused", "Session", "Viewer", "data_of", "until"]
