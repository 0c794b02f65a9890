"""What a recorder reads from the log when it starts, to go on where the last one stopped."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from tracestore.log.log import Log
from tracestore.reading.agent_history import record_in
from tracestore.reading.state_reader import StateReader
from tracestore.recorder import fill_ids
from tracestore.recorder.fill_ids import StoredFills
from tracestore.recorder.numbers import revived
from tracestore.recorder.order_entries import Entry, Placed
from tracestore.recorder.past_states import PastState
from tracestore.recorder.resume_orders import read_orders
from tracestore.recorder.versions import NO_STATE, Version
from tracestore.replay.errors import CannotRebuild
from tracestore.replay.records.decimal_marks import Mark
from tracestore.replay.records.erased import has_marker
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import from_micros


@dataclass(frozen=True, slots=True)
class Resumed:
    """What earlier runs of the agent left. The defaults are those of a first run."""

    version: Version = NO_STATE
    fills: StoredFills = field(default_factory=StoredFills)
    entries: Sequence[Entry] = ()
    """Those of the order book."""
    behind: int = 0
    """How many records the log has after its last bookmark."""
    erased: bool = False
    """Whether an erasure has left markers in the state, or in the pointers of an order."""


def resume(log: Log, agent: str, *, orders: bool = False) -> Resumed:
    if not log.has_agent(agent):
        return Resumed()
    with closing(StateReader(log)) as states:
        version = _last_version(log, states, agent)
        entries, behind = read_orders(log, states, agent, orders=orders)
    pointers = [at for one in entries if isinstance(one, Placed) for at, _ in one.effects or ()]
    erased = has_marker([version.state, pointers])
    return Resumed(version, _stored_fills(log, agent), entries, behind, erased)


def _last_version(log: Log, states: StateReader, agent: str) -> Version:
    for last in log.states_down(agent, None, limit=1):
        assert last.state_version is not None
        try:
            state = states.state(agent, last.state_version).state
        except CannotRebuild:
            state = None
        past = PastState(last.state_version, from_micros(last.ts), state)
        mark = Mark.read(record_in(last).meta)
        return Version(
            past.number, state, {} if state is None else revived(state, mark), past, mark
        )
    return NO_STATE


def state_at(log: Log, agent: str, number: int) -> Json:
    with closing(StateReader(log)) as reader:
        return reader.state(agent, number).state


def _stored_fills(log: Log, agent: str) -> StoredFills:
    fills = StoredFills()
    for digit in "0123456789abcdef":  # A sixteenth at a time, to keep memory low.
        for id in log.ids_with_prefix(agent, fill_ids.PREFIX + digit):
            fills.add(id)
    for entry in log.foreign_outcomes(agent):
        record = record_in(entry, read_outline)
        if record.kind == "outcome" and record.fill_id:
            fills.add_other(record.id, record.fill_id)
    return fills
