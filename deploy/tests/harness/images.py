"""The build context of the tests, the base images that they use, and the images that a cluster runs."""

import os
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .checkout import PREBUILT, Checkout
from .steps import FIXTURES, REPOSITORY, run


@dataclass
class Images:
    tag: str
    # By component, if the chart's own cannot be pulled.
    servers: dict[str, str]
    # Of the same release.
    chart: Path

    @property
    def runner(self) -> str:
        return f"daybook-test-extended:{self.tag}"


def stand_ins() -> dict[str, str]:
    """Loads the stand-ins, and returns each by the setting that it replaces. Empty on an ordinary engine."""
    if "STAND_INS" not in os.environ:
        return {}
    for name in ("base", "runner", "servers"):
        archive = Path(os.environ["STAND_INS"], f"{name}.tar")
        image = f"daybook-stand-in:{name}-{archive.stat().st_mtime_ns}"
        if not run("docker", "images", "--quiet", image):
            path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            run("docker", "import", "--change", path, archive, image)
        run("docker", "tag", image, f"daybook-stand-in:{name}")
    for name in ("postgres", "nats"):
        context = REPOSITORY / "deploy/tests/stand-ins"
        run("docker", "build", "--target", name, "--tag", f"daybook-stand-in:{name}", context)
    names = {"BASE": "base", "NODE": "runner", "POSTGRES": "postgres", "NATS": "nats"}
    return {f"{setting}_IMAGE": f"daybook-stand-in:{name}" for setting, name in names.items()}


def extend(runner: str, tag: str) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    weed = shutil.which("weed") or cache / "daybook/seaweedfs/bin/weed"
    with tempfile.TemporaryDirectory() as context:
        shutil.copytree(FIXTURES, context, dirs_exist_ok=True)
        shutil.copy(weed, context)
        run("docker", "build", f"--build-arg=RUNNER_IMAGE={runner}", "--tag", tag, context)


@contextmanager
def in_cluster(folder: Path, checkout: Checkout) -> Iterator[Images]:
    """Builds both images and one with the test's agent, and hands them to the cluster with LOAD_IMAGES."""
    checkout.copy_to(folder)
    bases = stand_ins()
    servers = {name: bases[f"{name.upper()}_IMAGE"] for name in ("postgres", "nats") if bases}
    images = Images(secrets.token_hex(4), servers, checkout.root / "deploy/helm/daybook")
    services, runner = (f"daybook-test-{target}:{images.tag}" for target in ("services", "runner"))
    settings = {"PREBUILT": PREBUILT, "AGENTS": "", **bases}
    arguments = [f"--build-arg={name}={value}" for name, value in settings.items()]
    for target, tag in (("services", services), ("runner", runner)):
        dockerfile = folder / "deploy/Dockerfile"
        run("docker", "build", "--file", dockerfile, "--target", target, "--tag", tag, *arguments, folder)
    extend(runner, images.runner)
    try:
        if load := shlex.split(os.environ.get("LOAD_IMAGES", "")):
            run(*load, services, images.runner, *servers.values())
        yield images
    finally:
        run("docker", "rmi", images.runner, runner, services)
