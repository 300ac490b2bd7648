"""The chart as `helm template` renders it."""

import json

import yaml

from client import Json

from .steps import CHART, run

BUNDLED: Json = {"bundled": {"enabled": True}}
EXTERNAL: Json = {"existingSecret": "services", "pools": {"default": {"existingSecret": "pool"}}}
OIDC: Json = {
    "issuer": "https://login.example.com",
    "client_id": "daybook",
    "parameters": {"prompt": "select_account"},
    "grants": [
        {"group": 'R&D "core"', "tenant": "research", "scopes": ["read", "write"]},
        {"email_domain": "example.com", "tenant": "default", "scopes": ["read"]},
    ],
}
EVERYTHING: Json = {
    "existingSecret": "services",
    "caSecret": "ca",
    "nats": {"login": "creds", "clientCertificate": True, "tlsFirst": True},
    "objectStore": {"url": "s3://bucket/prefix", "endpoint": "https://s3.test", "existingSecret": "objects"},
    "otlpEndpoint": "http://collector:4318",
    "oidc": {"existingSecret": "provider"},
    "config": {
        "hosts": ["other.example.com"],
        "oidc": OIDC,
        "events": {"replicas": 3, "max_bytes": 50 * 2**30},
        "runner": {"idle_timeout": "5m"},
        "adapters": {"mine": {"command": ["/opt/mine", "--acp"], "files": {".mine/a.json": "/etc/<a>"}}},
    },
    "pod": {"env": [{"name": "DAYBOOK_LOG", "value": "debug"}], "nodeSelector": {"zone": "a"}},
    "poolDefaults": {"autoscaling": {"enabled": True}},
    "pools": {
        "default": {"existingSecret": "pool", "replicas": 0, "autoscaling": {"enabled": False}},
        "gpu": {
            "existingSecret": "gpu",
            "maxRuns": 3,
            "drainSeconds": 1800,
            "config": {"runner": {"sandboxes": ["landlock"]}},
            "egress": [{"to": [{"ipBlock": {"cidr": "10.1.2.3/32"}}], "ports": [{"port": 22}]}],
            "pod": {"envFrom": [{"secretRef": {"name": "keys"}}], "runtimeClassName": "nvidia"},
        },
    },
    "ingress": {"enabled": True, "host": "daybook.example.com", "tlsSecret": "web"},
    "monitoring": {
        "serviceMonitor": True,
        "alerts": True,
        "dashboard": True,
        "labels": {"release": "prometheus"},
        "prometheusUrl": "http://prometheus:9090",
    },
}


def render(values: Json, release: str = "daybook") -> dict[str, Json]:
    """Each object, by KIND/NAME."""
    text = run(
        "helm", "template", release, CHART, "--namespace=agents", "--values=-", stdin=json.dumps(values)
    )
    objects = [found for found in yaml.safe_load_all(text) if found]
    named = {f"{found['kind']}/{found['metadata']['name']}": found for found in objects}
    assert len(named) == len(objects), "two objects have the same name"
    return named


def pods(objects: dict[str, Json]) -> dict[str, Json]:
    """The pod template of each workload."""
    return {
        name: found["spec"]["template"]
        for name, found in objects.items()
        if "template" in found.get("spec", {})
    }
