"""The rows of `limit_usage` for limits with a price, on a total and on one order."""

import random
from copy import deepcopy

from tests.support import Trace
from tests.web.traces import priced


def rows(store, columns, where):
    found = store.query(f"SELECT {columns} FROM limit_usage WHERE {where} ORDER BY seq, pointer")
    return [tuple(row.values()) for row in found]


def test_values_and_totals_are_named_as_the_rules_name_them(store):
    store.append(priced().data)
    columns = "pointer, position_pointer, amount, used, breached"
    assert rows(store, columns, "until_version IS NULL") == [
        ("/portfolio/Y", "/portfolio/Y", -20, None, False),
        ("the value of /portfolio/Y at /market/Y", "/portfolio/Y", -2000, None, False),
        ("/portfolio/X", "/portfolio/X", 25, 0.25, False),
        ("the net sum of /portfolio/*", None, 5, 0.125, False),
        ("the gross value of /portfolio/* at /market/*", None, 5300, 1.06, True),
        ("the value of /portfolio/X at /market/X", "/portfolio/X", 3300, 1.1, True),
    ]
    assert rows(store, "amount", "pointer = '/portfolio/X'") == [(10,), (13,), (25,)]


def test_an_order_has_a_row_that_ends_where_it_starts(store):
    store.append(priced().data)
    columns = "commit_id, pointer, amount, breached, until_version - state_version"
    name = "one order's change to /portfolio/X"
    assert rows(store, columns, "commit_id IS NOT NULL") == [
        ("c1", name, 3, False, 0),
        ("c2", name, 12, True, 0),
        ("c3", name, 4, False, 0),
    ]


def test_the_rows_at_each_version_are_what_that_state_gives(store):
    """Positions, prices and the limits themselves come and go."""
    rng, trace, expected = random.Random(0), Trace(), set()
    limits = [
        {"path": "/held/*", "price": "/market/*", "total": total, "max": 50}
        for total in (None, "net", "gross")
    ]
    state = {"held": {}, "market": {}, "mandate": {"limits": limits}}
    trace.snapshot(0, deepcopy(state))
    for version in range(1, 200):
        root, name = rng.choice(["held", "market"]), rng.choice("ABC")
        if rng.random() < 0.1:
            root, name, value = "mandate", "limits", rng.sample(limits, rng.randint(0, 3))
        else:
            value = rng.choice([None, *range(-4, 5)])
        if value is None and name in state[root]:
            del state[root][name]
            patch = [{"op": "remove", "path": f"/{root}/{name}"}]
            trace.add("state", f"s{version}", version=version, patch=patch)
        else:
            state[root][name] = 0 if value is None else value
            trace.set(version, f"/{root}/{name}", state[root][name])
        held, market = state["held"], state["market"]
        worth = {at: n * market.get(at, 0) for at, n in held.items() if not n or at in market}
        for total in (limit["total"] for limit in state["mandate"]["limits"]):
            if total is None:
                expected |= {(version, f"/held/{at}", value) for at, value in worth.items()}
            elif worth.keys() == held.keys():
                values = worth.values() if total == "net" else map(abs, worth.values())
                expected.add((version, total, sum(values)))
    store.append(trace.data)
    found = store.query(
        "SELECT v, coalesce(position_pointer, limit_total), amount "
        "FROM limit_usage, range(1, 200) AS versions (v) "
        "WHERE v >= state_version AND v < coalesce(until_version, 200)"
    )
    assert sorted(tuple(row.values()) for row in found) == sorted(expected)
