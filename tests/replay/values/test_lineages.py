"""Wide containers are reused and compared by their writes, which must never show in a value."""

import copy
import random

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


@pytest.mark.parametrize("seed", range(2))
def test_every_version_is_what_plain_copying_gives(seed):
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


def test_a_copy_that_nothing_holds_is_used_again():
    lineages, state, made = Lineages(), dict.fromkeys(map(str, range(WIDE))), []
    for step in range(20):
        before, draft = state, Draft(state, lineages)
        draft.apply([{"op": "add", "path": f"/new{step}", "value": step}])
        state = draft.document
        assert written_between(before, state) == {f"new{step}"}
        made.append(id(state))
    assert made[-1] == made[-3]
