"""What the user asked for, to head a conversation or to stand beside an incident."""

from collections.abc import Iterable, Iterator

from tracestore.log.log import Log
from tracestore.reading.span_runs import trace_in
from tracestore.replay.history.facts import CommitFact, Fact, RequestFact, StepFact
from tracestore.replay.history.fold import History
from tracestore.replay.records.erased import is_marker
from tracestore.replay.records.models import Record, Request
from tracestore.web.conversations.layout import heard_in
from tracestore.web.conversations.messages import ChatMessage
from tracestore.web.conversations.twins import Twins

_TWIN_WITHIN = 1000
"""So many log positions to each side of a span are looked through for another of the same call."""


def questions_in(messages: Iterable[ChatMessage]) -> Iterator[str]:
    """The user's words, each message on one line."""
    for message in messages:
        said = " ".join(message.text.split())
        if message.role == "user" and said and not is_marker(said):
            yield said


def question_behind(
    log: Log, history: History, commit: CommitFact, nearby: Iterable[Fact]
) -> str | None:
    """The user's last words in the last prompt before `commit`, or else in its decision's steps.

    The input of a run's span does not count, since it may be any object of the framework's.
    """
    decision = commit.decision
    steps = [one for one in nearby if isinstance(one, StepFact) and one.decision is decision]
    calls = [one for one in decision.requests if one.is_model and one.position < commit.position]
    records = [history.record(one.id) for one in steps if one.position < commit.position]
    records += [_whole_prompt(log, history, call) for call in calls[-1:]]
    asked = [said for one in records for said in questions_in(heard_in(one))]
    return asked[-1] if asked else None


def _whole_prompt(log: Log, history: History, call: RequestFact) -> Record:
    record = history.record(call.id)
    assert isinstance(record, Request)
    if record.input is None and (trace := trace_in(call.id)):
        entry = log.find(history.agent, call.id)
        assert entry is not None
        after, upto = max(entry.seq - _TWIN_WITHIN, 0), entry.seq + _TWIN_WITHIN
        ids = (one.id for one in log.scan(history.agent, after=after, upto=upto))
        record = Twins(history, (id for id in ids if id.startswith(trace))).fullest(record, record)
    return history.prompts().whole(record)
