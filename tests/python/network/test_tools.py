"""Package managers and git work through the proxy, with no settings but their registry's address."""

import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

import pytest

from .runs import each_sandbox, refused_hosts, shell_runs

SITE = "https://site.test"


def publish(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def npm(site):
    manifest = {"name": "greet", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(manifest), "package/word": "hello"}
    publish(site / "npm/greet.tgz", tarball(files))
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{SITE}/npm/greet.tgz"}}}
    publish(site / "npm/greet", json.dumps({"name": "greet", "versions": versions}))
    # The machine's own settings could name other roots.
    options = (
        f"--registry {SITE}/npm --globalconfig /dev/null --no-audit --no-update-notifier --fetch-retries 0"
    )
    return f"npm install {options} greet && cat node_modules/greet/word"


def pip(site):
    wheel = "greet-1.0-py3-none-any.whl"
    publish(site / "pypi/greet/index.html", f'<a href="{wheel}">{wheel}</a>')
    with zipfile.ZipFile(site / "pypi/greet" / wheel, "w") as archive:
        archive.writestr("greet/word", "hello")
        archive.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greet-1.0.dist-info/RECORD", "")
    # The machine's own settings could name further indexes.
    options = f"--index-url {SITE}/pypi --disable-pip-version-check --target ."
    return f"PIP_CONFIG_FILE=/dev/null pip install {options} greet && cat greet/word"


def cargo(site):
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\n'
    crate = tarball({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/lib.rs": "hello"})
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}}
    publish(site / "crates/config.json", json.dumps({"dl": f"{SITE}/crates/files"}))
    publish(site / "crates/gr/ee/greet", json.dumps({**entry, "cksum": hashlib.sha256(crate).hexdigest()}))
    publish(site / "crates/files/greet/1.0.0/download", crate)
    return (
        f"export CARGO_REGISTRIES_SITE_INDEX=sparse+{SITE}/crates/; cargo init --name app --vcs none && "
        "cargo add --registry site greet && cargo fetch && cat ~/.cargo/registry/src/*/greet-1.0.0/src/lib.rs"
    )


def git(site):
    publish(site / "greet/word", "hello")
    commit = "git -c user.name=A -c user.email=a@site.test commit -qm Greet --allow-empty"
    script = f"git init -q && git add . && {commit} && git update-server-info"
    subprocess.run(script, shell=True, check=True, cwd=site / "greet")
    return f"git clone {SITE}/greet/.git && cat greet/word"


def curl(site):
    publish(site / "word", "hello")
    return f"curl {SITE}/word"


@each_sandbox
@pytest.mark.parametrize("tool", [npm, pip, cargo, git, curl])
def test_it_fetches_over_https(tenant, site, sandbox, tool):
    session = tenant.api.create_session(sandbox=sandbox, network={"mode": "listed", "allow": ["site.test"]})

    result = session.shell(tool(site))

    assert result["stdout"].endswith("hello"), result
    assert refused_hosts(session) == []


def test_pip_shows_why_it_was_refused(tenant, site):
    session = tenant.api.create_session(network={"mode": "listed"})

    said = shell_runs(session, f"export PIP_RETRIES=1; {pip(site)}")

    assert "site.test:443 is not in the session's network.allow" in said
