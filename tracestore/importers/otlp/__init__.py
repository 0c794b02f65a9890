"""OpenTelemetry spans, as OTLP's JSON or protobuf."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from tracestore.importers.documents import Bad, Document
from tracestore.importers.formats import Format, Found
from tracestore.importers.otlp import protobuf
from tracestore.importers.otlp.convert import Placed, convert
from tracestore.importers.otlp.spans import label_of, raw_spans, request_in
from tracestore.importers.sources import Source
from tracestore.replay.errors import InvalidRecord, located, worded
from tracestore.replay.records.fields import Reading
from tracestore.replay.values.codec import Json

_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics", "resourceProfiles")


class Otlp(Format):
    description = "OpenTelemetry spans"
    independent = True

    @staticmethod
    def recognises(value: Json) -> bool:
        return request_in(value) is not None

    @staticmethod
    def is_binary(start: bytes) -> bool:
        return protobuf.is_protobuf(start)

    def binary_documents(self, source: Source) -> Iterable[Document | Bad]:
        return protobuf.documents(source)

    def records(self, document: Document) -> Iterator[Found | Bad]:
        line, item, value = document
        request = request_in(value)
        if request is None:
            self._pass_over(value)
            return
        placed: list[Placed] = []
        reading = Reading(decoded=True, timezone=self.options.timezone)
        for raw, origin in list(raw_spans(request)):
            try:
                records = convert(raw, origin, self.options.agent, reading)
            except InvalidRecord as error:
                reason = worded(located(error, label_of(raw)), self.options.edge)
                yield Bad(line, item, reason, origin.request_of(raw))
                continue
            placed += records
            if not records:
                self.passed_over["spans that are no tool, model, agent or chain"] += 1
        placed.sort(key=attrgetter("order"))
        for one in placed:
            yield Found(line, item, one.record)

    def _pass_over(self, value: Json) -> None:
        """A Collector's file may hold empty requests and other signals between its spans."""
        if type(value) is dict and not value.keys().isdisjoint(_OTHER_SIGNALS):
            self.passed_over["requests that hold logs, metrics or profiles"] += 1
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
