"""The desk cases: incidents rebuilt from public reports, each with the verdict that it deserves."""

import json
import re

import pytest

from tests.support import CASES
from tracestore import Store

DESK = CASES / "desk"
EXPECTED = json.loads((DESK / "expected.json").read_text())


def says(pattern, text):
    return re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text, re.IGNORECASE)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_desk_case_gets_its_verdict(name):
    wanted = EXPECTED[name]
    with Store(":memory:") as store:
        store.ingest([DESK / f"{name}.jsonl"])
        report = store.audit()
    errors = [one for one in report.findings if one.severity == "error"]
    warnings = [one for one in report.findings if one.severity == "warning"]
    assert bool(errors) != bool(wanted.get("clean") or wanted.get("no_error"))
    assert not (wanted.get("clean") and warnings)
    assert not {one.record_id for one in errors} & set(wanted.get("no_error_on", ()))
    if "error_on" in wanted:
        errors = [one for one in errors if one.record_id == wanted["error_on"]]
        assert errors
    for id in wanted.get("must_name", ()):
        assert any(id in one.message for one in errors)
    for incident in report.incidents:
        if incident.record_id in {one.incident for one in errors}:
            for pattern in wanted.get("cause_must_say", ()):
                assert says(pattern, incident.cause), incident.cause
            for pattern in wanted.get("cause_must_not_say", ()):
                assert not says(pattern, incident.cause), incident.cause
