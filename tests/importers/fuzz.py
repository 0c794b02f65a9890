"""Feeds damaged files to every importer, which must take or refuse each one cleanly.

    python -m tests.importers.fuzz --seconds 300 --seed 1 [FORMAT=FILE]...

A case is made from its seed alone, so `--seed N --cases 1` repeats a failure.
"""

import argparse
import faulthandler
import gzip
import json
import random
import tempfile
import time
from collections import Counter
from io import BytesIO
from itertools import count, islice
from pathlib import Path

from tests.support import SAMPLES
from tracestore.importers.formats import FORMATS
from tracestore.importers.ingest import ingest
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.parsing import read_body

ODD_VALUES = [
    *[None, True, 0, -1, 1.5, 10**30, float("nan"), "", "\0", "\ud83d", "x" * 500, "/", "1e999999"],
    *[[], {}, [[]], [None], [{}], {"": None}, "assistant", "tool", "tool_use", "function_call"],
    *["9999-12-31T23:59:59.999999Z", "0001-01-01T00:00:00Z", "2026-03-02 10:00", 1777887000],
]
ODD_BYTES = [*(bytes([byte]) for byte in b'{}[]",:\\\n\0\xff'), b"[" * 600, b"9" * 5000, b"\\ud83d"]


def _events(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def _openai():
    call = {"index": 0, "id": "c" * 24, "function": {"name": "quote", "arguments": '{"s": 1}'}}
    asks = {"role": "assistant", "content": "Wait.", "tool_calls": [call]}
    chat = [{"role": "system", "content": "Trade."}, {"role": "user", "content": "X?"}, asks]
    chat.append({"role": "tool", "tool_call_id": call["id"], "content": "1", "time": 1777887000})
    items = [
        {"type": "reasoning", "summary": []},
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {}},
        {"type": "function_call", "call_id": "f", "name": "quote", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "f", "output": "1"},
    ]
    chunks = [{"choices": [{"index": 0, "delta": asks}], "created": 1777887000}]
    done = [{"type": "response.completed", "response": {"id": "r", "output": items[:3]}}]
    return [
        [{"messages": chat, "session_id": "s"}, chat, *chat, *items],
        [{"request": {"messages": chat[:2]}, "response": r} for r in (chunks, _events(*chunks))]
        + [{"request": {"messages": chat}, "response": {"choices": [{"message": asks}]}}],
        [
            {"request": {"input": "X?", "instructions": "Trade."}, "response": done},
            {"request": {"input": items[3:], "previous_response_id": "r"}, "response": done},
        ],
    ]


def _anthropic():
    use = {"type": "tool_use", "id": "t" * 24, "name": "quote", "input": {"s": 1}}
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Wait."}, use]
    gave = {"type": "tool_result", "tool_use_id": use["id"], "content": blocks[1:2]}
    chat = [
        {"role": "user", "content": "X?"},
        {"role": "assistant", "content": blocks, "id": "m", "usage": {"input_tokens": 1}},
        {"role": "user", "content": [gave]},
    ]
    events = [
        {"type": "message_start", "message": {"id": "m", "content": [], "usage": {}}},
        {"type": "content_block_start", "index": 0, "content_block": use},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {}},
    ]
    logged = [(chat[:1], chat[1]), (chat, events), (chat, _events(*events))]
    return [
        [{"type": "line", "message": one, "timestamp": "2026-03-02T10:00:00Z"} for one in chat],
        [{"request": {"system": "Trade.", "messages": m}, "response": r} for m, r in logged],
    ]


def _gemini():
    call = {"functionCall": {"name": "quote", "args": {"s": 1}}}
    gave = {"functionResponse": {"name": "quote", "response": {"price": 1}}}
    asks = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Wait."}, call]}
    chat = [{"role": "user", "parts": [{"text": "X?"}]}, asks, {"role": "user", "parts": [gave]}]
    reply = {"candidates": [{"content": asks, "finishReason": "STOP"}], "responseId": "r"}
    logged = [(chat[:1], reply), (chat, [reply]), (chat, _events(reply))]
    return [
        [{"contents": chat, "systemInstruction": {"parts": [{"text": "Trade."}]}}, chat, *chat],
        [{"request": {"contents": m}, "response": r} for m, r in logged],
    ]


def _bedrock():
    use = {"toolUse": {"toolUseId": "t" * 24, "name": "quote", "input": {"s": 1}}}
    gave = {"toolResult": {"toolUseId": "t" * 24, "content": [{"json": {"price": 1}}]}}
    asks = {"role": "assistant", "content": [{"text": "Wait."}, use]}
    chat = [
        {"role": "user", "content": [{"text": "X?"}]},
        asks,
        {"role": "user", "content": [gave]},
    ]
    events = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockStart": {"contentBlockIndex": 0, "start": use}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": "{}"}}}},
        {"messageStop": {"stopReason": "tool_use"}},
    ]
    reply = {"output": {"message": asks}, "stopReason": "tool_use"}
    logged = [(chat[:1], reply), (chat, events), (chat, {"stream": events})]
    return [
        [{"messages": chat, "system": [{"text": "Trade."}]}, chat],
        [{"request": {"messages": m}, "response": r} for m, r in logged],
    ]


def _otlp():
    pairs = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "quote"}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "parentSpanId": "c" * 16, "name": "quote"}
    span |= {"startTimeUnixNano": "1777887000000000000", "endTimeUnixNano": "1777887001000000000"}
    span["attributes"] = [{"key": k, "value": {"stringValue": v}} for k, v in pairs.items()]
    return [[{"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": [span]}]}]}]]


def _documents(path):
    text = Path(path).read_text("utf-8")
    return list(map(json.loads, text.splitlines())) if "jsonl" in str(path) else [json.loads(text)]


def samples(more=()):
    """Each format's sample files, as lists of documents. `more` holds FORMAT=FILE."""
    native = [_documents(path) for path in sorted(SAMPLES.glob("*.jsonl"))]
    found = {"native": native, "openai": _openai(), "anthropic": _anthropic(), "otlp": _otlp()}
    found |= {"gemini": _gemini(), "bedrock": _bedrock()}
    for name, _, path in (text.partition("=") for text in more):
        found[name].append(_documents(path))
    return found


def _slots(value):
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        yield value, key
        yield from _slots(value[key])


def _damaged(rng, documents):
    documents = json.loads(json.dumps(documents))
    slots = list(_slots(documents))
    for _ in range(rng.randrange(4)):
        (holder, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
        value = rng.choice(ODD_VALUES) if rng.random() < 0.7 else other[other_key]
        moved = type(holder) is dict and type(other_key) is str and rng.random() < 0.3
        holder[other_key if moved else key] = json.loads(json.dumps(value))
    indent = rng.choice([None, None, 1])
    parts = [documents] if rng.random() < 0.2 else documents
    data = "\n".join(json.dumps(part, indent=indent) for part in parts).encode()
    data = gzip.compress(data, mtime=0) if rng.random() < 0.05 else data
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        start = rng.randrange(len(data) + 1)
        data = data[:start] + rng.choice(ODD_BYTES) + data[start + rng.choice([0, 1, 30, 10**6]) :]
    return data


def trial(seed, files, log, scratch):
    """One case, on a log that is kept between cases. Returns how it ended."""
    rng = random.Random(seed)
    name = rng.choice(list(FORMATS))
    data = _damaged(rng, rng.choice(files[name]))
    options = {
        "format": name if rng.random() < 0.95 else rng.choice(list(FORMATS)),
        "agent": f"case-{seed}",
        "skip_bad": scratch / "bad" if rng.random() < 0.4 else None,
    }
    options["keep_unknown"] = options["format"] == "native" and rng.random() < 0.5
    before = log.head().seq
    try:
        result = ingest(log, BytesIO(data), **options)
    except TracestoreError:
        assert log.head().seq == before, "a refusal appended records"
        return "refused"
    assert len([read_body(entry.body) for entry in log.scan(after=before)]) == result.appended
    assert ingest(log, BytesIO(data), **options).appended == 0, "a second import appended"
    return "taken"


def fuzz(seeds, files):
    with Log(":memory:") as log, tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            try:
                yield trial(seed, files, log, Path(scratch))
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int)
    parser.add_argument("samples", nargs="*", metavar="FORMAT=FILE")
    args = parser.parse_args()
    deadline, endings = time.monotonic() + args.seconds, Counter()
    for ending in fuzz(islice(count(args.seed), args.cases), samples(args.samples)):
        endings[ending] += 1
        faulthandler.dump_traceback_later(30, exit=True)  # A hang ends the run, and shows where.
        if time.monotonic() > deadline:
            break
    print(dict(endings))


if __name__ == "__main__":
    main()
