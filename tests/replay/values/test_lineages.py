"""Wide containers are reused and compared by their writes, which must never show in a value."""

import copy
import random
from operator import length_hint

import pytest

from tracestore.replay.values.lineages import WIDE, Lineages, written_between
from tracestore.replay.values.patches import Draft, apply_patch
from tracestore.replay.values.pointers import unshared_names


def operation(rng, state, step):
    name = rng.choice([one for one in state["map"] if one != "inner"])
    index = rng.randrange(len(state["list"]))
    return rng.choice(
        [
            {"op": "add", "path": f"/map/new{step}", "value": step},
            {"op": "replace", "path": f"/map/{name}", "value": [step]},
            {"op": "remove", "path": f"/map/{name}"},
            {"op": "move", "from": f"/map/{name}", "path": f"/map/inner/{name}"},
            {"op": "add", "path": rng.choice(["/list/-", f"/list/{index}"]), "value": step},
            {"op": "replace", "path": f"/list/{index}", "value": step},
            {"op": "remove", "path": f"/list/{index}"},
            {"op": "copy", "from": "/map", "path": "/twin"} if step % 9 == 0 else None,
        ]
    ) or {"op": "add", "path": "/twin/own", "value": step}


@pytest.mark.parametrize(("seed", "has_counts"), [(0, True), (1, True), (2, False)])
def test_every_version_is_what_plain_copying_gives(monkeypatch, seed, has_counts):
    if not has_counts:
        monkeypatch.setattr("tracestore.replay.values.lineages._UNHELD", None)
    rng, lineages = random.Random(seed), Lineages()
    wide = {f"k{number}": number for number in range(WIDE + 40)}
    plain = {"map": {**wide, "inner": dict(wide)}, "list": list(wide), "twin": {}}
    state, kept = copy.deepcopy(plain), []
    for step in range(300):
        patch, before = [operation(rng, plain, step)], state
        draft = Draft(state, lineages)
        draft.apply(patch)
        state, plain = draft.document, apply_patch(plain, patch)
        assert state == plain and list(state["map"]) == list(plain["map"])
        old, new = before["map"], state["map"]
        assert unshared_names(old, new) == unshared_names(dict(old), dict(new))
        if rng.random() < 0.03:
            kept.append((state, plain))
        if kept and rng.random() < 0.01:
            state, plain = rng.choice(kept)
    assert kept and all(ours == theirs for ours, theirs in kept)


def test_a_copy_that_only_an_argument_or_an_iterator_holds_is_left_alone():
    lineages = Lineages()
    latest = [dict.fromkeys(map(str, range(WIDE)))]

    def step():
        draft = Draft(latest.pop(), lineages)
        draft.apply([{"op": "add", "path": f"/new{len(draft.document)}", "value": 0}])
        latest.append(draft.document)
        return draft.document

    def growth(held, size):
        before = size(held)
        for _ in range(3):
            step()
        return size(held) - before

    for _ in range(500):  # Enough for the interpreter to specialise the calls.
        assert growth(step(), len) == growth(iter(step()), length_hint) == 0
        latest[0] = latest[0] if len(latest[0]) < 2 * WIDE else dict.fromkeys(map(str, range(WIDE)))


def test_a_copy_that_nothing_holds_is_used_again():
    lineages, state, made = Lineages(), dict.fromkeys(map(str, range(WIDE))), []
    for step in range(20):
        before, draft = state, Draft(state, lineages)
        draft.apply([{"op": "add", "path": f"/new{step}", "value": step}])
        state = draft.document
        assert written_between(before, state) == {f"new{step}"}
        made.append(id(state))
    assert made[-1] == made[-3]


def test_a_version_that_is_kept_costs_one_more_copy():
    lineages, state, made = Lineages(), dict.fromkeys(map(str, range(WIDE))), set()
    for step in range(40):
        draft = Draft(state, lineages)
        draft.apply([{"op": "add", "path": f"/new{step}", "value": step}])
        state = draft.document
        if step == 10:
            kept = state
        made.add(id(state))
    assert len(made) <= 4 and len(kept) == WIDE + 11
