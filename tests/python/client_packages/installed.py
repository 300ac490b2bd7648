"""Installs each client's package in a project of its own, with the programs that use it."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import REPOSITORY

PROGRAMS = Path(__file__).parent / "programs"
NODE_MODULES = REPOSITORY / "clients/typescript/node_modules"


@dataclass(frozen=True)
class Project:
    folder: Path
    interpreter: str
    # Of the programs that the interpreter runs.
    suffix: str
    type_check: "subprocess.CompletedProcess[str]"

    def command(self, program: str, *arguments: str) -> list[str]:
        return [self.interpreter, str(self.folder / f"{program}{self.suffix}"), *arguments]


@dataclass(frozen=True)
class Driver:
    """Runs programs/driver, whose options are variables."""

    project: Project
    env: Mapping[str, str]
    cwd: Path

    @contextmanager
    def running(self, *arguments: str, **variables: str) -> Iterator[Iterator[Any]]:
        """Gives its results as they come."""
        command = self.project.command("driver", *arguments)
        env = {**self.env, **variables}
        with subprocess.Popen(command, env=env, cwd=self.cwd, stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                yield map(json.loads, process.stdout)
                assert process.wait() == 0
            finally:
                process.kill()

    def run(self, *arguments: str, **variables: str) -> list[Any]:
        with self.running(*arguments, **variables) as results:
            return list(results)


def install_python(packages: Path, folder: Path) -> Project:
    [wheel] = packages.glob("*.whl")
    python = str(folder / "venv/bin/python")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--python", python]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    add_programs(folder, "python", ".py")

    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "--exclude", "venv", "."]
    return Project(folder, python, ".py", subprocess.run(mypy, cwd=folder, capture_output=True, text=True))


def install_typescript(packages: Path, folder: Path) -> Project:
    [archive] = packages.glob("*.tgz")
    (folder / "package.json").write_text("{}")
    subprocess.run(
        ["npm", "install", "--offline", "--no-audit", "--no-fund", archive], cwd=folder, check=True
    )
    add_programs(folder, "ts", ".mts")
    shutil.copy(REPOSITORY / "docs/examples/stream_turn.mts", folder)

    options = ["--strict", "--module", "nodenext", "--lib", "es2023", "--types", "node"]
    sources = [file.name for file in folder.glob("*.mts")]
    tsc = [str(NODE_MODULES / ".bin/tsc"), *options, "--typeRoots", str(NODE_MODULES / "@types"), *sources]
    return Project(folder, "node", ".mjs", subprocess.run(tsc, cwd=folder, capture_output=True, text=True))


def add_programs(folder: Path, language: str, suffix: str) -> None:
    """Those in programs/, and `manual`, which is all the code of this language in docs/clients.md."""
    for program in PROGRAMS.glob(f"*{suffix}"):
        shutil.copy(program, folder)
    page = (REPOSITORY / "docs/clients.md").read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    (folder / f"manual{suffix}").write_text("\n".join(blocks))
