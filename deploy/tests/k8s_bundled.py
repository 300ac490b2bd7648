"""The chart with its own Postgres and NATS: a rolling restart under load, a lost pod, and a reinstall."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from client import Api, Json, Session, Viewer, data_of, until
from harness import dashboard
from harness.cluster import Release
from harness.images import Images
from harness.sessions import new_session
from harness.steps import CHART, passed, run
from harness.subscriber import Subscriber

# One for each of the chart's runners.
SESSIONS = 8
# Ten seconds of streaming.
COUNT = 50
BUNDLED: Json = {"bundled": {"enabled": True}}


def bundled_values(release: Release) -> Json:
    """For a release that is installed. A cluster without DNS needs its servers' addresses."""
    if "STAND_INS" not in os.environ:
        return BUNDLED
    names = ("daybook-postgres", "daybook-nats")
    aliases = [{"ip": release.address(name), "hostnames": [name]} for name in names]
    pod = {"pod": {"hostAliases": aliases}}
    return BUNDLED | {"gateway": pod, "projector": pod, "poolDefaults": pod}


def install(release: Release, values: Json) -> None:
    release.install(BUNDLED | values)
    release.install(bundled_values(release) | values)
    release.settle()


def add_volumes(folder: Path) -> None:
    """For a cluster on this machine that has no storage class."""
    on_any_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    for name in ("first", "second"):
        (folder / name).mkdir()
        spec = {
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder / name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_any_node]}},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
        run("kubectl", "create", "-f-", stdin=json.dumps(volume))


def agents_are_confined(release: Release, api: Api) -> None:
    session = new_session(api)
    assert 'You said: "hello"' in session.ask("hello")
    [ready] = session.data_of("run.ready")
    assert ready["sandbox"] in ("landlock", "bubblewrap"), ready
    in_pod = ("exec", release.pod_of(ready["runner"]), "--", "sh", "-c")
    assert release.kubectl(*in_pod, "cat /run/daybook/*").startswith("nats://pool-default:")
    assert "serviceaccount" not in release.kubectl(*in_pod, "cat /proc/mounts")
    assert "postgres://" not in release.kubectl(*in_pod, "env")
    assert session.shell("id -u")["stdout"] == "10001\n"
    assert session.shell("cat /run/daybook/nats-url")["exitCode"] != 0
    session.call("session:stop")
    passed(f"an agent runs in {ready['sandbox']}, and its pod has no token and only its pool's NATS user")


def keep_streaming(session: Session, stop: Event) -> int:
    """Always has a turn queued behind the one that runs. Returns how many there were."""
    turn = session.submit(str(COUNT))
    while not stop.is_set():
        turn, running = session.submit(str(COUNT)), turn
        session.ended(running)
    session.ended(turn)
    return turn + 1


def count_refusals(api: Api, stop: Event) -> tuple[int, int]:
    """Asks the Service without retrying. Returns how many requests failed, and how many there were."""
    failed = asked = 0
    while not stop.wait(0.005):
        asked += 1
        try:
            is_ready = api.http.get("/readyz", timeout=10).is_success
        except OSError:
            is_ready = False
        if not is_ready:
            failed += 1
    return failed, asked


def is_whole(session: Session, turns: int, viewer: Viewer, subscriber: Subscriber) -> int:
    """Returns the number of its events."""
    events = session.events()
    assert [int(event["sequence"]) for event in events] == list(range(1, len(events) + 1))
    endings = data_of("turn.ended", events)
    assert [(end["turn_id"], end["outcome"]) for end in endings] == [(n, "done") for n in range(turns)], (
        endings
    )
    counted = "".join(f"{number} " for number in range(1, COUNT + 1))
    assert "".join(delta["text"] for delta in data_of("text.delta", events)) == counted * turns
    assert {end["reason"] for end in data_of("run.ended", events)} == {"drained"}
    assert all(ready["lostTurns"] == [] for ready in data_of("run.ready", events))
    until("the viewer", lambda: viewer.events[: len(events)] == events, 30)
    until("the subscriber", lambda: subscriber.events(session.id)[: len(events)] == events, 30)
    assert viewer.connections > 1
    viewer.close()
    return len(events)


def a_rolling_restart_interrupts_nothing(release: Release, api: Api) -> None:
    password = release.secret("daybook-passwords", "tenant-default")
    subscriber = Subscriber(release.forward("pod/daybook-nats-0", 4222), "default", password)
    sessions = [new_session(api, adapter="counter") for _ in range(SESSIONS)]
    viewers = [Viewer(session) for session in sessions]
    stop = Event()
    with ThreadPoolExecutor(SESSIONS + 1) as threads:
        try:
            streams = [threads.submit(keep_streaming, session, stop) for session in sessions]
            until("every session to stream", lambda: all(data_of("text.delta", v.events) for v in viewers))
            refusals = threads.submit(count_refusals, api, stop)
            began = time.monotonic()
            assert len(release.kubectl("rollout", "restart", "deployments").splitlines()) == 3
            release.settle()
            took = time.monotonic() - began
        finally:
            stop.set()
    turns = [stream.result() for stream in streams]
    events = sum(is_whole(*each, subscriber) for each in zip(sessions, turns, viewers, strict=True))
    failed, asked = refusals.result()
    assert failed == 0 < asked, f"{failed} of {asked} requests failed"
    for session in sessions:
        session.call("session:stop")
    passed(
        f"{SESSIONS} sessions streamed through a {took:.0f}s restart of all three Deployments: "
        f"{sum(turns)} turns done, {events} events with no gap over SSE or NATS, {asked} probes answered"
    )


def a_session_outlives_its_pod(release: Release, api: Api) -> Session:
    session = new_session(api, adapter="counter")
    assert session.shell("echo kept >note.txt")["exitCode"] == 0
    session.ask("1")
    until("a checkpoint", lambda: any(c.get("turn_id") == 0 for c in session.data_of("checkpoint.saved")))
    endless = session.submit("10000")
    until("the turn to stream", lambda: session.data_of("text.delta")[-1]["turn_id"] == endless)
    runner = session.data_of("run.ready")[-1]["runner"]

    began = time.monotonic()
    release.kubectl("delete", "pod", release.pod_of(runner), "--force", "--grace-period=0")
    assert session.ended(endless)["outcome"] == "interrupted"
    assert session.ask("3") == "1 2 3 "
    took = time.monotonic() - began
    assert [end["reason"] for end in session.data_of("run.ended")] == ["lost"], session.data_of("run.ended")
    assert session.data_of("run.ready")[-1]["runner"] != runner
    assert session.shell("cat note.txt")["stdout"] == "kept\n"
    passed(f"{took:.0f}s after its pod was force-deleted, a session had run a turn elsewhere, with its files")
    return session


def the_metrics_are_there(release: Release, api: Api) -> None:
    """Reads the endpoints that the ServiceMonitor selects."""
    release.settle()
    session = new_session(api, adapter="counter")
    viewer = Viewer(session)
    until("the viewer to connect", lambda: viewer.events)
    session.ask("5")
    viewer.close()
    slices = release.get("endpointslices", "--selector=kubernetes.io/service-name=daybook-metrics")["items"]
    urls = [
        f"http://{endpoint['addresses'][0]}:{port['port']}/metrics"
        for each in slices
        for port in each["ports"] or []
        for endpoint in each["endpoints"]
    ]
    assert len(urls) == 12, urls
    queries = " ".join([*dashboard.queries(), (CHART / "files/alerts.yaml").read_text()])
    # That one has a series only while something fails.
    used = set(re.findall(r"daybook_\w+", queries)) - {"daybook_trouble"}
    assert used

    served = release.kubectl("exec", "relay", "--", "curl", "--fail", "--fail-early", "-sS", *urls)
    missing = used - set(re.findall(r"^daybook_\w+", served, re.MULTILINE))
    assert not missing, missing
    assert served.splitlines().count("daybook_leader 1") == 1
    passed(f"12 pods serve the {len(used)} metrics of the dashboard and the alerts, and one projector leads")


def a_reinstall_keeps_everything(release: Release, session: Session) -> None:
    session.call("session:stop")
    before = session.events()
    release.helm("uninstall", "daybook")
    until("the pods to go", lambda: not release.pods())
    install(release, {})
    session.api = release.connect(session.api.token)
    assert session.events() == before
    assert session.shell("cat note.txt")["stdout"] == "kept\n"
    passed("credentials, events and files survive uninstall, install and upgrade")


def test(images: Images, folder: Path) -> None:
    if "STAND_INS" in os.environ:
        add_volumes(folder)
    with Release(images) as release:
        install(release, {})
        api = release.connect(release.secret("daybook-services", "rpc-token"))
        passed("installed with the bundled servers, under the restricted Pod Security Standard")
        agents_are_confined(release, api)
        a_rolling_restart_interrupts_nothing(release, api)
        session = a_session_outlives_its_pod(release, api)
        a_reinstall_keeps_everything(release, session)
        the_metrics_are_there(release, session.api)
