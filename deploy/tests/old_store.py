"""What 0.1.0 is given to store before an upgrade, and the checks that all of it goes on afterwards."""

import json
from collections.abc import Callable

from client import Api, Json, Session, data_of, until
from harness.sessions import new_session, output_of
from harness.steps import FIXTURES, passed
from harness.subscriber import Subscriber

KEY = "a-secret-of-the-old-release"
ADAPTER: Json = {
    "command": ["sh", "-c", (FIXTURES / "remembering.sh").read_text()],
    "pass_env": ["REMEMBERING_KEY"],
    "state": [".remembering"],
}
ADAPTER_TOML = "[adapters.remembering]\n" + "".join(
    f"{key} = {json.dumps(value)}\n" for key, value in ADAPTER.items()
)

# The large file takes several messages to save.
WRITE_FILES = """set -e
mkdir folder
echo kept >folder/note.txt
ln -s folder/note.txt link
head -c 3000000 /dev/urandom >large
chmod +x large"""
DESCRIBE_FILES = "cksum folder/note.txt large && readlink link && test -x large"


def says(session: Session, turn: int, words: str) -> None:
    reply = session.reply(turn)
    assert reply == f"{words} {KEY.upper()}", reply


class OldStore:
    """A token, a secret and three sessions. One was stopped, one still has its run, and one will have a
    queued turn."""

    def __init__(self, admin: Api) -> None:
        until("a runner", lambda: admin.items("runners:list"))
        versions = {runner["version"] for runner in admin.items("runners:list")}
        assert versions == {"0.1.0"}, versions
        admin.call("secrets:put", {"name": "REMEMBERING_KEY", "value": KEY})
        self.api = admin.with_token("read", "write", "exec", "approve")
        self.files: dict[str, str] = {}
        self.events: dict[str, list[Json]] = {}
        self.stopped = self._write_session()
        self.live = self._write_session()
        self.waiting = self._write_session()
        self.stopped.call("session:stop")
        passed("0.1.0 has three sessions with files and memory, a token and a secret")

    @property
    def sessions(self) -> list[Session]:
        return [self.stopped, self.live, self.waiting]

    def _write_session(self) -> Session:
        session = new_session(self.api, adapter="remembering")
        output_of(session, WRITE_FILES)
        says(session, session.submit("red"), "red")
        says(session, session.submit("green"), "red green")
        output_of(session, "echo after the last turn >>folder/note.txt")
        self.files[session.id] = output_of(session, DESCRIBE_FILES)
        return session

    def queue_a_turn(self) -> None:
        """For when nothing can start a run. It is the last call to 0.1.0."""

        def has_no_run() -> bool:
            return len(self.waiting.data_of("run.ended")) == len(self.waiting.data_of("run.claimed"))

        until("the session's run to end", has_no_run)
        self.queued = self.waiting.submit("blue")
        assert self.waiting.call("turns:get", {"turn_id": self.queued})["state"] == "queued"
        self.events = {session.id: session.events() for session in self.sessions}
        passed("a turn is queued")

    def has_its_events_at(self, url: str) -> None:
        """From here on, the sessions are called there, with the old token."""
        self.api = Api(url, self.api.token, retries=True)
        for session in self.sessions:
            session.api = self.api
            before = self.events[session.id]
            assert session.events()[: len(before)] == before
        passed(f"the old token reads the {sum(map(len, self.events.values()))} old events, unchanged")

    def goes_on(self) -> None:
        says(self.waiting, self.queued, "red green blue")
        for session in (self.stopped, self.live):
            says(session, session.submit("blue"), "red green blue")
        for session in self.sessions:
            assert output_of(session, DESCRIBE_FILES) == self.files[session.id]
            # What the new release saves must hold what it got from the old one.
            session.call("session:stop")
            says(session, session.submit("white"), "red green blue white")
            assert output_of(session, DESCRIBE_FILES) == self.files[session.id]
            self._ran_each_turn_once(session)
        versions = {runner["version"] for runner in self.api.items("runners:list")}
        assert "0.1.0" not in versions, versions
        passed("the queued turn ran once, and every session has its files, its memory and the secret")

    def _ran_each_turn_once(self, session: Session) -> None:
        events = session.events()
        assert [int(event["sequence"]) for event in events] == list(range(1, len(events) + 1))
        for kind in ("turn.started", "turn.ended"):
            assert [data["turn_id"] for data in data_of(kind, events)] == [0, 1, 2, 3]
        resumed = data_of("run.ready", events[len(self.events[session.id]) :])
        assert [(ready["restored"], ready["lostTurns"]) for ready in resumed] == [("native", [])] * 2, resumed

    def reaches(self, subscriber: Subscriber) -> None:
        turn = self.live.submit("black")

        def has_seen_it_end() -> bool:
            endings = data_of("turn.ended", subscriber.events(self.live.id))
            return any(ending["turn_id"] == turn for ending in endings)

        until("the subscriber to get the turn", has_seen_it_end)
        passed("a subscriber with its old password gets a new turn")


def doctor_is_content(daybook: Callable[..., str]) -> None:
    """`daybook` runs the new CLI. The command fails if it finds a problem."""
    findings = json.loads(daybook("doctor", "--json"))
    assert {"check": "adapter remembering", "state": "ok", "detail": "offered"} in findings, findings
    passed("`daybook doctor` finds no problem")
