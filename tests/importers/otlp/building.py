"""Export requests for tests, in OTLP's JSON and, through protobuf's own parser, its binary form."""

import json
from base64 import b64encode
from io import BytesIO

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import START, desk
from tracestore.replay.records.parsing import data_of
from tracestore.store import Store

TRACE = "5b8efff798038103d269b633813fc60c"
AGENT = {"gen_ai.operation.name": "invoke_agent"}
RISK = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "risk"}


def nanos(seconds):
    return int(START.timestamp()) * 10**9 + round(seconds * 10**9)


def span_id(number):
    return f"{number:016x}"


def key(number):
    return f"{TRACE}:{span_id(number)}"


def typed(value):
    match value:
        case None:
            return {}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case bytes():
            return {"bytesValue": b64encode(value).decode()}
        case list():
            return {"arrayValue": {"values": [typed(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value}


def pairs(attributes):
    return [{"key": name, "value": typed(value)} for name, value in attributes.items()]


def ours(**fields):
    return {f"tracestore.{name}": value for name, value in fields.items()}


def event(name, seconds, attributes):
    return {"name": name, "timeUnixNano": str(nanos(seconds)), "attributes": pairs(attributes)}


def note(kind, seconds, **fields):
    """One of our own events."""
    return event(f"tracestore.{kind}", seconds, ours(**fields))


def span(number, attributes, start=1, end=2, parent=None, **more):
    return {
        "traceId": TRACE,
        "spanId": span_id(number),
        "parentSpanId": span_id(parent) if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(nanos(start)),
        "endTimeUnixNano": str(nanos(end)),
        "attributes": pairs(attributes),
        **more,
    }


def request(*spans, resource=None):
    resource = {"service.name": "desk-1"} if resource is None else resource
    scoped = {"scope": {"name": "desk"}, "spans": list(spans)}
    return {
        "resourceSpans": [{"resource": {"attributes": pairs(resource)}, "scopeSpans": [scoped]}]
    }


def message(export):
    def base64_ids(members):
        for name in {"traceId", "spanId", "parentSpanId"} & members.keys():
            members[name] = b64encode(bytes.fromhex(members[name])).decode()
        return members

    respelt = json.loads(json.dumps(export), object_hook=base64_ids)
    return ParseDict(respelt, ExportTraceServiceRequest())


def binary(export):
    return message(export).SerializeToString()


def framed(*exports):
    return b"".join(len(data).to_bytes(4) + data for data in map(binary, exports))


def lines(*exports):
    return "".join(json.dumps(export) + "\n" for export in exports).encode()


def imported(data, **options):
    store = Store(":memory:")
    store.ingest(BytesIO(data), format="otlp", **options)
    return store


def records(data, **options):
    with imported(data, **options) as store:
        return [data_of(record) for record in store.records()]


def converted(*spans, **more):
    return records(lines(request(*spans, **more)))


def findings(data):
    with imported(data) as store:
        return sorted((found.code, found.record_id) for found in store.audit().findings)


def late_answer():
    """A fill lands while the risk tool works, and the agent buys on the old answer."""
    patch = json.dumps([{"op": "replace", "path": "/portfolio/X", "value": 16}])
    start_up = [
        note("run", 0, ledger=["/portfolio/*"]),
        note("state", 0, version=1, snapshot=json.dumps(desk())),
    ]
    fill = [
        note("outcome", 3, id="f1", status="executed", effects='{"/portfolio/X": 6}'),
        note("state", 3, version=2, patch=patch, outcome_ids=["f1"]),
    ]
    buy = {"type": "buy", "effects": {"/portfolio/X": 5}}
    return [
        span(1, {}, 0, 0, events=start_up),
        span(2, {}, 3, 3, events=fill),
        span(3, RISK | ours(snapshot_version=1, depends_on=["/portfolio/X"]), 2, 4, parent=4),
        span(4, AGENT | ours(snapshot_version=1, action=buy, uses=[span_id(3)]), 1, 5),
    ]
