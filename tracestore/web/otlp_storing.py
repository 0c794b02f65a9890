"""The spans of one request to the OTLP endpoint, converted and appended."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter

from tracestore.importers.formats import Loose
from tracestore.importers.otlp.export_requests import converted_spans
from tracestore.importers.otlp.joining import Joiner
from tracestore.importers.otlp.spans import label_of
from tracestore.log.conflicts import Clash, Holder, take_keys
from tracestore.log.errors import Conflict
from tracestore.log.log import Log
from tracestore.log.rows import Row, row_of
from tracestore.replay.errors import InvalidRecord, TracestoreError
from tracestore.replay.values.codec import TOO_DEEP, InvalidJson, Json
from tracestore.web.otlp_bodies import export_request
from tracestore.web.otlp_limits import limit_records
from tracestore.web.otlp_replies import Receipt, Refusal

_SLICE_ROWS, _SLICE_BYTES = 1024, 2 * 2**20


@dataclass
class _Converted:
    label: str
    rows: list[tuple[tuple[int, int, int, str], Row]]


def store_spans(log: Log, body: bytes, media: str, encoding: str) -> Receipt:
    """Raises Refusal. Nothing is appended until the whole request is converted."""
    receipt = Receipt()
    try:
        spans = _converted(export_request(body, media, encoding, receipt), receipt)
    except InvalidJson as error:
        raise Refusal(400, f"The body {error}.") from None
    except InvalidRecord as error:
        raise Refusal(400, f"The body is malformed: {error}") from None
    except RecursionError:
        raise Refusal(400, f"The body {TOO_DEEP}.") from None
    try:
        with log.in_use():
            _append(log, spans, receipt)
    except (TracestoreError, OSError) as error:
        raise Refusal(503, f"The spans were not all stored: {error}") from None
    return receipt


def _converted(request: dict[str, Json], receipt: Receipt) -> list[_Converted]:
    spans, loose, size = [], [], 0
    for span in converted_spans(request):
        if span.error is not None:
            receipt.reject(label_of(span.raw), str(span.error))
            continue
        if rows := [(order, row_of(record)) for order, record in span.placed]:
            spans.append(_Converted(label_of(span.raw), rows))
        if span.loose:
            loose.append(span.loose)
        size += sum(len(row.body) for _, row in rows)
        limit_records(size)
    if loose:
        _join(spans, loose, receipt)
    return spans


def _join(spans: list[_Converted], loose: list[Loose], receipt: Receipt) -> None:
    with Joiner() as joiner:
        joiner.add(loose)
        for span in spans:
            span.rows = [(order, joiner.joined(row)) for order, row in span.rows]
        if any(joiner.unjoined().values()):
            receipt.warn(
                "A streamed reply was not stored, as its span came in an earlier request. To keep "
                "such replies, import a file of the spans."
            )


def _append(log: Log, spans: list[_Converted], receipt: Receipt) -> None:
    def differs(clash: Clash) -> None:
        receipt.warn(f"Kept the earlier record: {clash.error()}")

    while True:
        spans = _without_taken_versions(log, spans, receipt, differs)
        ordered = sorted((pair for span in spans for pair in span.rows), key=itemgetter(0))
        with suppress(Conflict):  # Another writer has just taken a state version.
            for rows in _slices(row for _, row in ordered):
                log.append(rows, differs)
            return


def _slices(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """The rows in parts that each hold the append lock briefly, so live commits get in between."""
    part: list[Row] = []
    size = 0
    for row in rows:
        part.append(row)
        size += len(row.body)
        if len(part) == _SLICE_ROWS or size >= _SLICE_BYTES:
            yield part
            part, size = [], 0
    yield part


def _without_taken_versions(
    log: Log, spans: list[_Converted], receipt: Receipt, differs: Callable[[Clash], None]
) -> list[_Converted]:
    """Reject each span with a state whose version another record has, and drop repeated states.

    The states that are left have keys of their own, so only a later writer can conflict with them.
    """
    states = [row for span in spans for _, row in span.rows if row.state_version is not None]
    stored = {states[place]: entry for place, entry in log.stored(states).items()}
    held: dict[str, Holder] = {}
    kept = []
    for span in spans:
        with_span, rows = ChainMap({}, held), []
        for order, row in span.rows:
            is_state = row.state_version is not None
            if not is_state or not (clash := take_keys(row, stored.get(row), with_span)):
                rows.append((order, row))
            elif clash.takes_version:
                receipt.reject(span.label, clash.error())
                break
            elif clash.change:
                differs(clash)
        else:
            held |= with_span.maps[0]
            kept.append(_Converted(span.label, rows))
    return kept
