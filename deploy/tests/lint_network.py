"""What the chart's NetworkPolicies allow, worked out from their text. Nothing here opens a connection."""

import unittest
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from client import Json
from harness.chart import BUNDLED, EVERYTHING, pods, render

NAMESPACE = "agents"


@dataclass
class Peer:
    address: str
    # None outside the cluster.
    namespace: str | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def matches(self, rule: Json) -> bool:
        if block := rule.get("ipBlock"):
            ranges = [block["cidr"], *block.get("except", [])]
            within, *excepted = (ip_address(self.address) in ip_network(each) for each in ranges)
            return within and not any(excepted)
        if self.namespace is None:
            return False
        own_namespace = {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}
        in_namespace = selects(
            rule.get("namespaceSelector", own_namespace), {"kubernetes.io/metadata.name": self.namespace}
        )
        return in_namespace and selects(rule.get("podSelector", {}), self.labels)


def selects(selector: Json, labels: dict[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in selector.get("matchLabels", {}).items())


class Network:
    def __init__(self, values: Json) -> None:
        self.objects = render(values)

    def pod(self, workload: str) -> Peer:
        return Peer("10.244.0.9", NAMESPACE, pods(self.objects)[workload]["metadata"]["labels"])

    def allows(self, pod: Peer, direction: str, other: Peer, port: int | str) -> bool:
        specs = [found["spec"] for found in self.objects.values() if found["kind"] == "NetworkPolicy"]
        own = [
            s
            for s in specs
            if direction.title() in s["policyTypes"] and selects(s["podSelector"], pod.labels)
        ]
        peers = "to" if direction == "egress" else "from"
        return not own or any(
            (not rule.get(peers) or any(map(other.matches, rule[peers])))
            and (not rule.get("ports") or port in [each["port"] for each in rule["ports"]])
            for spec in own
            for rule in spec.get(direction, [])
        )


class Policies(unittest.TestCase):
    def test_runners_reach_nats_dns_and_the_web_but_no_database_or_metadata(self) -> None:
        for values in (BUNDLED, EVERYTHING):
            network = Network(values)
            runner = network.pod("Deployment/daybook-runner-default")
            servers = Network(BUNDLED)
            cases = [
                (servers.pod("StatefulSet/daybook-nats"), 4222, True),
                (Peer("10.244.0.2", "kube-system"), 53, True),
                (Peer("203.0.113.7"), 443, True),
                (Peer("2001:db8::7"), 443, True),
                (Peer("10.244.0.3", "monitoring"), 4318, values is EVERYTHING),
                (servers.pod("StatefulSet/daybook-postgres"), 5432, False),
                (servers.pod("StatefulSet/daybook-nats"), 8222, False),
                (servers.pod("Deployment/daybook-gateway"), 7411, False),
                (Peer("10.0.5.5"), 5432, False),
                (Peer("203.0.113.7"), 5432, False),
                (Peer("10.96.0.1"), 443, False),
                (Peer("169.254.169.254"), 80, False),
                (Peer("100.100.100.200"), 80, False),
                (Peer("168.63.129.16"), 80, False),
                (Peer("fd00:ec2::254"), 80, False),
            ]
            for peer, port, expected in cases:
                with self.subTest(peer=peer, port=port):
                    self.assertEqual(network.allows(runner, "egress", peer, port), expected)

    def test_a_pools_own_rule_opens_nothing_for_another(self) -> None:
        network = Network(EVERYTHING)
        for pool, expected in (("gpu", True), ("default", False)):
            runner = network.pod(f"Deployment/daybook-runner-{pool}")
            self.assertEqual(network.allows(runner, "egress", Peer("10.1.2.3"), 22), expected)

    def test_only_the_gateway_and_the_projector_reach_the_bundled_postgres(self) -> None:
        network = Network(BUNDLED)
        postgres = network.pod("StatefulSet/daybook-postgres")
        allowed = [
            name
            for name in pods(network.objects)
            if network.allows(postgres, "ingress", network.pod(name), 5432)
        ]
        self.assertEqual(allowed, ["Deployment/daybook-gateway", "Deployment/daybook-projector"])

    def test_a_gateway_reaches_an_identity_provider_at_a_private_address_and_a_runner_does_not(self) -> None:
        network = Network(EVERYTHING)
        for workload, expected in (("gateway", True), ("runner-default", False)):
            pod = network.pod(f"Deployment/daybook-{workload}")
            self.assertEqual(network.allows(pod, "egress", Peer("10.0.7.7"), 443), expected)

    def test_the_api_is_open_and_the_metrics_stay_in_the_cluster(self) -> None:
        network = Network(BUNDLED)
        gateway, outside = network.pod("Deployment/daybook-gateway"), Peer("203.0.113.7")
        self.assertTrue(network.allows(gateway, "ingress", outside, "http"))
        self.assertFalse(network.allows(gateway, "ingress", outside, "metrics"))
        self.assertTrue(network.allows(gateway, "ingress", Peer("10.244.0.3", "monitoring"), "metrics"))
