"""What a recorder reads from the log when it starts, to go on where the last one stopped."""

from contextlib import closing
from dataclasses import dataclass, field

from tracestore.log.log import Log
from tracestore.reading.state_reader import StateReader
from tracestore.recorder import booked_fills
from tracestore.recorder.current_state import Version
from tracestore.recorder.numbers import revived
from tracestore.replay.errors import CannotRebuild
from tracestore.replay.values.codec import Json

NO_STATE = Version(None, None, {})


@dataclass(frozen=True, slots=True)
class Resumed:
    """What earlier runs of the agent left. The defaults are those of a first run."""

    version: Version = NO_STATE
    booked: booked_fills.Booked = field(default_factory=booked_fills.Booked)


def resume(log: Log, agent: str) -> Resumed:
    return Resumed(_last_version(log, agent), _fills_booked(log, agent))


def _last_version(log: Log, agent: str) -> Version:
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


def _fills_booked(log: Log, agent: str) -> booked_fills.Booked:
    booked = booked_fills.Booked()
    for digit in "0123456789abcdef":  # A sixteenth at a time, to keep memory low.
        for id in log.ids_with_prefix(agent, booked_fills.PREFIX + digit):
            booked.add(id)
    return booked
