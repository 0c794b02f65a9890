"""What a list says of a conversation: what it was about, when it was, and what failed in it."""

from datetime import datetime
from typing import NamedTuple

from tracestore.reading.agent_history import record_in
from tracestore.replay.records.erased import is_marker
from tracestore.replay.records.models import Record
from tracestore.replay.text.wording import duration, effects_text, listed
from tracestore.replay.values.times import from_micros
from tracestore.web.conversations.catalogue import Catalogue, Conversation
from tracestore.web.conversations.layout import heard_in, of_run
from tracestore.web.conversations.questions import questions_in
from tracestore.web.conversations.turns import failure_of

_RECORDS_READ = 12


class Heading(NamedTuple):
    title: str
    """What the user first said. With no user, what was done."""
    is_said: bool
    start: datetime | None
    took: str | None


class Failure(NamedTuple):
    id: str
    tool: str
    said: str


def heading_of(catalogue: Catalogue, conversation: Conversation) -> Heading:
    start = from_micros(conversation.start) if conversation.is_timed else None
    took = duration(from_micros(conversation.end) - start) if start else None
    took = took if conversation.end > conversation.start else None
    records = [record_in(one) for one in catalogue.entries(conversation.positions(_RECORDS_READ))]
    for read in (heard_in, of_run):
        if said := next(questions_in(one for record in records for one in read(record)), None):
            return Heading(said, True, start, took)
    acted = catalogue.entries([conversation.action] if conversation.action else [])
    done = _done(conversation, [*map(record_in, acted), *records])
    if any(record.erased for record in records):
        done = "Erased" if is_marker(done) else f"{done} (erased)"
    return Heading(done, False, start, took)


def _done(conversation: Conversation, records: list[Record]) -> str:
    first = records[0]
    if first.kind == "decision" and first.action:
        return f"{first.action.type} {effects_text((first.action.effects or {}).items())}".strip()
    if conversation.tools:
        return f"Asked {listed(conversation.tools, 3)}"
    if first.kind == "outcome":
        effects = effects_text((first.effects or {}).items())
        return f"{first.status.capitalize()} with no decision on record" + (
            effects and f": {effects}"
        )
    return getattr(first, "rationale", None) or getattr(first, "decision_id", None) or first.id


def failures_of(catalogue: Catalogue, conversation: Conversation, most: int) -> list[Failure]:
    found = []
    for response in map(record_in, catalogue.entries(conversation.failures[:most])):
        assert response.kind == "response"
        request = catalogue.record(response.request_id)
        tool = request.tool if request and request.kind == "request" else "An unknown tool"
        found.append(Failure(response.id, tool, failure_of(response) or ""))
    return found
