"""Small traces for tests, written one record at a time."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from tracestore.replay.records.parsing import parse_record
from tracestore.replay.values.codec import dumps, loads

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_traces"
CASES = ROOT / "tests" / "cases"
START = datetime(2026, 5, 4, 9, 30, tzinfo=UTC)


def at(seconds):
    """The time `seconds` after START, as a record spells it."""
    return (START + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def desk(position=10, limit=18, **more):
    """A state that holds X against a limit."""
    limits = [{"path": "/portfolio/*", "min": 0, "max": limit}]
    return {"portfolio": {"X": position}, "mandate": {"version": 1, "limits": limits}, **more}


def read_lines(path):
    return [loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]


def write_lines(path, records):
    Path(path).write_text("".join(dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


class Trace:
    """One agent's records as dicts, a second apart unless `t` gives the second."""

    def __init__(self, agent="desk-1"):
        self.agent, self.data, self.now = agent, [], 0

    def add(self, kind, id, t=None, **fields):
        self.now = self.now + 1 if t is None else t
        self.data.append(
            {"kind": kind, "agent": self.agent, "id": id, "at": at(self.now), **fields}
        )
        return self

    def run(self, id="run", **fields):
        return self.add("run", id, **fields)

    def snapshot(self, version, state=None, **fields):
        state = desk() if state is None else state
        return self.add("state", f"s{version}", version=version, snapshot=state, **fields)

    def set(self, version, pointer, value, **fields):
        patch = [{"op": "add", "path": pointer, "value": value}]
        return self.add("state", f"s{version}", version=version, patch=patch, **fields)

    def open(self, decision="d1", **fields):
        return self.add(
            "decision", f"{decision}.open", decision_id=decision, phase="opened", **fields
        )

    def ask(self, id="q1", decision="d1", tool="risk", **fields):
        return self.add("request", id, decision_id=decision, tool=tool, **fields)

    def answer(self, id="r1", request="q1", **fields):
        return self.add("response", id, request_id=request, **fields)

    def commit(self, id="c1", decision="d1", buy=None, **fields):
        """A commit that buys `buy` units of X, or holds."""
        effects = {} if buy is None else {"/portfolio/X": buy}
        fields.setdefault("action", {"type": "buy" if effects else "hold", "effects": effects})
        return self.add("decision", id, decision_id=decision, **fields)

    def validate(self, id="v1", verdict="pass", decision="d1", **fields):
        return self.add("validation", id, decision_id=decision, verdict=verdict, **fields)

    def fill(self, id="x1", decision="d1", status="executed", **fields):
        return self.add("outcome", id, decision_id=decision, status=status, **fields)

    def records(self):
        return [parse_record(record) for record in self.data]
