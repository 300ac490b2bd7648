"""Runs the end-to-end tests with Postgres and NATS in containers, or in their stand-ins."""

import os
import sys

from harness.images import stand_ins
from harness.steps import REPOSITORY

if __name__ == "__main__":
    os.environ.update({f"DAYBOOK_{setting}": image for setting, image in stand_ins().items()})
    os.environ["DAYBOOK_TEST_CONTAINERS"] = "1"
    os.chdir(REPOSITORY)
    os.execvp("cargo", ["cargo", "test", "--locked", "--workspace", "--test", "e2e", "--", *sys.argv[1:]])
