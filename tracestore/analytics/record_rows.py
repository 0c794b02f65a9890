"""The rows of `records`, which need no replay: each comes from its own record alone."""

from collections.abc import Iterable, Iterator

import msgspec

from tracestore.analytics.columns import JsonText, RecordRow, line_of, mended
from tracestore.log.errors import damaged_record
from tracestore.log.rows import Entry
from tracestore.reading.by_agent import Progress
from tracestore.replay.records.models import Response
from tracestore.replay.values.times import from_micros


class _Lifted(msgspec.Struct, gc=False):
    tool: str | None = None
    status: str | None = None


_lift = msgspec.json.Decoder(_Lifted).decode
_DEFAULT_STATUS = {"response": Response.model_fields["status"].default}


def record_lines(entries: Iterable[Entry], upto: int, progress: Progress | None) -> Iterator[bytes]:
    for seq, agent, id, kind, ts, _, stored in entries:
        try:
            body = mended(stored)
            lifted, text, at = _lift(body), JsonText(body.decode()), from_micros(ts)
        except (ValueError, TypeError, OverflowError):
            raise damaged_record(seq) from None
        status = lifted.status or _DEFAULT_STATUS.get(kind)
        yield line_of(RecordRow(agent, at, seq, kind, id, lifted.tool, status, text))
        if progress and seq % 4096 == 0:
            progress(seq, upto)
