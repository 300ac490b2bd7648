"""What all Python tests add to the client in clients/python.

deploy/tests links to both and runs on the system's Python, so use only that and the standard library here.
"""

from .api import Api, Json, Refused, Session, data_of
from .viewer import Viewer
from .waiting import TIMEOUT, until

__all__ = ["TIMEOUT", "Api", "Json", "Refused", "Session", "Viewer", "data_of", "until"]
