"""The chart on servers that it does not manage: TLS from a private authority, and two pools."""

import os
import secrets
from pathlib import Path

from client import Api, Json
from harness.cluster import Namespace, Release
from harness.images import Images
from harness.sessions import new_session
from harness.steps import CHART, failure_of, passed, run

POOLS = ("default", "gpu")


def issue_certificate(folder: Path, name: str, *options: str | Path) -> str:
    key = (
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        folder / f"{name}.key",
    )
    run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", folder / f"{name}.crt", *options)
    return (folder / f"{name}.crt").read_text()


def start_servers(servers: Namespace, release: Release, folder: Path) -> None:
    """Does what the manual asks of an operator, up to the Secrets that the chart reads."""
    servers.kubectl("create", "service", "clusterip", "servers", "--tcp=5432,4222")
    address, password = servers.address("servers"), secrets.token_hex(16)
    release.put_secret("ca", {"ca.crt": issue_certificate(folder, "ca")})
    extensions = ("-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE")
    certificate = issue_certificate(
        folder, "tls", "-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", *extensions
    )
    pools = [f"--pool={pool}" for pool in POOLS]
    files = {
        "tls.crt": certificate,
        "tls.key": (folder / "tls.key").read_text(),
        "pg_hba.conf": "local all all trust\nhostssl all all all scram-sha-256\n",
        "users.conf": run(
            os.environ["DAYBOOK_BINARY"], "admin", "nats-config", "--passwords", folder, *pools
        ),
    }
    servers.put_secret("servers", files)
    chart_values = run(
        "helm", "show", "values", CHART, "--jsonpath={.bundled.postgres.image} {.bundled.nats.image}"
    )
    images = release.images.servers or dict(zip(("postgres", "nats"), chart_values.split(), strict=True))
    servers.start_pod("servers", "tls-servers.yaml", password=password, **images)

    def nats_url(user: str) -> dict[str, str]:
        return {"nats-url": f"tls://{user}:{(folder / user).read_text().strip()}@{address}:4222"}

    services = {
        "database-url": f"postgres://daybook:{password}@{address}/daybook?sslmode=require",
        "secret-key": secrets.token_hex(32),
        "rpc-token": secrets.token_hex(32),
    }
    release.put_secret("services", services | nats_url("daybook"))
    for pool in POOLS:
        release.put_secret(f"pool-{pool}", nats_url(f"pool-{pool}"))


def the_migration_stops_a_bad_release(release: Release, values: Json) -> None:
    assert "pre-install" in failure_of(lambda: release.install(values | {"caSecret": ""}))
    assert "certificate" in release.kubectl("logs", "job/daybook-migration")
    assert not release.get("deployments")["items"]
    release.helm("uninstall", "daybook")
    passed("without the authority's certificate, the migration hook stops the release before any Deployment")


def each_pool_runs_its_own(release: Release, api: Api) -> None:
    api.call("tenants:put", {"id": "default", "pools": POOLS})
    for pool in POOLS:
        # Only its own pool's pods have this folder.
        workspace = api.call("workspaces:createOrTouch", {"root": f"/srv/{pool}", "pool": pool})
        session = new_session(api, workspaceId=workspace["id"])
        assert 'You said: "hello"' in session.ask("hello")
        [ready] = session.data_of("run.ready")
        assert release.pod_of(ready["runner"]).startswith(f"daybook-runner-{pool}-")
    passed("over TLS, each of two pools runs its own sessions, as its own NATS user")


def test(images: Images, folder: Path) -> None:
    pools = {
        pool: {
            "existingSecret": f"pool-{pool}",
            "replicas": 1,
            "pod": {
                "volumes": [{"name": "code", "emptyDir": {}}],
                "volumeMounts": [{"name": "code", "mountPath": f"/srv/{pool}"}],
            },
        }
        for pool in POOLS
    }
    values: Json = {
        "existingSecret": "services",
        "caSecret": "ca",
        "pools": pools,
        "config": {"local_roots": ["/srv"]},
        "ingress": {"enabled": True, "host": "daybook.example.com", "tlsSecret": "web"},
        "monitoring": {"dashboard": True},
    }
    with Namespace("baseline") as servers, Release(images) as release:
        start_servers(servers, release, folder)
        the_migration_stops_a_bad_release(release, values)
        release.install(values)
        release.settle()
        each_pool_runs_its_own(release, release.connect(release.secret("services", "rpc-token")))
