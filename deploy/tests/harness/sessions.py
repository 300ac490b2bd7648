"""Sessions for tests in which nobody answers approvals."""

from client import Api, Session


def new_session(api: Api, **settings: object) -> Session:
    return api.create_session(permissions="allow-all", **settings)


def output_of(session: Session, command: str) -> str:
    result = session.shell(command)
    assert result["exitCode"] == 0, result
    return str(result["stdout"])
