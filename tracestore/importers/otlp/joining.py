"""Joins a model call with the content that came apart from its span, anywhere in one import."""

from collections.abc import Iterable

from tracestore.importers.formats import Loose
from tracestore.importers.otlp.conventions import STREAM_END
from tracestore.importers.otlp.spans import Attributes
from tracestore.importers.scratch import Scratch
from tracestore.log.rows import Row, row_of
from tracestore.replay.records.models import Request, Response
from tracestore.replay.records.parsing import parse_record, read_body
from tracestore.replay.values.codec import Json, encode, loads
from tracestore.replay.values.comparison import fingerprint
from tracestore.replay.values.times import format_time, to_micros

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE loose (
    name TEXT, nanos REAL, digest BLOB, repeat INTEGER, data BLOB, span TEXT,
    UNIQUE (name, nanos, digest, repeat)
);
"""
_STREAM = "stream:"
_CLOCK_SLACK = 5_000_000
"""In nanoseconds: how much sooner than its span's end a stream may seem to begin."""


def stream_end(request: Request, response: Response) -> Loose:
    """The reply in the log line that Logfire writes when a stream ends, given as if it were a call.

    That line does not name the span which opened the stream. It repeats the prompt, and says how
    long ago the stream began.
    """
    took = (request.meta or {}).get("attributes", {}).get("duration")
    began = to_micros(response.at) * 1000
    if took and type(took) not in (str, list, dict) and 0 < took < 10**7:
        began -= int(took * 10**9)
    end: Attributes = {"at": format_time(response.at), "status": response.status}
    end |= {"output": response.output, "meta": response.meta}
    return Loose(_stream_key(request), began, encode(end), 1)


def _stream_key(request: Request) -> str:
    parent = (request.meta or {}).get("parent_span_id")
    return _STREAM + fingerprint([request.agent, parent, request.tool, request.input]).hex()


class Joiner(Scratch):
    """Holds loose content in a temporary database, so that memory stays flat.

    Add all of it first. Then pass every row through `joined`, each request before its response.
    """

    def __init__(self) -> None:
        super().__init__(_SCHEMA)
        self._waiting: dict[str, tuple[list[Json], str]] = {}
        """For a model's request, the replies in log events and the key of its stream."""

    def __bool__(self) -> bool:
        return self._db.execute("SELECT 1 FROM loose").fetchone() is not None

    def add(self, contents: Iterable[Loose]) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO loose VALUES (?, ?, ?, ?, ?, NULL)",
            ((one.key, float(one.nanos), hash(one.data), one.repeat, one.data) for one in contents),
        )

    def joined(self, row: Row) -> Row:
        """The row with its prompt or its reply. What a span holds itself is never replaced."""
        if row.kind == "request" and b'"type":"model"' in row.body:
            request = read_body(row.body)
            if isinstance(request, Request) and request.type == "model":
                return self._request(row, request)
        elif row.kind == "response" and (key := row.id.removesuffix(":response")) in self._waiting:
            return self._response(row, *self._waiting.pop(key))
        return row

    def unjoined(self) -> dict[str, int]:
        """What found no call, as phrases with their counts."""
        query = "SELECT count(*) FROM loose WHERE span IS NULL AND (name LIKE ?) = ?"
        phrases = (
            "prompts and replies in log events, whose model span is not in this import",
            "ends of streams, whose opening span is not in this import",
        )
        return {
            phrase: self._db.execute(query, (f"{_STREAM}%", streams)).fetchone()[0]
            for streams, phrase in enumerate(phrases)
        }

    def _request(self, row: Row, request: Request) -> Row:
        key = request.id.removesuffix(":request")
        query = "SELECT data FROM loose WHERE name = ? ORDER BY nanos, rowid"
        contents = [loads(data) for (data,) in self._db.execute(query, (key,))]
        self._db.execute("UPDATE loose SET span = name WHERE name = ?", (key,))
        prompt, replies = (
            [message for content in contents for message in content.get(side, ())]
            for side in ("input", "output")
        )
        attributes = (request.meta or {}).get("attributes", {})
        may_stream = STREAM_END[0] in attributes and "gen_ai.response.id" not in attributes
        self._waiting[key] = replies, _stream_key(request) if may_stream else ""
        if request.input is not None or not prompt:
            return row
        return row_of(parse_record(loads(row.body) | {"input": prompt}))

    def _response(self, row: Row, replies: list[Json], stream: str) -> Row:
        response: Attributes = loads(row.body)
        if "output" in response:
            return row
        if replies:
            return row_of(parse_record(response | {"output": replies}))
        # A call that failed opened no stream. A span that is sent again finds the same end again.
        found = (
            "status" not in response
            and self._db.execute(
                "SELECT rowid, data FROM loose WHERE name = ? AND nanos >= ? "
                "AND coalesce(span, ?) = ? ORDER BY nanos LIMIT 1",
                (stream, row.ts * 1000.0 - _CLOCK_SLACK, row.id, row.id),
            ).fetchone()
        )
        if not found:
            return row
        self._db.execute("UPDATE loose SET span = ? WHERE rowid = ?", (row.id, found[0]))
        return row_of(parse_record(response | loads(found[1])))
