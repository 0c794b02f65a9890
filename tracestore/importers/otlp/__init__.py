"""OpenTelemetry spans, as OTLP's JSON or protobuf."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from tracestore.importers.documents import Bad, Document
from tracestore.importers.formats import Converted, Format, Found
from tracestore.importers.otlp import protobuf
from tracestore.importers.otlp.convert import Placed
from tracestore.importers.otlp.export_requests import converted_spans
from tracestore.importers.otlp.logs import loose_contents
from tracestore.importers.otlp.spans import label_of, log_events, request_in
from tracestore.importers.sources import Source
from tracestore.replay.errors import InvalidRecord, located, worded
from tracestore.replay.records.fields import Reading
from tracestore.replay.values.codec import Json

_LOGS = ("resourceLogs", "resource_logs")
_OTHER_SIGNALS = ("resourceMetrics", "resourceProfiles", "resource_metrics", "resource_profiles")


class Otlp(Format):
    description = "OpenTelemetry spans"
    independent = True

    @staticmethod
    def recognises(value: Json) -> bool:
        return request_in(value) is not None or _holds(value, _LOGS + _OTHER_SIGNALS)

    @staticmethod
    def is_binary(start: bytes) -> bool:
        return protobuf.is_protobuf(start)

    def binary_documents(self, source: Source) -> Iterable[Document | Bad]:
        return protobuf.documents(source)

    def records(self, document: Document) -> Iterator[Converted]:
        value = document.value
        if _holds(value, _LOGS):
            yield from list(loose_contents(log_events(value), self.passed_over))
        if (request := request_in(value)) is not None:
            yield from self._spans(request, document.line, document.item)
        elif not _holds(value, _LOGS):
            self._pass_over(value)

    def _spans(self, request: dict[str, Json], line: int, item: int) -> Iterator[Converted]:
        placed: list[Placed] = []
        reading = Reading(decoded=True, timezone=self.options.timezone)
        for span in converted_spans(request, self.options.agent, reading):
            if span.error is not None:
                reason = worded(located(span.error, label_of(span.raw)), self.options.edge)
                yield Bad(line, item, reason, span.origin.request_of(span.raw))
                continue
            placed += span.placed
            yield from filter(None, (span.loose, span.no_call))
            self.understood = True
            if span.passed_over:
                self.passed_over[span.passed_over] += 1
        placed.sort(key=attrgetter("order"))
        for one in placed:
            yield Found(line, item, one.record)

    def _pass_over(self, value: Json) -> None:
        """A Collector's file may hold empty requests and other signals between its spans."""
        if _holds(value, _OTHER_SIGNALS):
            self.passed_over["requests that hold metrics or profiles"] += 1
        elif type(value) is dict and {"context", "start_time"} <= value.keys():
            raise InvalidRecord(
                "this is a span as the SDK's console exporter prints it, which is not OTLP. Export "
                "with an OTLP exporter, to `tracestore serve` or through a Collector to a file."
            )
        elif value != {}:
            raise InvalidRecord(
                "this is no OTLP export request, which is an object with `resourceSpans` "
                "(or `batches`, from Tempo)."
            )


def _holds(value: Json, keys: tuple[str, ...]) -> bool:
    return type(value) is dict and not value.keys().isdisjoint(keys)
