"""What the chart renders, and what it refuses to."""

import json
import os
import re
import tomllib
import unittest
from functools import partial

import yaml

from client import Json
from harness.chart import BUNDLED, EVERYTHING, EXTERNAL, OIDC, pods, render
from harness.steps import CHART, REPOSITORY, failure_of, run


class Chart(unittest.TestCase):
    def test_helm_finds_nothing(self) -> None:
        for values in (BUNDLED, EXTERNAL, EVERYTHING):
            run("helm", "lint", "--strict", CHART, "--values=-", stdin=json.dumps(values))

    def test_it_has_the_version_of_the_binary(self) -> None:
        version = run(os.environ["DAYBOOK_BINARY"], "--version").split()[-1]
        [gateway] = pods(render(BUNDLED))["Deployment/daybook-gateway"]["spec"]["containers"]
        self.assertEqual(gateway["image"], f"daybook:{version}")

    def test_the_manuals_example_renders(self) -> None:
        [example] = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/deploy.md").read_text(), re.DOTALL)
        self.assertIn("Deployment/daybook-runner-gpu", render(yaml.safe_load(example)))

    def test_a_mistake_is_refused_by_name(self) -> None:
        mistakes: list[tuple[Json, str]] = [
            ({}, "existingSecret"),
            (BUNDLED | {"existingSecret": "services"}, "set one of"),
            (BUNDLED | {"objectStore": {"url": "bucket/prefix"}}, "objectStore"),
            (BUNDLED | {"config": {"oidc": OIDC}}, "oidc.existingSecret"),
            (BUNDLED | {"oidc": {"existingSecret": "provider"}}, "config.oidc"),
            (BUNDLED | {"config": {"oidc": OIDC | {"client_secret": "in the open"}}}, "client_secret"),
            (
                BUNDLED | {"config": {"oidc": OIDC | {"grants": [{"tenant": "a", "scopes": ["read"]}]}}},
                "group",
            ),
            (BUNDLED | {"gatway": {}}, "gatway"),
            (BUNDLED | {"pools": {"Big_One": {}}}, "Big_One"),
            (BUNDLED | {"pools": {"gpu": {"maxRuns": 0}}}, "maxRuns"),
            (BUNDLED | {"pools": {"gpu": {"existingSecret": "gpu"}}}, "pools.gpu.existingSecret"),
            (BUNDLED | {"pools": {"gpu": {"autoscaling": {"enabled": True}}}}, "prometheusUrl"),
            (BUNDLED | {"config": {"events": {"replicas": 3}}}, "config.events.replicas"),
            (BUNDLED | {"config": {"runner": {"drain_timeout": "1h"}}}, "drainSeconds"),
            (BUNDLED | {"config": {"runner": {"exclusive": False}}}, "maxRuns"),
            (BUNDLED | {"config": {"runner": {"max_disk_bytes": 1}}}, "diskLimit"),
            (BUNDLED | {"poolDefaults": {"diskLimit": "1.2.3Gi"}}, "diskLimit"),
            (
                BUNDLED | {"poolDefaults": {"resources": {"limits": {"ephemeral-storage": "9Gi"}}}},
                "diskLimit",
            ),
            (BUNDLED | {"poolDefaults": {"autoscaling": {"spare": -1}}}, "spare"),
            (BUNDLED | {"ingress": {"enabled": True}}, "ingress.host"),
            (BUNDLED | {"networkPolicy": {"metricsFrom": []}}, "metricsFrom"),
            (BUNDLED | {"nats": {"login": "creds"}}, "your own server"),
            (EXTERNAL | {"nats": {"login": "jwt"}}, "login"),
            (EXTERNAL | {"pools": {}}, "pools.default.existingSecret"),
            (EXTERNAL | {"pools": {"default": {"existingSecret": "services"}}}, "a Secret of its own"),
            (
                EXTERNAL | {"poolDefaults": {"existingSecret": "one"}, "pools": {"b": {}}},
                "a Secret of its own",
            ),
        ]
        for values, expected in mistakes:
            with self.subTest(expected):
                self.assertIn(expected, failure_of(partial(render, values)).split("\n", 1)[1])

    def test_a_pool_is_eight_exclusive_runners_that_know_their_disk_limit(self) -> None:
        for limit, quota in (("20Gi", 16 * 2**30), ("1.5T", 12 * 10**11), ("2500Mi", 2000 * 2**20)):
            objects = render(BUNDLED | {"poolDefaults": {"diskLimit": limit}})
            config = tomllib.loads(objects["ConfigMap/daybook-runner-default"]["data"]["daybook.toml"])
            self.assertIs(config["runner"]["exclusive"], True)
            self.assertEqual(config["runner"]["max_disk_bytes"], quota)
            deployment = objects["Deployment/daybook-runner-default"]["spec"]
            self.assertEqual(deployment["replicas"], 8)
            [container] = deployment["template"]["spec"]["containers"]
            self.assertEqual(container["resources"]["limits"], {"memory": "6Gi", "ephemeral-storage": limit})

    def test_a_pool_overrides_the_defaults(self) -> None:
        objects = render(EVERYTHING)
        self.assertEqual(objects["Deployment/daybook-runner-default"]["spec"]["replicas"], 0)
        self.assertNotIn("ScaledObject/daybook-runner-default", objects)
        self.assertNotIn("replicas", objects["Deployment/daybook-runner-gpu"]["spec"])
        gpu = pods(objects)["Deployment/daybook-runner-gpu"]["spec"]
        self.assertEqual((gpu["runtimeClassName"], gpu["nodeSelector"]), ("nvidia", {"zone": "a"}))
        self.assertEqual(gpu["terminationGracePeriodSeconds"], 1840)
        self.assertEqual(
            tomllib.loads(objects["ConfigMap/daybook-runner-gpu"]["data"]["daybook.toml"])["runner"],
            {
                "pool": "gpu",
                "max_runs": 3,
                "exclusive": False,
                "max_disk_bytes": 16 * 2**30,
                "drain_timeout": "1800s",
                "idle_timeout": "5m",
                "sandboxes": ["landlock"],
            },
        )

    def test_the_default_pool_can_be_removed(self) -> None:
        objects = render(BUNDLED | {"pools": {"default": None, "gpu": {}}})
        self.assertEqual(
            [name for name in pods(objects) if "runner" in name], ["Deployment/daybook-runner-gpu"]
        )

    def test_the_binary_reads_every_configuration(self) -> None:
        objects = render(EVERYTHING)
        texts = {
            name: objects[f"ConfigMap/{name.split('/')[1]}"] for name in objects if "Deployment/" in name
        }
        gateway = tomllib.loads(texts["Deployment/daybook-gateway"]["data"]["daybook.toml"])
        self.assertEqual(gateway["hosts"], ["other.example.com", "daybook.example.com"])
        self.assertEqual(gateway["console_url"], "https://daybook.example.com")
        self.assertEqual(gateway["adapters"], EVERYTHING["config"]["adapters"])
        start = partial(run, os.environ["DAYBOOK_BINARY"], "gateway", "--config=/dev/stdin", env={})
        for found in texts.values():
            # It asks for its servers only once it has accepted the file.
            self.assertIn("_URL is not set", failure_of(partial(start, stdin=found["data"]["daybook.toml"])))

    def test_a_change_of_configuration_restarts_only_its_readers(self) -> None:
        before, after = pods(render(BUNDLED)), pods(render(BUNDLED | {"poolDefaults": {"maxRuns": 9}}))
        self.assertEqual(
            [name for name in before if before[name] != after[name]], ["Deployment/daybook-runner-default"]
        )

    def test_every_pod_is_restricted_and_has_no_token(self) -> None:
        for name, pod in (pods(render(BUNDLED)) | pods(render(EVERYTHING))).items():
            with self.subTest(name):
                spec = pod["spec"]
                self.assertIs(spec["automountServiceAccountToken"], False)
                self.assertIs(spec["securityContext"]["runAsNonRoot"], True)
                self.assertEqual(spec["securityContext"]["seccompProfile"], {"type": "RuntimeDefault"})
                for container in spec["containers"] + spec.get("initContainers", []):
                    self.assertIs(container["securityContext"]["allowPrivilegeEscalation"], False)
                    self.assertEqual(container["securityContext"]["capabilities"], {"drop": ["ALL"]})

    def test_a_runner_gets_no_other_credentials(self) -> None:
        runner = json.dumps(pods(render(EVERYTHING))["Deployment/daybook-runner-gpu"])
        secrets = re.findall(r'"(?:secretName": |secret(?:Key)?Ref": \{[^}]*"name": )"(\w+)"', runner)
        self.assertEqual(sorted(secrets), ["ca", "gpu", "keys"])

    def test_only_the_gateway_and_the_projector_get_the_object_store(self) -> None:
        found = pods(render(EVERYTHING))
        for setting in ("s3://bucket/prefix", "https://s3.test", "AWS_SECRET_ACCESS_KEY"):
            given = sorted(name for name in found if setting in json.dumps(found[name]))
            self.assertEqual(given, ["Deployment/daybook-gateway", "Deployment/daybook-projector"])

    def test_only_the_gateway_gets_the_settings_for_sign_in(self) -> None:
        objects = render(EVERYTHING)
        config = tomllib.loads(objects["ConfigMap/daybook-gateway"]["data"]["daybook.toml"])
        self.assertEqual(config["oidc"], OIDC)
        for setting, kind in (("client-secret", "Deployment"), (OIDC["issuer"], "ConfigMap")):
            given = [name for name in objects if setting in json.dumps(objects[name])]
            self.assertEqual(given, [f"{kind}/daybook-gateway"])

    def test_each_pod_has_the_credential_files_that_it_is_told_of(self) -> None:
        found = pods(render(EVERYTHING))
        files = {f"DAYBOOK_NATS_{name.upper()}_FILE": f"nats-{name}" for name in ("creds", "cert", "key")}
        for name, secret in (
            ("Deployment/daybook-gateway", "services"),
            ("Deployment/daybook-projector", "services"),
            ("Deployment/daybook-runner-gpu", "gpu"),
            ("Job/daybook-migration", "services"),
        ):
            spec = found[name]["spec"]
            [container] = spec["containers"]
            [mount] = [each for each in container["volumeMounts"] if each["mountPath"] == "/run/daybook"]
            [volume] = [each["secret"] for each in spec["volumes"] if each["name"] == mount["name"]]
            self.assertEqual(volume["secretName"], secret)
            if "runner" in name:
                self.assertEqual([item["path"] for item in volume["items"]], ["nats-url", *files.values()])
            if "Deployment" in name:
                env = {each["name"]: each.get("value") for each in container["env"]}
                self.assertEqual(env["DAYBOOK_NATS_TLS_FIRST"], "true")
                for variable, key in files.items():
                    self.assertEqual(env[variable], f"/run/daybook/{key}")

    def test_the_longest_names_fit(self) -> None:
        for name in render(BUNDLED | {"pools": {"p" * 20: {}}}, release="r" * 53):
            self.assertLessEqual(len(name.split("/")[1]), 52 if "StatefulSet" in name else 63, name)
