"""Putting prompts together from records that no recorder of ours would write."""

import pytest

from tests.support import Trace
from tracestore import Store, TracestoreError
from tracestore.replay.history.facts import RequestFact
from tracestore.replay.history.fold import History
from tracestore.replay.records.prompts import Prompts, missing
from tracestore.replay.rules.evidence import supersedes
from tracestore.replay.values.codec import loads


def shares(request_id, length, *runs, **more):
    runs = [dict(zip(("at", "start", "count"), run, strict=True)) for run in runs]
    return {"request_id": request_id, "length": length, "runs": runs, **more}


def chain(calls):
    trace = Trace().ask("q0", input=[0])
    for n in range(1, calls):
        trace.ask(f"q{n}", input=[n], shares=shares(f"q{n - 1}", n + 1, (0, 0, n)))
    return trace


def test_branches_and_broken_links_read_the_same_everywhere():
    trace = (
        chain(2)
        .ask("branch", input=["b"], shares=shares("q0", 2, (1, 0, 1)))
        .ask("too far", input=[], shares=shares("q1", 3, (0, 0, 3)))
        .ask("blank", shares=shares("too far", 2, (0, 1, 1)))
        .ask("after", input=["a"], shares=shares("blank", 3, (0, 0, 2)))
        .ask("itself", input=["i"], shares=shares("itself", 2, (0, 0, 1)))
        .run("run")
        .ask("no request", input=[], shares=shares("run", 1, (0, 0, 1)))
    )
    expected = {
        "q0": [0],
        "q1": [0, 1],
        "branch": ["b", 0],
        "too far": [0, 1, missing("q1")],
        "blank": {"messages": [1, missing("blank")]},
        "after": [1, missing("blank"), "a"],
        "itself": [missing("itself"), "i"],
        "no request": [missing("run")],
    }
    with Store(":memory:") as store:
        store.append(trace.data)
        assert {id: store.show("desk-1", id).record.input for id in expected} == expected
        rows = store.query("SELECT request_id, whole_input(seq) AS input FROM prompts")
    assert {row["request_id"]: loads(row["input"]) for row in rows} == expected


@pytest.mark.parametrize(
    ("input", "stated", "said"),
    [
        ([], shares("q0", 4, (0, 0, 2), (1, 2, 2)), "overlap or go backwards"),
        ([], shares("q0", 2, (0, 1, 1), (1, 0, 1)), "overlap or go backwards"),
        ([], shares("q0", 1, (0, 0, 2)), "pass its `length`"),
        ([], shares("q0", 10**9, (0, 0, 10**9)), "at most 100000"),
        ([1], shares("q0", 1, (0, 0, 1)), "leaves open, which is 0"),
        ([], shares("q0", 0, members=["tools"]), "needs an object"),
        ({"messages": []}, shares("q0", 0, members=["messages"]), "through `runs`"),
    ],
)
def test_shares_that_cannot_be_right_are_refused(input, stated, said):
    with pytest.raises(TracestoreError, match=said):
        Trace().ask(input=input, shares=stated).records()


def test_a_long_chain_is_read_once():
    records, read = {one.id: one for one in chain(2000).records()}, []
    prompts = Prompts(lambda id: read.append(id) or records[id])
    for n in range(1500, 2000):
        assert prompts.whole(records[f"q{n}"]).input == list(range(n + 1))
    assert len(read) == 1500


def test_the_rules_compare_whole_prompts():
    trace = (
        Trace()
        .ask("first", input=["a", "b"])
        .ask("edited", input=["c"], shares=shares("first", 2, (0, 0, 1)))
        .ask("other", input=["c"], shares=shares("edited", 2, (0, 1, 1)))
        .ask("retry", input=[], shares=shares("other", 2, (0, 0, 2)))
    )
    history = History("desk-1")
    for record in trace.records():
        history.add(record)
    edited, other, retry = (history.find(id, RequestFact) for id in ("edited", "other", "retry"))
    assert supersedes(history, retry, other) and not supersedes(history, other, edited)
