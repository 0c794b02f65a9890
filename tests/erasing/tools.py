"""Stores with a secret in them, and looking for it in every byte."""

import os
from pathlib import Path

import duckdb

from tests.log.tools import is_postgres, owner
from tests.support import Trace, desk
from tracestore import Store

SECRET = "sk-live-4f9Qx7Lm2"
PAYLOADS = {"request": "input", "response": "output", "outcome": "details"}


def leaky(secret=SECRET):
    """An incident, with the secret in each kind of payload, and then a healthy decision without."""
    trace = Trace().run(ledger=[{"path": "/portfolio/*"}], meta={"env": {"KEY": secret}})
    trace.snapshot(1).ask(depends_on=["/portfolio/X"], input={"auth": f"Bearer {secret}"})
    trace.add("outcome", "f", status="executed", effects={"/portfolio/X": 6}, details=[secret])
    trace.set(2, "/portfolio/X", 16, outcome_ids=["f"])
    claims = [{"id": "fits", "type": "conclusion", "text": f"fits {secret}", "value": secret}]
    trace.answer(output={secret: 1}, claims=claims).answer("r1b", output={secret: 1}, claims=claims)
    action = {"type": "buy", "effects": {"/portfolio/X": 5}, "params": {"key": secret}}
    trace.commit(action=action, uses=[{"response_id": "r1"}], rationale=f"as {secret} says")
    trace.validate(checks=[{"rule": "size", "passed": True, "detail": secret}])
    trace.ask("q2", "d2", input="harmless question").answer("r2", "q2", output="harmless answer")
    return trace.commit("c2", "d2", uses=[{"response_id": "r2"}], rationale="harmless reason")


def with_customer(name):
    """The name is a key, a value and a step of pointers, and an answer goes stale on it."""
    held, pointer = desk(customers={name: {"tier": 1}}, owner=name), f"/customers/{name}/tier"
    trace = Trace().snapshot(1, held).ask(depends_on=[pointer], thread=name).set(2, pointer, 2)
    return trace.answer(output=1).commit(buy=1, uses=[{"response_id": "r1"}])


def stored(target, *traces):
    store = Store(target)
    store.append(record for trace in traces for record in trace.data)
    return store


def verdicts(store):
    found = store.audit().findings
    return [(one.agent, one.record_id, one.code, one.severity, one.incident) for one in found]


def by_id(target):
    with Store(target) as store:
        return {record.id: record for record in store.records()}


def all_bytes(target):
    """Of a store's files, or of every column of its table."""
    if not is_postgres(target):
        files = Path(target).parent.glob(f"*{Path(target).name}*")
        return b"".join(map(Path.read_bytes, files))
    with owner(target) as sql:
        return repr(sql("SELECT * FROM records").fetchall()).encode()


def cached_bytes():
    """Of every file in the cache, with Parquet also as it reads once decompressed."""
    files = [path for path in Path(os.environ["TRACESTORE_CACHE"]).rglob("*") if path.is_file()]
    tables = [duckdb.read_parquet(str(one)) for one in files if one.suffix == ".parquet"]
    return b"".join(map(Path.read_bytes, files)) + repr([_as_text(one) for one in tables]).encode()


def _as_text(table):
    return table.select("COLUMNS(*)::VARCHAR").fetchall()
