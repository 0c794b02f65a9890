"""Damaged spans, into a file import and the endpoint: `python -m tests.importers.otlp.fuzz 300`."""

import json
import logging
import sys
import time
from collections import Counter
from io import BytesIO
from random import Random

from tests.importers.otlp import building
from tracestore.importers.ingest import ingest
from tracestore.importers.otlp import annotations, conventions
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.parsing import read_body
from tracestore.web.otlp_replies import JSON, PROTOBUF, Refusal, failure, success
from tracestore.web.otlp_storing import store_spans

FIELDS = {*sum([*annotations.SPAN_FIELDS.values(), *annotations.EVENT_FIELDS.values()], ())}
NAMES = [
    *(annotations.PREFIX + field for field in sorted(FIELDS) + sorted(annotations.EVENT_FIELDS)),
    *conventions.KIND_BY_VALUE,
    *("service.name", "input.value", "output.mime_type", "gen_ai.prompt.0.role", "gen_ai.prompt."),
]
TEXTS = [
    *(
        "",
        "\0",
        "\ud83d",
        "²",
        "=",
        "AA==",
        "sNaN",
        "1e999999999",
        "9" * 5000,
        "-1",
        "0",
        "/a",
        "{",
    ),
    *("[[]]", "[null]", "{}", '{"span_id": []}', '{"type": 1}', "[" * 250 + "]" * 250, "x" * 500),
    *("tool", "model", "chat", "decision", "executed", "pass", "9999-12-31T23:59:59-23:00"),
]
JUNK = [None, True, 0, -1, 1.5, 1e308, 2**63, 2**64 - 1, 10**40, [], [1], [{}], {}, *TEXTS]


def _places(value):
    members = value if isinstance(value, dict) else range(len(value))
    for step in members:
        yield value, step
        if isinstance(value[step], dict | list):
            yield from _places(value[step])


def _fresh(rng, choices):
    return json.loads(json.dumps(rng.choice(choices)))


def damaged(rng):
    """A body and its content type."""
    resource = {"service.name": f"desk-{rng.getrandbits(48)}"}
    export = building.request(*building.late_answer(), resource=resource)
    if rng.random() < 0.3:
        data = bytearray(rng.choice([building.binary, building.framed, building.lines])(export))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(data))
            data[place : place + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(1)
        return bytes(data), JSON if data[0] == ord("{") else PROTOBUF
    for _ in range(rng.randint(1, 3)):
        owner, step = rng.choice([*_places(export)])
        value = building.typed(_fresh(rng, JUNK))
        if step == "attributes" and isinstance(owner[step], list):
            owner[step].append({"key": rng.choice(NAMES), "value": value})
        else:
            owner[step] = _fresh(rng, NAMES if step in ("key", "name") else [*JUNK, *[value] * 20])
    return building.lines(export), JSON


def attempt(log, seed):
    """Raises on anything but a clean refusal or records that can be read back."""
    data, media = damaged(Random(seed))
    before = log.head().seq
    try:
        ingest(log, BytesIO(data), format="otlp")
        outcome = "taken"
    except TracestoreError:
        assert log.head().seq == before
        outcome = "refused"
    try:
        success(store_spans(log, data, media, ""), media)
    except Refusal as refusal:
        assert failure(refusal, media).status_code == 400
    for entry in log.scan(after=before):
        read_body(entry.body)
    return outcome


if __name__ == "__main__":
    logging.disable()
    log, seed, outcomes, slowest = Log(":memory:"), time.time_ns(), Counter(), 0
    try:
        while (start := time.process_time()) < float(sys.argv[1]):
            outcomes[attempt(log, seed := seed + 1)] += 1
            slowest = max(slowest, time.process_time() - start)
    finally:
        print(f"last seed {seed}, slowest {slowest:.2f} s of CPU, {dict(outcomes)}")
