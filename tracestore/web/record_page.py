"""One record, with nothing cut: what it says, and then its JSON as it is stored."""

from tracestore.log.log import Log
from tracestore.reading.agent_history import record_in, require_fact
from tracestore.reading.resuming import audit_agent, read_part
from tracestore.replay.explain.narration import summary
from tracestore.replay.records.models import Record
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.values.codec import dumps, loads
from tracestore.web.address import Address
from tracestore.web.conversations.layout import heard_in
from tracestore.web.conversations.messages import ChatMessage, read_messages
from tracestore.web.conversations.turns import failure_of
from tracestore.web.pages import render

_PAYLOADS = ("input", "output", "rationale", "action", "claims", "checks", "details")

_REPEAT = "Another span tells of the same call or run, and the audit reads that one."


def record_page(log: Log, address: Address) -> bytes:
    agent, id, upto = address.required("agent"), address.required("id"), log.head().seq
    history = read_part(log, agent, upto, ids=[id]).history
    # A span that repeats another is in the log, and not in the history.
    entry = log.find(agent, id, upto=upto) or log.find(agent, require_fact(history, id).id)
    assert entry is not None
    record, fact, stored = record_in(entry), history.facts.get(entry.id), loads(entry.body)
    asked = log.find(agent, record.request_id, upto=upto) if record.kind == "response" else None
    request = record_in(asked, read_outline) if asked else None
    messages = _messages(history.prompts().whole(record), request)
    told = ("input", "output") if messages else ()
    findings = audit_agent(log, agent, upto, since=record.at, until=record.at).findings
    return render(
        "record.html",
        history=history,
        record=record,
        seq=entry.seq,
        records={},
        summary=summary(history, fact) if fact else _REPEAT,
        request=request,
        responses=history.deliveries.get(record.id, []),
        failure=failure_of(record) if record.kind == "response" else None,
        findings=[one for one in findings if one.record_id == record.id],
        messages=messages,
        payloads={name: stored[name] for name in _PAYLOADS if name in stored and name not in told},
        stored=dumps(stored, indent=2),
    )


def _messages(record: Record, request: Record | None) -> list[ChatMessage]:
    of_model = request is not None and request.kind == "request" and request.type == "model"
    if record.kind == "response" and of_model and not failure_of(record):
        return list(read_messages(record.output, "assistant"))
    return heard_in(record)
