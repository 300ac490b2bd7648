"""The dashboard's queries and KEDA's, run by Prometheus's own engine. alerts.yaml tests the alerts."""

import json
import re
import tempfile
import unittest

import yaml

from client import Json
from harness import dashboard
from harness.chart import EVERYTHING, render
from harness.steps import CHART, run


def promtool(command: str, content: Json) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        yaml.safe_dump(content, file)
        run("promtool", command, "rules", file.name)


class Monitoring(unittest.TestCase):
    def test_the_dashboards_queries_parse(self) -> None:
        queries = [re.sub(r"\$__\w+", "5m", query) for query in dashboard.queries()]
        rules = [{"record": f"panel_{index}", "expr": query} for index, query in enumerate(queries)]
        promtool("check", {"groups": [{"name": "dashboard", "rules": rules}]})

    def test_the_chart_carries_both_files_unchanged(self) -> None:
        objects = render(EVERYTHING)
        alerts, panels = ((CHART / "files" / name).read_text() for name in ("alerts.yaml", "dashboard.json"))
        self.assertEqual(objects["PrometheusRule/daybook-metrics"]["spec"], yaml.safe_load(alerts))
        self.assertEqual(
            json.loads(objects["ConfigMap/daybook-metrics"]["data"]["daybook.json"]), json.loads(panels)
        )

    def test_the_service_monitor_selects_the_metrics_service_alone(self) -> None:
        objects = render(EVERYTHING)
        monitor = objects["ServiceMonitor/daybook-metrics"]
        wanted = monitor["spec"]["selector"]["matchLabels"].items()
        selected = [
            name
            for name in objects
            if "Service/" in name and wanted <= objects[name]["metadata"]["labels"].items()
        ]
        self.assertEqual(selected, ["Service/daybook-metrics"])
        self.assertEqual(monitor["metadata"]["labels"]["release"], "prometheus")

    def test_keda_counts_the_pools_waiting_and_running_sessions_and_its_spare_pods(self) -> None:
        [trigger] = render(EVERYTHING)["ScaledObject/daybook-runner-gpu"]["spec"]["triggers"]
        self.assertEqual(trigger["metadata"]["threshold"], "3")
        own = 'namespace="agents", pool="gpu"'
        others = {
            'daybook_runs{namespace="agents", pool="default"}': 50,
            'daybook_runs{namespace="b", pool="gpu"}': 50,
        }
        # An old leader's series lingers beside the new one's.
        waiting = {f'daybook_work_waiting{{{own}, adapter="claude", pod="{pod}"}}': 4 for pod in "ab"}
        running = {f'daybook_runs{{{own}, pod="{pod}"}}': 3 for pod in "cd"}
        # Two spare pods have six slots.
        for series, expected in (({}, 6), (waiting, 10), (running, 12), (waiting | running, 16)):
            inputs = [{"series": name, "values": str(value)} for name, value in (others | series).items()]
            query = {
                "expr": trigger["metadata"]["query"],
                "exp_samples": [{"labels": "{}", "value": expected}],
            }
            promtool(
                "test", {"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}]}
            )

    def test_a_pool_with_no_spare_pods_can_scale_to_zero(self) -> None:
        pool = {"existingSecret": "pool", "autoscaling": {"spare": 0, "minReplicas": 0}}
        scaled = render(EVERYTHING | {"pools": {"default": pool}})["ScaledObject/daybook-runner-default"]
        [trigger] = scaled["spec"]["triggers"]
        self.assertEqual((scaled["spec"]["minReplicaCount"], trigger["metadata"]["threshold"]), (0, "1"))
        query = {"expr": trigger["metadata"]["query"], "exp_samples": [{"labels": "{}", "value": 0}]}
        promtool("test", {"tests": [{"interval": "1m", "input_series": [], "promql_expr_test": [query]}]})
