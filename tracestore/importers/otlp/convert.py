"""One span's records, made from that span and its resource alone."""

from collections.abc import Iterator
from typing import NamedTuple

from tracestore.importers.otlp import annotations, payloads, statuses
from tracestore.importers.otlp.annotations import BINDING, EVENT_FIELDS, PREFIX, SPAN_FIELDS
from tracestore.importers.otlp.conventions import Kind
from tracestore.importers.otlp.spans import Attributes, Span, SpanEvent
from tracestore.reading.span_roles import is_step
from tracestore.replay.errors import InvalidRecord, located
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import Record
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import format_time, from_micros

# Records of one microsecond are read in log order, and spans arrive in any order. Where a cause
# and its effect lie in different spans and the wrong order would give a wrong finding, they are
# moved by this many ticks. Requests and responses are never moved.
_SHIFTS = {"run": -2, "commit": 1, "validation": 2, "outcome": 3}

_RANKS = {"event": 0, "opened": 1, "request": 2, "response": 3, "closed": 4}


class Placed(NamedTuple):
    """A record, and a key that sorts causes before their effects."""

    order: tuple[int, int, int, str]
    record: Record


class Conversion:
    """`above` is the id of the nearest recorded span above, if that is not the parent."""

    def __init__(
        self, span: Span, kind: Kind | None, agent: str | None, reading: Reading, above: str
    ) -> None:
        self.reading, self.above = reading, above
        self.error = statuses.failure_of(span.attributes) if span.error is None else span.error
        if self.error is None and kind == "decision" and statuses.has_crashed(span):
            self.error = ""
        # A chain's span is a step of its run, unless it says that it is a decision.
        self.overruled = PREFIX + "kind" in span.attributes and is_step(span.attributes)
        self.span, self.kind, self.key, self.renamed = span, kind, span.key, agent
        self.stated = stated = annotations.span_fields(span.attributes, kind, span.trace)
        self.agent = stated.get("agent") or annotations.agent_of(span.origin.resource)
        caller = span.id if kind == "decision" else span.parent or span.id
        decision = stated.get("decision_id", f"{span.trace}:{caller}")
        self.decision = {"decision_id": decision, "thread": stated.get("thread", decision)}
        self.end = max(span.start, span.end)
        # The JavaScript SDK cuts a span's start to the millisecond and measures on from there, so
        # each span is up to 1 ms early, and a child often seems to end after its parent.
        self.tick = 1000 if span.start % 10**6 == 0 and span.end % 10**6 else 1

    def records(self) -> Iterator[Placed]:
        """Raises InvalidRecord."""
        if self.kind == "decision":
            yield from self._decision()
        elif self.kind is not None:
            yield from self._call(self.kind)
        if self.span.events:
            yield from self._events()

    def _call(self, kind: Kind) -> Iterator[Placed]:
        span = self.span
        request = {"kind": "request", "type": kind, **self.decision}
        request |= self._stated(BINDING + annotations.REQUEST)
        request.setdefault("tool", payloads.name_of(span, kind))
        if "input" not in request:
            request["input"] = payloads.input_of(span, kind)
        response = {"kind": "response", "request_id": f"{self.key}:request"}
        response |= self._stated(annotations.RESPONSE)
        if span.end and "output" not in response:
            response["output"] = payloads.output_of(span, kind)
        response.setdefault("status", self._status(response.get("output")))
        yield self._start("request", request, span.start // 1000)
        if span.end:
            yield self._end("response", response, self.end // 1000)

    def _status(self, output: Json) -> str:
        if self.error is not None:
            return "error"
        if self.kind == "tool":
            return statuses.tool_status(self.span.attributes, output, self.span.origin.scope)
        return statuses.model_status(self.span.attributes, output)

    def _decision(self) -> Iterator[Placed]:
        span, stated = self.span, self.stated
        step = {"kind": "decision", **self.decision, **self._stated(BINDING)}
        # A decision is in the thread of its first record, and its children do not know that thread.
        micros = span.start // 1000 - (1 if "thread" in stated else 0)
        opening = {**step, "phase": "opened", **self._stated(annotations.OPENING)}
        yield self._start("opened", opening, micros)
        closing = self._stated(annotations.CLOSING)
        committed = any(event.name == PREFIX + "commit" for event in span.events)
        # The latest that it may have ended, so that a child that ended sooner is never late.
        ticks = 0 if self.end % 1000 == 0 and self.tick == 1 and not closing else _SHIFTS["commit"]
        if self.error is not None and "action" not in closing:
            closing.setdefault("phase", "abandoned")
            ticks = _SHIFTS["outcome"] + 1 if committed else ticks
        if span.end and (closing or not committed):
            yield self._end("closed", step | closing, self.end // 1000 + ticks * self.tick)

    def _events(self) -> Iterator[Placed]:
        """The `tracestore.*` events. A shift never takes one past a later event of its span."""
        span, micros = self.span, 0
        own = [pair for pair in enumerate(span.events, 1) if pair[1].name.startswith(PREFIX)]
        lost = span.dropped_events
        for number, event in sorted(own, key=lambda pair: pair[1].nanos):
            kind = event.name.removeprefix(PREFIX)
            try:
                data, shift = self._event(event, kind)
                micros = max(micros, event.nanos // 1000 + shift * self.tick)
                data = {"id": f"{self.key}:{number}.{kind}", "lost_before": lost, **data}
                yield self._placed("event", data, micros, event.nanos, EVENT_FIELDS[kind])
            except InvalidRecord as error:
                raise located(error, f"event {number} ({shown(event.name)})") from None
            lost = 0

    def _event(self, event: SpanEvent, kind: str) -> tuple[Attributes, int]:
        fields = annotations.event_fields(event.attributes, kind, self.span.trace)
        if not event.nanos:
            raise InvalidRecord("`timeUnixNano` is missing or zero. Every event needs one.")
        meta: Attributes = {"trace_id": self.span.trace, "span_id": self.span.id}
        # A span with no record of its own tells of its loss on each of its events.
        meta["dropped_attributes"] = 0 if self.kind else self.span.dropped_attributes
        data: Attributes = {"kind": kind, "meta": _present(**meta, attributes=event.attributes)}
        decision = fields.get("decision_id", self.decision["decision_id"])
        if kind == "commit":
            data |= {"kind": "decision", "decision_id": decision, "thread": decision}
            if decision == self.decision["decision_id"]:
                data |= self.decision | self._stated(BINDING)
        elif kind == "validation":
            data["decision_id"] = decision
        elif kind == "outcome" and fields.keys().isdisjoint(("decision_id", "commit_id")):
            # It may be a fill from outside that merely landed while this span was open.
            return data | fields, 0
        return data | fields, _SHIFTS.get(kind, 0)

    def _stated(self, fields: tuple[str, ...]) -> Attributes:
        stated = self.stated
        return {field: stated[field] for field in fields if field in stated} if stated else {}

    def _start(self, step: str, data: Attributes, micros: int) -> Placed:
        """The record of the span's start, which keeps whatever no field has taken."""
        span = self.span
        data["id"] = f"{self.key}:{step}"
        data["meta"] = _present(
            trace_id=span.trace,
            span_id=span.id,
            parent_span_id=span.parent,
            ancestor_span_id=self.above,
            is_decision=self.overruled,
            dropped_attributes=span.dropped_attributes,
            name=span.name,
            scope=span.origin.scope,
            attributes=span.attributes,
            events=[_kept(event) for event in span.events if not event.name.startswith(PREFIX)],
            links=span.links,
            resource=span.origin.resource,
        )
        return self._placed(step, data, micros, span.start, SPAN_FIELDS[self.kind])

    def _end(self, step: str, data: Attributes, micros: int) -> Placed:
        span = self.span
        data["id"] = f"{self.key}:{step}"
        if span.end < span.start:
            data["at_inferred"] = True
        if self.error is not None:
            data["meta"] = {"error": self.error or self._exception()}
        return self._placed(step, data, micros, self.end, SPAN_FIELDS[self.kind])

    def _exception(self) -> str:
        """What the last exception on the span says, for a status that has no message."""
        events = [event.attributes for event in self.span.events if event.name == "exception"]
        said = events[-1] if events else self.span.attributes
        names = ("exception.message", "exception.type", "error.type")
        return str(next(filter(None, map(said.get, names)), ""))

    def _placed(
        self, step: str, data: Attributes, micros: int, nanos: int, allowed: tuple[str, ...]
    ) -> Placed:
        data["agent"] = self.renamed or data.get("agent", self.agent)
        data["at"] = from_micros(micros)
        record = annotations.record_of(data, allowed, self.reading)
        return Placed((micros, nanos, _RANKS[step], self.key), record)


def _kept(event: SpanEvent) -> Json:
    at = format_time(from_micros(event.nanos // 1000))
    return _present(name=event.name, at=at, attributes=event.attributes)


def _present(**members: Json) -> Json:
    return {name: value for name, value in members.items() if value}
