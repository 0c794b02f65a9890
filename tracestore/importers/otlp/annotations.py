"""The `tracestore.*` attributes and events: which fields they set, and how they are spelt."""

import re
from difflib import get_close_matches

from tracestore.importers.otlp.conventions import ON_ANY_SPAN
from tracestore.importers.otlp.payloads import parsed, unpacked
from tracestore.importers.otlp.spans import Attributes
from tracestore.replay.errors import Fault, InvalidRecord, faults_of
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import parse_record, path_of
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import InvalidJson, Json

PREFIX = "tracestore."

_DECISION = ("decision_id", "decision_span_id")
BINDING = ("snapshot_version", "mandate_version")
_ANY_SPAN = ("kind", *ON_ANY_SPAN)

REQUEST = ("tool", "input", "depends_on", "deadline", "cost", "upstream")
RESPONSE = ("status", "output", "claims", "result_id")
OPENING = ("expires_at", "plan")
CLOSING = ("phase", "action", "uses", "rationale")

SPAN_FIELDS: dict[str | None, tuple[str, ...]] = {
    "tool": _ANY_SPAN + REQUEST + RESPONSE,
    "model": _ANY_SPAN + REQUEST + RESPONSE,
    "decision": _ANY_SPAN + OPENING + CLOSING,
    None: _ANY_SPAN,
}

_ANY_EVENT = ("id", "agent")
EVENT_FIELDS = {
    "run": (*_ANY_EVENT, "build", "model", "volatile", "ledger"),
    "state": (*_ANY_EVENT, "version", "snapshot", "patch", "base_version", "outcome_ids"),
    "commit": (*_ANY_EVENT, *_DECISION, *BINDING, "action", "uses", "rationale"),
    "validation": (
        *_ANY_EVENT,
        *_DECISION,
        *("commit_id", "verdict", "validator", "snapshot_version", "checks"),
    ),
    "outcome": (*_ANY_EVENT, *_DECISION, "commit_id", "status", "fill_id", "effects", "details"),
}

_ANY_JSON = {"input", "output", "details"}
_OBJECTS = {"action", "plan", "snapshot", "effects"}
_LISTS = {"depends_on", "claims", "uses", "volatile", "ledger", "patch", "outcome_ids", "checks"}
_SPAN_REFERENCE = re.compile(r"(?:([0-9a-f]{32}):)?([0-9a-f]{16})").fullmatch


def agent_of(resource: Attributes) -> Json:
    """The agent of a resource's spans. The last resort is the SDKs' own."""
    for name in resource:
        if name.startswith(PREFIX) and name != PREFIX + "agent":
            raise InvalidRecord(
                f"its resource has `{name[:100]}`, where only `{PREFIX}agent` belongs. "
                "Put the others on spans and events."
            )
    return resource.get(PREFIX + "agent") or resource.get("service.name") or "unknown_service"


def span_fields(attributes: Attributes, kind: str | None, trace: str) -> Attributes:
    """Take the `tracestore.*` attributes out, as fields of records."""
    names = [name for name in attributes if name.startswith(PREFIX)]
    if not names:
        return {}
    stated = attributes.get(PREFIX + "kind")
    if stated is not None and str(stated).lower() != kind:
        raise InvalidRecord(f"`{PREFIX}kind` must be tool, model or decision, not {shown(stated)}.")
    place = f"a {kind} span" if kind else "a span that is no tool, model or decision"
    return _fields(attributes, names, SPAN_FIELDS[kind], place, trace)


def event_fields(attributes: Attributes, kind: str, trace: str) -> Attributes:
    """Take the fields out of the attributes of a `tracestore.*` event. The prefix is optional."""
    if kind not in EVENT_FIELDS:
        events = listed(PREFIX + name for name in EVENT_FIELDS)
        raise InvalidRecord(f"there is no such event. The events are {events}.")
    allowed = EVENT_FIELDS[kind]
    names = [name for name in attributes if name.startswith(PREFIX) or name in allowed]
    return _fields(attributes, names, allowed, "this event", trace)


def record_of(data: Attributes, allowed: tuple[str, ...], reading: Reading) -> Record:
    """Validate a record. A refusal speaks of the attributes, not of the fields that they set."""
    try:
        return parse_record(data, reading)
    except InvalidRecord as error:
        raise InvalidRecord(*(_of_attribute(one, allowed) for one in faults_of(error))) from None


def _of_attribute(fault: Fault, allowed: tuple[str, ...]) -> Fault:
    mentions = tuple(PREFIX + name if name in allowed else name for name in fault.mentions)
    fault = fault._replace(mentions=mentions)
    if not fault.field or fault.field[0] not in allowed:
        return fault
    other = " or `service.name`" if fault.field == ("agent",) else ""
    return fault._replace(subject=f"`{PREFIX}{path_of(fault.field)}`{other}")


def _fields(
    attributes: Attributes, names: list[str], allowed: tuple[str, ...], place: str, trace: str
) -> Attributes:
    fields = {}
    for name in names:
        field, value = name.removeprefix(PREFIX), attributes.pop(name)
        if field not in allowed:
            raise InvalidRecord(
                f"`{name[:100]}` does not belong on {place}. {_advice(field, allowed)}"
            )
        try:
            if value is not None:
                fields[field] = _value(field, value, trace)
        except InvalidJson as error:
            raise InvalidRecord(
                f"`{name}` {error} ({shown(value)}). If the SDK cut it "
                "short, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
            ) from None
    if "decision_span_id" in fields:
        if "decision_id" in fields:
            raise InvalidRecord(
                f"set `{PREFIX}decision_id` or `{PREFIX}decision_span_id`, not both."
            )
        fields["decision_id"] = _span_key(fields.pop("decision_span_id"), "decision_span_id", trace)
    return fields


def _advice(field: str, allowed: tuple[str, ...]) -> str:
    homes = [f"a {kind} span" for kind in ("tool", "decision") if field in SPAN_FIELDS[kind]]
    hint = f" `{PREFIX}kind` sets a span's kind." if homes else ""
    homes += [f"a `{PREFIX}{kind}` event" for kind, own in EVENT_FIELDS.items() if field in own]
    if homes:
        return f"Put it on {' or '.join(homes)}.{hint}"
    if close := get_close_matches(field[:100].lower(), allowed, n=1):
        return f"Did you mean `{PREFIX}{close[0]}`?"
    return f"After `{PREFIX}` may come {', '.join(allowed)}."


def _value(field: str, value: Json, trace: str) -> Json:
    """Most SDKs allow only scalars and arrays of them, so structure may come as JSON text."""
    if field in _ANY_JSON:
        return unpacked(value)
    if field in _OBJECTS:
        value = _structured(value)
        return {"type": value} if field == "action" and type(value) is str else value
    if field not in _LISTS:
        return value
    value = _structured(value)
    items = [_structured(item) for item in value] if type(value) is list else [value]
    if field == "ledger":
        return [{"path": item} if type(item) is str else item for item in items]
    return [_use(item, trace) for item in items] if field == "uses" else items


def _structured(value: Json) -> Json:
    return parsed(value) if type(value) is str and value.lstrip()[:1] in ("{", "[") else value


def _use(entry: Json, trace: str) -> Json:
    """A `uses` entry, in which a span's id stands for that span's response."""
    use = dict(entry) if type(entry) is dict else {"span_id": entry}
    if "span_id" in use:
        use["response_id"] = f"{_span_key(use.pop('span_id'), 'uses', trace)}:response"
    return use


def _span_key(reference: Json, field: str, trace: str) -> str:
    match = _SPAN_REFERENCE(reference.lower()) if type(reference) is str else None
    if match is None:
        raise InvalidRecord(
            f"`{PREFIX}{field}` names a span as {shown(reference)}. Write its id as 16 hex digits, "
            "or as TRACE_ID:SPAN_ID if it is in another trace."
        )
    return f"{match[1] or trace}:{match[2]}"
