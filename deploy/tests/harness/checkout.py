"""A release's deployment files and its binary."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .steps import REPOSITORY

PREBUILT = "target/release/daybook"


@dataclass
class Checkout:
    root: Path
    binary: Path

    @classmethod
    def current(cls) -> Self:
        return cls(REPOSITORY, Path(os.environ["DAYBOOK_BINARY"]))

    @classmethod
    def old(cls) -> Self:
        """The release that deploy/tests/upgrade starts from."""
        return cls(Path(os.environ["OLD_CHECKOUT"]), Path(os.environ["OLD_BINARY"]))

    def copy_to(self, folder: Path) -> None:
        """So that a test never reads the user's own .env. It overwrites an earlier copy."""
        without_tests = shutil.ignore_patterns("tests")
        shutil.copytree(self.root / "deploy", folder / "deploy", ignore=without_tests, dirs_exist_ok=True)
        for name in ("docker-compose.yml", ".dockerignore"):
            shutil.copy(self.root / name, folder)
        (folder / PREBUILT).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.binary, folder / PREBUILT)
