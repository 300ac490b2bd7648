"""The runner's own git reaches a repository on a private host, and no other private address."""

import pytest

from harness.gitea import running_gitea

from .runs import each_sandbox, refused_hosts, shell_runs


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with running_gitea(tmp_path_factory.mktemp("gitea"), "intranet.test") as gitea:
        yield gitea


def session_in(tenant, gitea, sandbox, **git):
    tenant.put_secrets(GIT=gitea.token)
    git = {"url": gitea.repository, "credential": "GIT", **git}
    workspace = tenant.api.call("workspaces:createOrTouch", {"git": git})
    return tenant.api.create_session(workspaceId=workspace["id"], sandbox=sandbox, network={"mode": "listed"})


@each_sandbox
def test_it_pushes_and_clones_with_lfs(tenant, gitea, sandbox):
    writer = session_in(tenant, gitea, sandbox)
    writer.shell("echo '*.bin filter=lfs -text' > .gitattributes; echo large > a.bin")
    writer.call("workspace:push", {"branch": sandbox})

    reader = session_in(tenant, gitea, sandbox, ref=sandbox)

    assert (
        shell_runs(reader, "git fetch -q && git show HEAD:a.bin | tail -n 1; cat a.bin") == "size 6\nlarge\n"
    )
    assert refused_hosts(writer) == refused_hosts(reader) == []


@each_sandbox
def test_a_submodule_does_not_lead_it_to_a_neighbour(tenant, gitea, contacted, sandbox):
    branch = f"submodule-{sandbox}"
    link = """
        git config -f .gitmodules submodule.lib.path lib
        git config -f .gitmodules submodule.lib.url http://neighbour.test/lib.git
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib
        git add .gitmodules && git -c user.name=A -c user.email=a@site.test commit -qm Link
    """
    gitea.push(branch, link)

    reader = session_in(tenant, gitea, sandbox, ref=branch)

    assert shell_runs(reader, "ls . lib") == ".:\nREADME.md\nlib\n\nlib:\n"
    assert refused_hosts(reader) == ["neighbour.test"]
    assert contacted == []
