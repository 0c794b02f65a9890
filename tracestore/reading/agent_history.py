"""From the log to replay: one agent's history at a fixed log position."""

from collections.abc import Callable, Iterable, Iterator
from operator import index

from tracestore.log.errors import StoreDamaged, damaged_record
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.import_notes import ImportNotes
from tracestore.reading.span_runs import SpanRuns
from tracestore.replay.errors import NewerFormat, TracestoreError, nearest
from tracestore.replay.history.facts import Fact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.history.opening import Opening
from tracestore.replay.records.models import Record
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.records.parsing import read_body
from tracestore.replay.text.wording import listed


def position(log: Log, known_at: int | None) -> int:
    """The log position to read at: `known_at`, or the head if that is None or lies past it."""
    if known_at is not None and known_at < 0:
        raise TracestoreError(f"A log position is 0 or more, not {known_at}.")
    head = log.head().seq
    return head if known_at is None else min(index(known_at), head)


def record_in(entry: Entry, read: Callable[[bytes], Record] = read_body) -> Record:
    """What `read` makes of a stored record. It was valid once, so a fault means damage."""
    try:
        return read(entry.body)
    except NewerFormat as error:
        raise NewerFormat(f"The record at position {entry.seq}: {error}") from None
    except TracestoreError:
        raise damaged_record(entry.seq) from None


def read_agent(
    log: Log,
    agent: str,
    known_at: int | None = None,
    see: Callable[[int, Record], object] | None = None,
) -> Links:
    """An agent's whole history, as it stood at `known_at` or at the head.

    Bodies stay in the log until asked for. `see` is shown each record's position and outline, in
    the agent's order. Raises TracestoreError if the log had no such agent then.
    """
    upto = position(log, known_at)
    links = read_entries(log, agent, upto, log.ordered(agent, upto=upto), None, see)
    if not links.history.facts:
        log.require_agent(agent, upto)
    return links


def read_entries(
    log: Log,
    agent: str,
    upto: int,
    entries: Iterable[Entry],
    opening: Opening | None,
    see: Callable[[int, Record], object] | None = None,
) -> Links:
    """The history of `entries`, which are in the agent's order and follow `opening`, if any."""
    runs, notes = SpanRuns(), ImportNotes()

    def load(id: str) -> Record:
        entry = log.find(agent, id)
        if entry is None:
            raise StoreDamaged(f"{log.name} has lost track of {id}. Run `tracestore verify`.")
        return runs.regrouped(record_in(entry))

    def other_request(id: str) -> Record | None:
        entry = log.find(agent, id, upto=upto)
        return record_in(entry) if entry and entry.kind == "request" else None

    def outlines() -> Iterator[tuple[int, Record, bytes]]:
        for entry in entries:
            outline, body = record_in(entry, read_outline), entry.body
            if notes.names or entry.kind == "run":
                notes.see(outline, body)
            yield entry.seq, outline, body

    history = History(agent, load)
    history.other_request = other_request
    if opening:
        history.open_with(opening)
    for seq, outline in runs.read(outlines()):
        history.add(outline)
        if see:
            see(seq, outline)
    history.import_gaps = {**notes.gaps(), "dropped_attributes": runs.stripped}
    return Links(history)


def require_fact(history: History, id: str) -> Fact:
    """The record with this id, or the last record of the decision with it."""
    if id in history.facts:
        return history.facts[id]
    if id in history.decisions:
        decision = history.decisions[id]
        facts = reversed(history.facts.values())
        return (
            decision.commits[-1]
            if decision.commits
            else next(fact for fact in facts if getattr(fact, "decision", None) is decision)
        )
    hint = listed(nearest(id, history.facts | history.decisions))
    raise TracestoreError(f"Agent {history.agent} has no record or decision {id}. Nearest: {hint}.")
