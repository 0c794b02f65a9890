"""Formats that users may bring and `ingest` does not read, each with the way forward.

Every message goes on from the name of the file.
"""

import re
from collections import Counter

from tracestore.decoding import encoding_of
from tracestore.importers.transcripts.messages import as_object, objects
from tracestore.replay.values.codec import Json

_FILLS = "`tracestore reconstruct --fills FILE`"
_OWN_RECORDS = "Anything else must be converted to tracestore's records (`tracestore schema`)."
_BY_MAGIC = {
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Pipe `zstd -dc FILE` into `ingest -`.",
    b"\xfd7zXZ\0": "is compressed with xz. Pipe `xz -dc FILE` into `ingest -`.",
    b"BZh": "is compressed with bzip2. Pipe `bzip2 -dc FILE` into `ingest -`.",
    b"PK\3\4": "is a zip archive or an Excel workbook. Unpack an archive. Save a workbook of "
    f"fills as CSV, and give it to {_FILLS}.",
    b"\xd0\xcf\x11\xe0": f"is an Excel workbook. Save fills as CSV, and give that to {_FILLS}.",
    b"%PDF": f"is a PDF. Export the fills as CSV, and give that to {_FILLS}.",
    b"PAR1": "is Parquet. Write its rows as JSON Lines, such as with DuckDB's COPY.",
    b"SQLite format 3\0": "is a SQLite database. If it is a store, name it with --db. To copy its "
    "records, pipe `tracestore --db FILE export` into `ingest -`.",
}
_XML = f"is XML or HTML, not JSON. Export fills as CSV, and give that to {_FILLS}. {_OWN_RECORDS}"
_CSV = f"is CSV, not JSON. A broker's fills go to {_FILLS}. {_OWN_RECORDS}"
_TAR = "is a tar archive. Unpack it, and name the files in it."
_JSON_LIKE = re.compile(r'(?m)^\s*(?:\{|\[\s*(?:[{\["\]]|$))|^\s*"[^"\n]*"\s*:').search
_TAG = re.compile(r"\s*<[?!A-Za-z]").match
_LOOKED_AT = 2**14


def foreign_file(start: bytes) -> str | None:
    """What to say of a file that starts with these bytes, if they are of a known other format."""
    for magic, message in _BY_MAGIC.items():
        if start.startswith(magic):
            return message
    if start[257:262] == b"ustar" and b"\0" in start[:257]:
        return _TAR
    text = start[:_LOOKED_AT].decode(encoding_of(start), "replace")
    if _TAG(text) and not re.search(r'(?m)^\{"', text):
        return _XML
    return _CSV if not _JSON_LIKE(text) and _is_table(text) else None


def _is_table(text: str) -> bool:
    """Whether two lines have as many cells as each other, or a lone line has several."""
    lines = [line for line in text.splitlines() if line.strip() and "\0" not in line]
    for separator in ",;\t|":
        widths = Counter(filter(None, (line.count(separator) for line in lines)))
        if any(times > 1 or width > 1 for width, times in widths.items()) and '":' not in text:
            return True
    return False


def foreign_document(value: Json) -> str | None:
    """What to say of a file that holds this document, if that is of a known other format."""
    item = as_object(value)
    if "tracestore_sealed" in item:
        return "is a sealed export. Load it into a new store with `tracestore restore`."
    if any({"traceID", "spans"} <= one.keys() for one in [item, *objects(item.get("data"))[:1]]):
        return (
            "holds traces in Jaeger's own JSON. Ask Jaeger for them as OTLP, at "
            "/api/v3/traces/TRACE_ID, and import that."
        )
    if {"traceId", "id", "localEndpoint"} <= item.keys():
        return (
            "holds spans in Zipkin's JSON. Send them through an OpenTelemetry Collector, from its "
            "`zipkin` receiver to its `file` exporter, and import that file."
        )
    if {"trace_id", "span_id"} <= as_object(item.get("context")).keys() and "start_time" in item:
        return (
            "holds spans as Python's ConsoleSpanExporter prints them, which is not OTLP. Send them "
            "with the OTLP exporter to `tracestore serve`, or to a Collector's `file` exporter."
        )
    if _is_batch_result(item):
        return (
            "holds batch results, which lack the prompts. Join each with its request by their id, "
            'and write a line {"request": ..., "response": ...} for each.'
        )
    if _is_gemini_cli(item):
        return (
            "is the Gemini CLI's own log. Save the conversation there with `/chat share "
            "FILE.json`, which writes the API's messages, and import that."
        )
    return None


def _is_batch_result(item: dict[str, Json]) -> bool:
    if "custom_id" in item and item.keys().isdisjoint(("request", "messages", "input", "kind")):
        return "response" in item or "result" in item
    return "recordId" in item and "modelOutput" in item


def _is_gemini_cli(item: dict[str, Json]) -> bool:
    messages = [item, *objects(item.get("messages"))]
    return {"sessionId", "projectHash"} <= item.keys() or any(
        one.get("type") == "gemini" and "role" not in one for one in messages
    )
