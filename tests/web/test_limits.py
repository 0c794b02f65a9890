"""Limits with a price, on a total and on one order, on the state's page and in the report."""

import pytest

from tests.support import Trace
from tests.web.traces import link, parts, priced, text_of

VALUE = "the value of /portfolio/X at /market/X"
GROSS = "the gross value of /portfolio/* at /market/*"
ORDER = "one order's change to /portfolio/X"


def charted(html):
    return parts(html, '<div class="name"><b.*?</b>')


def test_the_table_has_each_kind_with_the_sums_that_the_audit_gives(get, store):
    store.append(priced().data)
    html = get("/state", agent="desk-1")
    assert parts(html, "<tr>\\s*<th scope=.row.><a.*?</tr>")[:3] == [
        f"{VALUE} 3300, outside 3828 no limit 3000",
        f"{GROSS} 5300, outside 5828 no limit 5000",
        f"{ORDER} the last order 4 n/a -10 10",
    ]
    assert "the net sum of /portfolio/* 5 9 -20 40" in text_of(html)
    assert charted(html)[:3] == [VALUE, GROSS, ORDER]
    [message] = [one.message for one in store.audit().findings if one.record_id == "c3"]
    assert "3828" in message and "5828" in message
    assert charted(get(link(html, "the value of /portfolio/Y"))) == [VALUE.replace("X", "Y")]
    assert "no amount to chart" in get("/state", agent="desk-1", pointer="the moon")


def test_an_open_order_that_shrinks_a_position_leaves_the_gross_sum(get, store):
    action = {"type": "cover", "effects": {"/portfolio/Y": 5}}
    store.append(priced().commit("c4", "d4", action=action).data)
    text = text_of(get("/state", agent="desk-1"))
    assert f"{GROSS} 5300, outside 5828 " in text
    assert "the net sum of /portfolio/* 5 14 " in text


@pytest.mark.parametrize(("id", "first"), [("c2", [ORDER, "/portfolio/X"]), ("c3", [VALUE, GROSS])])
def test_a_report_charts_the_limit_that_was_broken(get, store, id, first):
    store.append(priced().data)
    html = get("/report", agent="desk-1", around=id)
    assert charted(html)[:2] == first
    assert "why desk-1 /portfolio/X" in html
    assert (f"{ORDER} within its limit 12 above" in text_of(html)) == (id == "c2")


def test_a_report_charts_a_limit_that_was_cut(get, store):
    limit = {"path": "/portfolio/*", "price": "/market/*", "max": 3000}
    state = {"portfolio": {"W": 1, "X": 10}, "market": {"W": 1, "X": 100}}
    trace = Trace().snapshot(1, {**state, "mandate": {"limits": [limit]}})
    store.append(trace.set(2, "/mandate/limits/0/max", 900).data)
    html = get("/report", agent="desk-1")
    assert charted(html) == [VALUE, "/portfolio/X"]
    assert f"{VALUE} at most 900" in text_of(html)
