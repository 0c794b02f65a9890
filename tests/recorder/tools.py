"""What the recorder's tests share."""

import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing, contextmanager

from tests.support import desk
from tracestore import Recorder, Store

X = "/portfolio/X"
BUY = {X: 5}


def fits(question="room?"):
    return {"fits": True}


def codes(findings):
    return sorted(finding.code for finding in findings)


def records(target, kind=None):
    with Store(target) as store:
        return [record for record in store.records() if kind in (None, record.kind)]


def audited(target, *severities):
    with Store(target) as store:
        return [f for f in store.audit().findings if f.severity in (severities or [f.severity])]


def state(target, agent="desk-1", version=None):
    with Store(target) as store:
        return store.state(agent, version).state


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def locked(path):
    """Another program holds a write transaction open on the store."""
    with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def script(target, body):
    """Runs `body` in a process of its own, which finds the store in `sys.argv[1]`."""
    code = "import os, sys, tracestore\n" + textwrap.dedent(body)
    command = [sys.executable, "-c", code, target]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def order(rec, amount=5, pointer=X, **options):
    """One order, in a decision of its own."""
    with rec.decision() as d:
        return d.commit_sync("order", effects={pointer: amount}, **options)


def position(rec):
    return rec.current["portfolio"]["X"]


def remaining(rec):
    return [(one.order_id, one.remaining.get(X)) for one in rec.orders()]


def trader(target, limit=18, held=10, **options):
    """An enforcing recorder that tracks orders. On its first run it holds `held` of X."""
    settings = {"orders": True, "enforce": True, "ledger": ["/portfolio/*"]} | options
    rec = Recorder(target, "desk-1", **settings)
    if rec.version is None:
        rec.state(desk(held, limit))
    return rec
