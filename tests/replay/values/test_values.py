import copy
import json
from decimal import Decimal

import pytest
from hypothesis import given

from tests.strategies import json_values
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import dumps, encode, loads
from tracestore.replay.values.comparison import Change, diff, equal, fingerprint
from tracestore.replay.values.patches import PatchFailed, apply_patch, checked
from tracestore.replay.values.pointers import MISSING, matches, moved, value_at


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        ('{"a":1,"b":2}', '{"b":2,"a":1}', True),
        ("[10,0,100]", "[10.0,-0.0,1e2]", True),
        ("[true]", "[1]", False),
        ('{"a":{"b":false}}', '{"a":{"b":0.0}}', False),
        ('"10"', "10", False),
        ('"10"', '"10.0"', False),
        ("{}", '{"a":null}', False),
        ("[1,2]", "[2,1]", False),
        ("0.1000000000000000000000000000001", "0.1000000000000000000000000000002", False),
    ],
)
def test_equality_is_as_data(left, right, same):
    left, right = loads(left), loads(right)
    assert equal(left, right) is same
    assert (fingerprint(left) == fingerprint(right)) is same
    assert (not list(diff(left, right))) is same


@given(json_values)
def test_json_survives_a_round_trip(value):
    assert equal(loads(encode(value)), value)
    assert equal(loads(dumps(value, indent=2).encode()), value)


def test_a_diff_names_the_smallest_values_and_tells_absent_from_null():
    before = {"a": {"b/c": 1, "gone": None}, "list": [1, 2], "grown": [1]}
    after = {"a": {"b/c": 2}, "list": [1, 3], "grown": [1, 2], "new": None}
    assert list(diff(before, after)) == [
        Change("/a/b~1c", 1, 2),
        Change("/a/gone", None, MISSING),
        Change("/grown", [1], [1, 2]),
        Change("/list/1", 2, 3),
        Change("/new", MISSING, None),
    ]
    assert dumps(Change("/new", MISSING, None)) == '{"path":"/new","after":null}'


@pytest.mark.parametrize("value", [5, Decimal("-0.25"), "+5", ".5", "1e3", "5."])
def test_amounts(value):
    assert amount(value) == Decimal(value)


@pytest.mark.parametrize(
    "value", [True, None, "", "NaN", "Infinity", " 5", "1_0", "1,000", "1e999999999", "1e-2000", []]
)
def test_what_is_no_amount(value):
    assert amount(value) is None


def test_pointers_and_patterns():
    state = {"a": {"x": 1, "": 2}, "list": [7, 8], "text": "abc"}
    assert [value_at(state, p) for p in ("/a/", "/list/1")] == [2, 8]
    for nowhere in ("/list/01", "/list/-", "/list/2", "/text/0", "/a/x/y"):
        assert value_at(state, nowhere) is MISSING
    assert matches("/a/*", "/a/new", state)
    assert not matches("/a/*", "/a/x/y", state)
    assert not matches("/list/*", "/list/0", state)
    assert moved("/*/x", state, {**state, "b": {"x": 3}}) == [("/b/x", MISSING, 3)]


def test_a_patch_shares_what_it_leaves_and_changes_nothing_it_was_given():
    state = {"wide": {"a": 1}, "held": {"X": 1}}
    patch = [
        {"op": "add", "path": "/new", "value": {"n": 1}},
        {"op": "replace", "path": "/new/n", "value": 2},
        {"op": "copy", "from": "/new", "path": "/twin"},
        {"op": "replace", "path": "/twin/n", "value": 3},
        {"op": "replace", "path": "/held/X", "value": 2},
    ]
    untouched = copy.deepcopy((state, patch))
    result = apply_patch(state, patch)
    assert result == {"wide": {"a": 1}, "held": {"X": 2}, "new": {"n": 2}, "twin": {"n": 3}}
    assert result["wide"] is state["wide"]
    assert (state, patch) == untouched


def test_a_patch_tests_by_equality_as_data():
    assert apply_patch({"a": 1}, [{"op": "test", "path": "/a", "value": Decimal("1.0")}])
    with pytest.raises(PatchFailed):
        apply_patch({"a": 1}, [{"op": "test", "path": "/a", "value": True}])


def test_patches_cannot_nest_or_double_a_state_without_bound():
    with pytest.raises(PatchFailed, match="copies more than"):
        apply_patch({"a": [0] * 200_000}, [{"op": "copy", "from": "/a", "path": "/a/-"}] * 40)
    with pytest.raises(PatchFailed, match="levels deep"):
        apply_patch({"a": {}}, [{"op": "copy", "from": "", "path": "/a"}] * 300)


@pytest.mark.parametrize(("name", "enabled"), [("tests.json", 92), ("spec_tests.json", 16)])
def test_the_public_json_patch_cases(public_data, name, enabled):
    cases = json.loads((public_data / "rfc6902-json-patch-tests" / name).read_text())
    cases = [case for case in cases if not case.get("disabled")]
    assert len(cases) == enabled
    for case in cases:
        if "error" in case:
            with pytest.raises((PatchFailed, ValueError)):
                apply_patch(case["doc"], map(checked, case["patch"]))
        else:
            assert apply_patch(case["doc"], map(checked, case["patch"])) == case["expected"], case
