"""Runs the end-to-end tests with Postgres and NATS in containers, or in their stand-ins."""

import os
import sys

from harness.images import stand_ins
from harness.steps import REPOSITORY

# These fill a server's disk, which is a mount in a namespace of the test's that no container can be given.
NEED_LOCAL_SERVERS = [
    "campaign::",
    "leader::writes_and_turns_go_on_after_the_disk_of_nats_was_full",
    "leader::probes_say_that_the_disk_of_postgres_is_full",
]

if __name__ == "__main__":
    os.environ.update({f"DAYBOOK_{setting}": image for setting, image in stand_ins().items()})
    os.environ["DAYBOOK_TEST_CONTAINERS"] = "1"
    os.chdir(REPOSITORY)
    options = [*(f"--skip={name}" for name in NEED_LOCAL_SERVERS), *sys.argv[1:]]
    os.execvp("cargo", ["cargo", "test", "--locked", "--workspace", "--test", "e2e", "--", *options])
