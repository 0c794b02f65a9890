"""All the spans of one export request, with what each can tell of its neighbours."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tracestore.importers.formats import Loose, NoCall
from tracestore.importers.otlp import conventions, payloads
from tracestore.importers.otlp.annotations import PREFIX
from tracestore.importers.otlp.conventions import Kind
from tracestore.importers.otlp.convert import Conversion, Placed
from tracestore.importers.otlp.joining import stream_end
from tracestore.importers.otlp.payloads import is_stated
from tracestore.importers.otlp.spans import (
    Attributes,
    Origin,
    Span,
    attributes_of,
    dropped_attributes,
    events_of,
    link_of,
    raw_spans,
    span_of,
)
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import Request, Response
from tracestore.replay.records.parsing import DECODED
from tracestore.replay.values.codec import Json

_UNKNOWN = "spans that are no tool, model, agent or chain"
_STRIPPED = "spans of no known kind that lost attributes (raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT)"
_TWICE = "MCP spans of a call that another span records"
_MOST_STEPS = 100
"""How many spans of no interest may lie between a span and the recorded one above it."""


@dataclass(slots=True)
class ConvertedSpan:
    """What became of one span: its records, its error, or why it gave nothing."""

    raw: Json
    origin: Origin
    placed: list[Placed] = field(default_factory=list)
    error: InvalidRecord | None = None
    passed_over: str | None = None
    loose: Loose | None = None
    no_call: NoCall | None = None


class _Read(NamedTuple):
    span: Span
    kind: Kind | None


def converted_spans(
    request: Attributes, agent: str | None = None, reading: Reading = DECODED
) -> Iterator[ConvertedSpan]:
    """Raises InvalidRecord, before it yields anything, if the request itself is malformed."""
    results = deque(ConvertedSpan(raw, origin) for raw, origin in raw_spans(request))
    spans = deque(map(_read, results))
    family = _Family(results, spans)
    while results:  # A span's parsed attributes are let go as soon as it has its records.
        result, read = results.popleft(), spans.popleft()
        try:
            if read is not None:
                _convert(result, read, family, agent, reading)
        except InvalidRecord as error:
            result.error = error
        yield result


def _read(result: ConvertedSpan) -> _Read | None:
    """The span, unless it is of no interest or malformed, which `result` then says."""
    try:
        attributes, events = attributes_of(result.raw), events_of(result.raw)
        kind = payloads.kind_of(attributes)
        names = (*attributes, *(event.name for event in events)) if kind is None else ()
        if payloads.has_mark(attributes, conventions.PLACEHOLDERS):
            result.passed_over = _UNKNOWN
        elif kind is None and not any(name.startswith(PREFIX) for name in names):
            result.passed_over = _STRIPPED if dropped_attributes(result.raw) else _UNKNOWN
        else:
            return _Read(span_of(result.raw, attributes, events, result.origin), kind)
    except InvalidRecord as error:
        result.error = error
    return None


def _convert(
    result: ConvertedSpan, read: _Read, family: "_Family", agent: str | None, reading: Reading
) -> None:
    span, kind = read
    ends_stream = _ends_stream(span)
    if span.key in family.twice:
        kind, result.passed_over = None, _TWICE
    elif span.key in family.wrappers:
        kind = "decision"
    elif _only_looks_like_call(span):
        kind = None
    conversion = Conversion(span, kind, agent, reading, family.above(span))
    result.placed = list(conversion.records())
    if ends_stream or (kind != read.kind and not result.passed_over):
        result.no_call = NoCall(agent or str(conversion.agent), f"{span.key}:request")
    match [one.record for one in result.placed]:
        case [Request() as asked, Response() as answered] if ends_stream:
            result.placed, result.loose = [], stream_end(asked, answered)
        case []:
            result.passed_over = result.passed_over or _UNKNOWN


def _only_looks_like_call(span: Span) -> bool:
    return payloads.has_mark(span.attributes, conventions.NO_CALLS) and not is_stated(
        span.attributes
    )


def _ends_stream(span: Span) -> bool:
    name, opening = conventions.STREAM_END
    return str(span.attributes.get(name, "")).startswith(opening) and not is_stated(span.attributes)


class _Family:
    """How the spans of the request are related. Reading the log settles what this cannot see."""

    def __init__(self, results: Iterable[ConvertedSpan], spans: Iterable[_Read | None]) -> None:
        self.twice: set[str] = set()
        """The spans of MCP clients whose call also has a span of the framework or the server."""
        self.wrappers: set[str] = set()
        """Model spans that only enclose the real calls."""
        self._recorded: set[str] = set()
        self._parents = dict(filter(None, (link_of(result.raw) for result in results)))
        known = {read.span.key: read for read in spans if read is not None}
        children: defaultdict[str, list[_Read]] = defaultdict(list)
        for read in known.values():
            children[f"{read.span.trace}:{read.span.parent}"].append(read)
        for key, (span, kind) in known.items():
            below = children.get(key, [])
            if (
                kind == "tool"
                and payloads.is_mcp_client(span.attributes)
                and not is_stated(span.attributes)
            ):
                parent = known.get(f"{span.trace}:{span.parent}")
                if any(_same_tool(span, other) for other in [*below, *filter(None, [parent])]):
                    self.twice.add(key)
            elif kind == "model" and any(_wraps(span, other.span) for other in below):
                self.wrappers.add(key)
            if kind is not None and key not in self.twice and not _only_looks_like_call(span):
                self._recorded.add(key)

    def above(self, span: Span) -> str:
        """The id of the nearest recorded span above, if spans that give no record lie between."""
        key = first = f"{span.trace}:{span.parent}"
        for _ in range(_MOST_STEPS):
            if key in self._recorded:
                return "" if key == first else key.partition(":")[2]
            if (key := self._parents.get(key, "")) == "":
                break
        return ""


def _same_tool(client: Span, other: _Read) -> bool:
    """Frameworks may put the server's name before the tool's."""
    return (
        other.kind == "tool"
        and not payloads.is_mcp_client(other.span.attributes)
        and other.span.origin.resource == client.origin.resource
        and payloads.name_of(other.span, "tool").endswith(payloads.name_of(client, "tool"))
    )


def _wraps(outer: Span, inner: Span) -> bool:
    """Vercel's AI SDK gives `embed()` and each request that it makes a span of the same kind."""
    operation = outer.attributes.get("gen_ai.operation.name")
    return (
        operation in conventions.BATCHED_OPERATIONS
        and inner.attributes.get("gen_ai.operation.name") == operation
        and inner.origin.scope == outer.origin.scope
        and not (is_stated(outer.attributes) or _only_looks_like_call(outer))
    )
