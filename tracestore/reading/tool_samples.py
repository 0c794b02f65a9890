"""Drafts a desk from the latest calls of each tool in a log."""

from collections import Counter, defaultdict, deque
from contextlib import closing, suppress

from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import record_in
from tracestore.reading.state_reader import StateReader
from tracestore.replay.desk.drafting import draft
from tracestore.replay.desk.guesses import Sample
from tracestore.replay.desk.outputs import readings
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import ANSWERS, Request, Response
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.values.codec import Json

LATEST_RECORDS = 200_000
_SAMPLES = 8


def draft_desk(log: Log, agent: str | None) -> str:
    """The text of a desk file. It reads the latest LATEST_RECORDS records."""
    if agent is not None:
        log.require_agent(agent)
    calls: Counter[str] = Counter()
    waiting: dict[tuple[str, str], tuple[str, Entry]] = {}
    pairs: dict[str, deque[tuple[Entry, Entry]]] = defaultdict(lambda: deque(maxlen=_SAMPLES))
    last = agent
    for entry in log.scan(agent, after=log.before_last(LATEST_RECORDS, agent)):
        record = record_in(entry, read_outline) if entry.kind in ("request", "response") else None
        if record is None:
            last = entry.agent if entry.kind == "state" else last
        elif record.kind == "request" and record.type == "tool":
            calls[record.tool] += 1
            waiting[entry.agent, entry.id] = record.tool, entry
        elif record.kind == "response":
            asked = waiting.pop((entry.agent, record.request_id), None)
            if asked and record.status in ANSWERS and not record.erased:
                pairs[asked[0]].append((asked[1], entry))
    if not calls:
        raise TracestoreError(
            "The store has seen no tool call. Ingest some traces, or run the agent once with "
            "an adapter and `desk={}`."
        )
    with closing(StateReader(log)) as states:
        samples = {tool: [_sample(log, states, *two) for two in own] for tool, own in pairs.items()}
        return draft(calls, samples, _state(states, last, None) if last else None)


def _sample(log: Log, states: StateReader, asked: Entry, answered: Entry) -> Sample:
    request, response = record_in(asked), record_in(answered)
    assert isinstance(request, Request) and isinstance(response, Response)
    arguments, version = next(readings(request.input)), log.version_at(asked.agent, answered.ts)
    state = None if version is None else _state(states, asked.agent, version)
    return Sample(arguments if type(arguments) is dict else {}, response.output, state)


def _state(states: StateReader, agent: str, version: int | None) -> Json:
    with suppress(TracestoreError):
        return states.state(agent, version).state
    return None
