import json
from decimal import Decimal

import pytest
from pydantic import BaseModel, TypeAdapter, ValidationError

from tests.support import CASES, at, read_lines
from tracestore import Outcome, Record, TracestoreError, to_json
from tracestore.replay.records.parsing import parse_record

pytestmark = pytest.mark.filterwarnings("error")

SHORT = [Decimal("10.5"), Decimal("0.1"), Decimal("1E+24"), 10**24, 10**24 + 1, "1.50", 7]
LONG = [Decimal("1234.123456789012345678"), Decimal("1.000000000000000001"), Decimal("1E+400")]


def holding(number):
    """A record of each kind, with `number` in every field that can hold one."""
    deep, effects = {"a": [{"b": number}]}, {"/a": number}
    own = {
        "request": {"decision_id": "d", "tool": "t", "input": number, "cost": number},
        "response": {"request_id": "q", "claims": [{"id": "c", "type": "rule", "value": deep}]},
        "decision": {"plan": deep, "action": {"type": "buy", "params": deep, "effects": effects}},
        "validation": {
            "decision_id": "d",
            "verdict": "pass",
            "checks": [{"rule": "r", "passed": True, "detail": deep}],
        },
        "outcome": {"status": "executed", "effects": effects, "details": deep},
        "state": {"version": 2, "patch": [{"op": "add", "path": "/a", "value": number}]},
        "run": {"ledger": [{"path": "/a", "tolerance": number}]},
    }
    common = {"agent": "é😀", "id": "x", "at": at(0.25)}
    return [parse_record({"kind": kind, **common, **own[kind]}) for kind in own]


def exactly(text):
    return json.loads(text, parse_float=Decimal)


class Envelope(BaseModel):
    record: Record


@pytest.mark.parametrize("number", SHORT + LONG, ids=str)
def test_a_records_own_ways_are_exact(number):
    for record in holding(number):
        kind = type(record)
        for text in (to_json(record), record.model_dump_json(), record.model_dump_json(indent=2)):
            assert parse_record(exactly(text)) == record
            assert to_json(kind.model_validate_json(text)) == to_json(record)
            assert kind.model_validate_json(text.encode(), strict=True) == record
        assert to_json(kind.model_validate(record.model_dump())) == to_json(record)


@pytest.mark.parametrize("number", SHORT, ids=str)
def test_json_mode_keeps_a_number_that_a_float_can_hold(number):
    for record in holding(number):
        assert parse_record(exactly(json.dumps(record.model_dump(mode="json")))) == record
        assert parse_record(exactly(Envelope(record=record).model_dump_json())["record"]) == record


@pytest.mark.parametrize("number", LONG, ids=str)
def test_pydantics_own_ways_warn_where_they_cannot_be_exact(number):
    for record in holding(number):
        with pytest.warns(UserWarning, match="given as text"):
            assert f'"{number}"' in json.dumps(record.model_dump(mode="json"))
        with pytest.warns(UserWarning, match="given as text"):
            assert f'"{number}"' in Envelope(record=record).model_dump_json()
    for record in holding(LONG[1]):
        with pytest.warns(UserWarning, match="read a record's fractions as floats"):
            TypeAdapter(type(record)).validate_json(to_json(record))


def test_the_worked_cases_come_back_as_they_were():
    records = [parse_record(one) for path in CASES.glob("desk/*.jsonl") for one in read_lines(path)]
    assert len(records) > 50
    for record in records:
        assert type(record).model_validate_json(record.model_dump_json()) == record


def test_pydantics_options_and_errors_stay():
    fill = holding(Decimal("10.5"))[4]
    chosen = {"agent": True, "details": {"a"}, "fill_id": True}
    text = fill.model_dump_json(include=chosen, exclude_none=True, ensure_ascii=True)
    assert text == '{"agent":"\\u00e9\\ud83d\\ude00","details":{"a":[{"b":10.5}]}}'
    assert fill.model_dump(mode="json", exclude={"details": {"a"}})["details"] == {}
    assert "effects" in Outcome.model_json_schema(mode="serialization")["properties"]
    for bad in ("{", "[]", "{}"):
        with pytest.raises(ValidationError):
            Outcome.model_validate_json(bad)
    loose = to_json(exactly(to_json(fill)) | {"at_inferred": "yes"})
    assert Outcome.model_validate_json(loose).at_inferred
    with pytest.raises(ValidationError):
        Outcome.model_validate_json(loose, strict=True)


def test_to_json_writes_only_json():
    assert to_json([float("nan"), 0.1, iter([Decimal("-Infinity")])]) == '["NaN",0.1,["-Infinity"]]'
    with pytest.raises(TracestoreError, match="holds a complex, which JSON cannot"):
        to_json({"a": 1j})
