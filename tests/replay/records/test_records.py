from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.support import at
from tracestore import Request, TracestoreError
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.parsing import body_of, data_of, difference, parse_record, read_body

BASE = {"agent": "a", "id": "x", "at": at(0)}
REQUEST = {"kind": "request", **BASE, "decision_id": "d", "tool": "t"}


def normalised(**fields):
    return data_of(parse_record({**BASE, **fields}))


def test_nulls_and_defaults_are_dropped_from_our_fields_only():
    assert normalised(
        kind="Decision",
        decision_id="x",
        phase="COMMITTED",
        thread=None,
        format=1,
        at_inferred=False,
        lost_before=0,
        meta={"note": None},
        action={"type": "Buy", "params": None, "effects": {}},
        uses=[{"response_id": 7, "role": "Current", "claim_id": None}],
    ) == {
        "kind": "decision",
        **BASE,
        "meta": {"note": None},
        "action": {"type": "Buy", "effects": {}},
        "uses": [{"response_id": "7"}],
    }


def test_a_patch_keeps_its_null_and_loses_its_default_base():
    patch = [{"op": "Add", "path": "/a", "value": None}]
    data = normalised(kind="state", version=3, base_version=2, patch=patch)
    assert data["patch"] == [{"op": "add", "path": "/a", "value": None}]
    assert "base_version" not in data


def test_an_empty_depends_on_differs_from_none():
    assert data_of(parse_record({**REQUEST, "depends_on": []}))["depends_on"] == []
    assert "depends_on" not in data_of(parse_record({**REQUEST, "depends_on": None}))


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("1000000000000000000000000", "1000000000000000000000000"),
        ("0.123456789012345678901", "0.123456789012345678901"),
        ("1e999999999", "1E+999999999"),
        ("[NaN,Infinity,-Infinity]", '["NaN","Infinity","-Infinity"]'),
        (r'"a\u0000b"', r'"a\u0000b"'),
        (r'{"\ud83d":"é\ud83d"}', r'{"\ud83d":"é\ud83d"}'),
        ('{"k":1,"k":2}', '{"k":2}'),
    ],
)
def test_values_come_back_as_written(written, stored):
    head = f'{{"kind":"request","agent":"a","id":"x","at":"{at(0)}","decision_id":"d","tool":"t"'
    body = body_of(read_body(f'{head},"input":{written}}}'.encode()))
    assert body.decode() == f'{head},"input":{stored}}}'


def test_a_record_holds_its_own_exact_copy_of_python_values():
    value = {"price": 0.1, "sizes": (1, 2), "gap": float("nan"), 5: True}
    record = Request(**REQUEST, input=value)
    value["price"] = 9
    assert record.input == {"price": Decimal("0.1"), "sizes": [1, 2], "gap": "NaN", "5": True}


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-02T10:00:00.25Z",
        "2026-03-02t10:00:00.250z",
        "2026-03-02 11:00:00.25+01:00",
        "2026-03-02 05:00:00,25 -0500",
        "2026-03-02 10:00:00.25 UTC",
        "2026-03-02T10:00:00.250000999Z",
        1772445600.25,
        1772445600250,
        "1772445600250000",
        1772445600250000000,
        datetime(2026, 3, 2, 19, 0, 0, 250000, ZoneInfo("Asia/Tokyo")),
    ],
)
def test_every_spelling_of_a_time_gives_one_body(spelling):
    assert normalised(kind="run", at=spelling)["at"] == "2026-03-02T10:00:00.250000Z"


def test_a_time_zone_places_a_bare_time_unless_daylight_saving_blurs_it():
    paris = Reading(timezone=ZoneInfo("Europe/Paris"))
    record = parse_record({**REQUEST, "at": "2026-07-01 12:00"}, paris)
    assert record.at == datetime(2026, 7, 1, 10, tzinfo=UTC)
    for blurred in ("2026-10-25 02:30", "2026-03-29 02:30"):
        with pytest.raises(TracestoreError, match="daylight saving"):
            parse_record({**REQUEST, "at": blurred}, paris)


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


STATE = {"kind": "state", **BASE, "version": 1}
CLAIM = {"id": "c", "type": "rule"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "must be an object, not a list"),
        (BASE, "`kind` is missing"),
        ({**BASE, "kind": "span"}, '`kind` is "span". It must be one of request'),
        ({**BASE, "kind": "span", "format": 3}, "Upgrade tracestore"),
        ({**REQUEST, "format": 3, "novel": 1}, "Upgrade tracestore"),
        ({**REQUEST, "tool": None}, "`tool` is missing"),
        ({**REQUEST, "depend_on": []}, "Did you mean `depends_on`"),
        ({**REQUEST, "timestamp": 1}, "The fields are kind, agent, id, at"),
        ({**REQUEST, "input": 10**4300}, "more than 4,300 digits"),
        ({**REQUEST, "depends_on": "/a"}, "`depends_on` must be a list"),
        ({**REQUEST, "depends_on": ["a"]}, "`depends_on[0]` is not a JSON Pointer"),
        ({**REQUEST, "id": "a\0"}, "`id` holds a NUL"),
        ({**REQUEST, "agent": "\ud83d"}, "`agent` holds half of a character"),
        ({**REQUEST, "agent": ""}, "`agent` must not be empty"),
        ({**REQUEST, "at": "2026-03-02 10:00"}, "has no time zone"),
        ({**REQUEST, "at": "03/02/2026"}, "not an ISO 8601 time"),
        ({**REQUEST, "at": 12345}, "unit is in doubt"),
        ({**REQUEST, "at": "0001-01-01T00:00:00+01:00"}, "outside the years"),
        ({**REQUEST, "cost": "1e999999999"}, "`cost` must be a number"),
        ({**REQUEST, "cost": float("inf")}, "`cost` must be a number"),
        ({**REQUEST, "snapshot_version": True}, "must be a whole number"),
        ({**REQUEST, "input": {1, 2}}, "`input` holds a set"),
        ({**REQUEST, "input": nested(201)}, "`input` is nested more than 200"),
        (STATE, "exactly one of `snapshot` and `patch`"),
        ({**STATE, "snapshot": []}, "`snapshot` must be an object"),
        ({**STATE, "version": -1, "snapshot": {}}, "`version` must be at least 0"),
        ({**STATE, "patch": [], "base_version": 1}, "`base_version` lower"),
        ({**STATE, "patch": [{"op": "add", "path": "/a"}]}, "`patch[0]` needs a `value`"),
        ({**BASE, "kind": "response", "request_id": "q", "claims": [CLAIM] * 2}, "'c' twice"),
        ({**BASE, "kind": "decision", "uses": [{}]}, "needs a `response_id` or a `request_id`"),
        ({**BASE, "kind": "decision", "action": {"type": "b", "efects": {}}}, "mean `effects`"),
        ({**BASE, "kind": "run", "ledger": [{"path": "/a", "tolerance": -1}]}, "not be negative"),
    ],
)
def test_a_bad_record_is_refused_by_field(data, message):
    with pytest.raises(TracestoreError) as refusal:
        parse_record(data)
    assert message in str(refusal.value)


def test_the_deepest_value_allowed_survives():
    record = parse_record({**REQUEST, "input": nested(200)})
    assert read_body(body_of(record)) == record


def test_bodies_differ_only_as_data():
    assert difference(b'{"a":10,"b":1}', b'{"b":1,"a":10.0}') is None
    assert difference(b'{"a":{"b":1}}', b'{"a":{"b":true}}') == "`a/b` was 1 and is now true"
