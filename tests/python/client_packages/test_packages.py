"""What is generated, what is packed, and a new user's first program."""

import subprocess
import tarfile
import tomllib
import zipfile

from harness import REPOSITORY


def test_the_generated_code_is_that_of_the_specs(tmp_path):
    subprocess.run([REPOSITORY / "scripts/generate-clients", tmp_path], check=True)

    files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
    stale = [
        str(file) for file in files if (tmp_path / file).read_bytes() != (REPOSITORY / file).read_bytes()
    ]
    assert files
    assert not stale, "run scripts/generate-clients"


def test_the_packages_have_the_workspaces_version_and_licence(packages):
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    licence = (REPOSITORY / "LICENSE").read_bytes()
    wheel, archive = f"daybook-{version}-py3-none-any.whl", f"daybook-{version}.tgz"

    assert {file.name for file in packages.iterdir()} == {wheel, archive}
    with zipfile.ZipFile(packages / wheel) as files:
        assert files.read(f"daybook-{version}.dist-info/licenses/LICENSE") == licence
    with tarfile.open(packages / archive) as files:
        assert files.extractfile("package/LICENSE").read() == licence


def test_the_type_checker_passes_right_calls_and_rejects_wrong_ones(project):
    """programs/typed has the cases."""
    assert project.type_check.returncode == 0, project.type_check


def test_the_manuals_code_runs(project, stack, tenant_api):
    env = {**stack.env, "DAYBOOK_TOKEN": tenant_api.token}

    printed = subprocess.check_output(project.command("manual"), env=env, text=True)

    [session] = tenant_api.items("sessions:list")
    first, second = (turn["text"] for turn in tenant_api.client.session(session["id"]).items("turns:list"))
    assert printed.startswith(f"done {first}\nBuy ink\n40402 ")
    assert printed.endswith(f"\n{session['id']} idle\n{second}")


def test_the_typescript_example_prints_a_turn(typescript, stack):
    command = typescript.command("stream_turn", "say one\nask edit\nsay two")

    assert subprocess.check_output(command, env=stack.env, text=True) == "one[reject-once]two\n[done]\n"
