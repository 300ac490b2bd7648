"""docker-compose.yml on a real engine. Takes the names of the scenarios to run; the default is both."""

import sys
import tempfile
from pathlib import Path

import compose_bundled
import compose_external

SCENARIOS = {"bundled": compose_bundled.test, "external": compose_external.test}


def main() -> None:
    for scenario in [SCENARIOS[name] for name in sys.argv[1:] or SCENARIOS]:
        with tempfile.TemporaryDirectory() as folder:
            scenario(Path(folder))


if __name__ == "__main__":
    main()
