"""What a recorder reads from the log when it starts, to go on where the last one stopped."""

from contextlib import closing
from datetime import datetime

from tracestore.log.log import Log
from tracestore.reading.state_reader import StateReader
from tracestore.recorder import booked_fills
from tracestore.recorder.current_state import Version
from tracestore.recorder.numbers import revived
from tracestore.replay.errors import CannotRebuild
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import to_micros

NO_STATE = Version(None, None, {})


def last_version(log: Log, agent: str) -> Version:
    span = log.version_range(agent)
    if span is None:
        return NO_STATE
    try:
        state = state_at(log, agent, span[1])
    except CannotRebuild:
        return Version(span[1], None, {})
    return Version(span[1], state, revived(state))


def state_at(log: Log, agent: str, number: int) -> Json:
    with closing(StateReader(log)) as reader:
        return reader.state(agent, number).state


def fills_booked(log: Log, agent: str) -> booked_fills.Booked:
    booked = booked_fills.Booked()
    for digit in "0123456789abcdef":  # A sixteenth at a time, to keep memory low.
        for id in log.ids_with_prefix(agent, booked_fills.PREFIX + digit):
            booked.add(id)
    return booked


def id_prefix(start: datetime) -> str:
    """A run's start in base 36. No two runs of an agent share it, and it sorts by time."""
    number = to_micros(start)
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return "".join(digits[number // 36**place % 36] for place in reversed(range(11))) + "-"
