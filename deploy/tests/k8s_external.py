"""The chart on servers that it does not manage: TLS from a private authority, an object store and two
pools. Then what a run can do in its pod."""

import os
import secrets
from functools import partial
from pathlib import Path

import runs
from client import Api, Json
from harness import object_store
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
    authority = {"ca.crt": issue_certificate(folder, "ca")}
    release.put_secret("ca", authority)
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
            os.environ["DAYBOOK_BINARY"],
            "admin",
            "nats-config",
            "--login=nkey",
            "--passwords",
            folder,
            *pools,
        ),
    }
    servers.put_secret("servers", files | authority)
    chart_values = run(
        "helm", "show", "values", CHART, "--jsonpath={.bundled.postgres.image} {.bundled.nats.image}"
    )
    images = release.images.servers or dict(zip(("postgres", "nats"), chart_values.split(), strict=True))
    servers.start_pod("servers", "tls-servers.yaml", password=password, **images)

    def nats_login(user: str) -> dict[str, str]:
        return {
            "nats-url": f"tls://{address}:4222",
            "nats-nkey": (folder / user).read_text(),
            "nats-cert": files["tls.crt"],
            "nats-key": files["tls.key"],
        }

    services = {
        "database-url": f"postgres://daybook:{password}@{address}/daybook?sslmode=require",
        "secret-key": secrets.token_hex(32),
        "rpc-token": secrets.token_hex(32),
    }
    release.put_secret("services", services | nats_login("daybook"))
    for pool in POOLS:
        release.put_secret(f"pool-{pool}", nats_login(f"pool-{pool}"))
    release.put_secret("object-store", object_store.KEYS)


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
    passed("with a client certificate and an nkey of its own, each of two pools runs its own sessions")


def values_for(neighbour: str) -> Json:
    """`neighbour` is the address of fixtures/neighbours.yaml."""
    pools: Json = {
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
    pools["gpu"]["maxRuns"] = 2
    pools["default"] |= {
        "resources": {"limits": {"memory": runs.MEMORY_BYTES}},
        "diskLimit": "1Gi",
        # So that only the run's own guard is in the way.
        "egress": [{"to": [{"ipBlock": {"cidr": f"{neighbour}/32"}}]}],
    }
    pools["default"]["pod"] |= {
        "env": [{"name": "TEST_API_KEY", "value": runs.KEY}],
        "hostAliases": [{"ip": neighbour, "hostnames": ["neighbour"]}],
    }
    store = {
        "url": object_store.URL,
        "endpoint": f"http://{neighbour}:8333",
        "existingSecret": "object-store",
    }
    return {
        "nats": {"login": "nkey", "clientCertificate": True},
        "objectStore": store,
        "existingSecret": "services",
        "caSecret": "ca",
        "pools": pools,
        "config": {"local_roots": ["/srv"], "adapters": {"interpreter": runs.ADAPTER}},
        "ingress": {"enabled": True, "host": "daybook.example.com", "tlsSecret": "web"},
        "monitoring": {"dashboard": True},
    }


def test(images: Images, folder: Path) -> None:
    with Namespace("baseline") as servers, Release(images) as release:
        start_servers(servers, release, folder)
        servers.start_pod("neighbours", "neighbours.yaml", image=images.runner)
        neighbour = servers.get("pod", "neighbours")["status"]["podIP"]
        values = values_for(neighbour)
        the_migration_stops_a_bad_release(release, values)
        release.install(values)
        release.settle()
        api = release.connect(release.secret("services", "rpc-token"))
        in_store = partial(servers.kubectl, "exec", "neighbours", "--container=object-store", "--")
        object_store.holds_checkpoints(api, in_store)
        each_pool_runs_its_own(release, api)
        runs.test(api, neighbour)
