"""docker-compose.yml as Compose reads it, and the pins that it shares with other files."""

import json
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

import yaml

from client import Json
from harness.steps import CHART, REPOSITORY, run


def services(env_file: str, *overrides: str) -> Json:
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(REPOSITORY / "docker-compose.yml", folder)
        Path(folder, ".env").write_text(env_file)
        Path(folder, "object-store.env").write_text("AWS_SECRET_ACCESS_KEY=opens-the-bucket")
        Path(folder, "oidc.env").write_text("DAYBOOK_OIDC_CLIENT_SECRET=opens-the-provider")
        for name in ("services", "runner"):
            Path(folder, "nats", name).mkdir(parents=True)
            Path(folder, "nats", name, "env").write_text(f"DAYBOOK_NATS_URL=tls://{name}")
        compose += [f"--file={folder}/docker-compose.yml"]
        compose += [f"--file={REPOSITORY / override}" for override in overrides]
        env = {name: os.environ[name] for name in ("PATH", "HOME")}
        found: Json = json.loads(
            run(*compose, "--project-directory", folder, "config", "--format=json", env=env)
        )
    return dict(found["services"])


class Compose(unittest.TestCase):
    def test_every_line_of_the_example_works_and_keys_go_to_runners_alone(self) -> None:
        example = re.sub(r"^#(?=[A-Z_]+=)", "", (REPOSITORY / ".env.example").read_text(), flags=re.MULTILINE)
        found = services(example.replace("ANTHROPIC_API_KEY=", "ANTHROPIC_API_KEY=the-key"))
        self.assertEqual([name for name in found if "the-key" in json.dumps(found[name])], ["runner"])
        published = {(name, port["host_ip"]) for name in found for port in found[name].get("ports", [])}
        self.assertEqual(published, {(name, "127.0.0.1") for name in ("gateway", "nats", "jaeger")})
        for name in re.findall(r"^DAYBOOK_\w+", example, re.MULTILINE):
            self.assertIn(f"${{{name}", (REPOSITORY / "docker-compose.yml").read_text())

    def test_with_a_nats_of_ones_own_each_service_gets_only_its_credentials(self) -> None:
        found = services("ANTHROPIC_API_KEY=the-key", "deploy/compose/own-nats.yaml")
        self.assertNotIn("nats", found)
        self.assertEqual(found["runner"]["environment"]["ANTHROPIC_API_KEY"], "the-key")
        for name, folder in (("gateway", "services"), ("projector", "services"), ("runner", "runner")):
            self.assertEqual(found[name]["environment"]["DAYBOOK_NATS_URL"], f"tls://{folder}")
            mounts = {volume["target"]: volume["source"] for volume in found[name]["volumes"]}
            self.assertEqual(Path(mounts["/run/nats"]).name, folder)
            self.assertIn("postgres", found[name]["depends_on"])

    def test_only_the_gateway_and_the_projector_get_the_object_store(self) -> None:
        for found in (services(""), services("", "deploy/compose/own-nats.yaml")):
            given = sorted(name for name in found if "opens-the-bucket" in json.dumps(found[name]))
            self.assertEqual(given, ["gateway", "projector"])

    def test_only_the_gateway_gets_the_secret_for_sign_in(self) -> None:
        for found in (services(""), services("", "deploy/compose/own-nats.yaml")):
            given = [name for name in found if "opens-the-provider" in json.dumps(found[name])]
            self.assertEqual(given, ["gateway"])

    def test_there_are_four_runners_unless_the_env_file_says_otherwise(self) -> None:
        changed = "DAYBOOK_RUNNERS=9\nDAYBOOK_RUNNER_MEMORY=2g"
        for env_file, replicas, memory in (("", 4, 6 * 2**30), (changed, 9, 2 * 2**30)):
            runner = services(env_file)["runner"]
            self.assertEqual((runner["deploy"]["replicas"], int(runner["mem_limit"])), (replicas, memory))

    def test_it_has_the_same_servers_as_the_chart(self) -> None:
        bundled, found = yaml.safe_load((CHART / "values.yaml").read_text())["bundled"], services("")
        for server in ("postgres", "nats"):
            self.assertEqual(found[server]["image"], bundled[server]["image"])

    def test_the_image_has_the_agents_that_are_tested(self) -> None:
        pins = re.findall(r"@(\d+\.\d+\.\d+)", (REPOSITORY / "deploy/image/install-agents").read_text())
        tested = (REPOSITORY / "tests/python/agents/install.py").read_text()
        self.assertEqual(len(pins), 5)
        self.assertEqual([pin for pin in pins if f'"{pin}"' not in tested], [])
