"""Views and the figures of `stats` go on from a settled point, and equal a whole replay's."""

import json
import random
from contextlib import closing
from datetime import datetime

import pytest

from tests.benchmarks.fleet import Fleet
from tests.reading.long_traces import long_trace
from tests.reading.test_resuming import folded, short_stretches  # noqa: F401
from tests.strategies import tangled_trace
from tracestore.analytics.check import check_cache
from tracestore.analytics.derive import lines_in, packed_rows, resumed_rows
from tracestore.cache.stretches import StretchCache
from tracestore.store import Store, log_of

VIEWS = "calls", "decision_runs", "findings"


def rows_of(packed):
    rows = map(json.loads, lines_in(packed.rows))
    return {(datetime.fromisoformat(row["ts"]), row["seq"], row.get("code")): row for row in rows}


def resume_in_steps(path, records, rng):
    """Gives how often the rows went on from a point after the first record."""
    held, after, resumed = {view: {} for view in VIEWS}, 0, 0
    with Store(path) as store, closing(StretchCache(log := log_of(store))) as cache:
        while after < len(records):
            store.append(records[after : (upto := min(after + rng.randint(1, 25), len(records)))])
            if rng.random() < 0.5:
                store.audit()
            asked = log, records[0]["agent"], upto
            whole = packed_rows(VIEWS, *asked)
            for view, new in resumed_rows(cache, dict.fromkeys(VIEWS, after), *asked).items():
                kept = {
                    at: row for at, row in held[view].items() if new.start and at[:2] < new.start
                }
                held[view] = kept | rows_of(new)
                assert held[view] == rows_of(whole[view])
                resumed += bool(kept)
            after = upto
    return resumed


@pytest.mark.usefixtures("short_stretches")
def test_resumed_rows_are_those_of_a_whole_replay(tmp_path):
    resumed = 0
    for seed in range(6):
        rng = random.Random(seed)
        records = long_trace(rng) if seed % 3 else tangled_trace(rng).data
        resumed += resume_in_steps(tmp_path / f"{seed}.db", records, rng)
    assert resumed > 10


@pytest.mark.usefixtures("short_stretches")
def test_the_files_lose_just_the_rows_that_are_made_again(store):
    """Records of one instant lie on both sides of a settled point."""
    for batch in Fleet(2, incident_rate=0.5).batches(200, 70):
        store.append({**record, "at": record["at"][:19] + "Z"} for record in batch)
        store.stats()
    assert check_cache(log_of(store)) == []


def test_stats_after_new_records_reads_only_the_last_few(store, folded):  # noqa: F811
    fleet = Fleet(1)
    store.append(records := list(fleet.records(4200)))
    store.stats(), store.audit()
    store.append(new := list(fleet.records(100)))
    folded.clear()
    found = store.stats()
    assert len(set(folded)) < 1300
    requests = sum(record["kind"] == "request" for record in records + new)
    assert sum(tool.calls for tool in found.tools) == found.builds[0].decisions == requests
