"""What a recorder reads from the log when it starts, to go on where the last one stopped."""

from contextlib import closing
from datetime import datetime

from tracestore.log.log import Log
from tracestore.recorder import fills
from tracestore.recorder.book import Version
from tracestore.recorder.numbers import revived
from tracestore.replay.errors import CannotRebuild, TracestoreError
from tracestore.replay.times import to_micros
from tracestore.states import StateReader

NO_STATE = Version(None, None, {})


def last_time(log: Log, agent: str) -> int:
    return max((entry.ts for entry in log.scan(agent)), default=0)


def last_version(log: Log, agent: str) -> Version:
    span = log.version_range(agent)
    if span is None:
        return NO_STATE
    try:
        return _read(log, agent, span[1])
    except CannotRebuild:
        return Version(span[1], None, {})


def version(log: Log, agent: str, number: int) -> Version | None:
    """An earlier version, if it can be had."""
    try:
        return _read(log, agent, number)
    except TracestoreError:
        return None


def _read(log: Log, agent: str, number: int) -> Version:
    with closing(StateReader(log)) as reader:
        state = reader.state(agent, number).state
    return Version(number, state, revived(state))


def booked_fills(log: Log, agent: str) -> fills.Booked:
    booked = fills.Booked()
    for digit in "0123456789abcdef":  # A sixteenth at a time, to keep memory low.
        for id in log.ids_with_prefix(agent, fills.PREFIX + digit):
            booked.add(id)
    return booked


def id_prefix(start: datetime) -> str:
    """A run's start in base 36. No two runs of an agent share it, and it sorts by time."""
    number = to_micros(start)
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return "".join(digits[number // 36**place % 36] for place in reversed(range(11))) + "-"
