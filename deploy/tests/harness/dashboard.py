"""The queries of the dashboard."""

import json

from .steps import CHART


def queries() -> list[str]:
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]
