"""The chart on a real cluster. Takes the names of the scenarios to run; the default is both."""

import sys
import tempfile
from pathlib import Path

import k8s_bundled
import k8s_external
from harness import images
from harness.checkout import Checkout
from harness.steps import passed

SCENARIOS = {"bundled": k8s_bundled.test, "external": k8s_external.test}


def main() -> None:
    scenarios = [SCENARIOS[name] for name in sys.argv[1:] or SCENARIOS]
    with (
        tempfile.TemporaryDirectory() as folder,
        images.in_cluster(Path(folder), Checkout.current()) as built,
    ):
        passed("the images are built")
        for scenario in scenarios:
            scenario(built, Path(folder))


if __name__ == "__main__":
    main()
