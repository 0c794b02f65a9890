"""How the gate's refusal of a commit is stored: as a failed validation that holds the commit.

The commit itself is not in the log, because it was never made and its decision stays open.
"""

from collections.abc import Mapping

from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records.models import Decision, Validation
from tracestore.replay.records.parsing import DECODED, data_of, parse_record
from tracestore.replay.values.codec import Json

GATE = "tracestore"
"""The name under which the gate records its own verdicts."""
NOT_DURABLE = "durable"
"""The rule that a commit fails by not reaching the store in time. The commit is not at fault."""

_KEPT = ("uses", "snapshot_version", "mandate_version", "rationale", "prompt")


def refusal_checks(commit: Decision | None, faults: Mapping[str, str]) -> list[Json]:
    """The `checks` that tell why `commit` was refused, given the message for each broken rule."""
    data = data_of(commit) if commit else {}
    checks: list[Json] = [
        {"rule": rule, "passed": False, "detail": {"message": text, "action": data.get("action")}}
        for rule, text in faults.items()
    ]
    checks[0]["detail"]["commit"] = {name: data[name] for name in _KEPT if name in data}
    return checks


def refused_commit(record: Validation) -> Decision | None:
    """The commit that `record` refused for a fault of its own, under the id of `record`."""
    if record.validator != GATE or record.verdict != "fail" or not record.checks:
        return None
    detail = record.checks[0].detail
    if record.checks[0].rule == NOT_DURABLE or type(detail) is not dict or not detail.get("action"):
        return None
    rest = detail.get("commit")
    data = rest if type(rest) is dict else {"snapshot_version": record.snapshot_version}
    own = {"kind": "decision", "agent": record.agent, "id": record.id, "at": record.at}
    own |= {"decision_id": record.decision_id, "clock_at": record.clock_at}
    try:
        commit = parse_record({**data, **own, "action": detail["action"]}, DECODED)
    except InvalidRecord:
        return None
    assert isinstance(commit, Decision)
    return commit


def stated_faults(record: Validation) -> dict[str, str]:
    """The message that the gate gave for each rule that a refused commit broke."""
    return {
        check.rule: check.detail["message"]
        for check in record.checks or ()
        if type(check.detail) is dict and type(check.detail.get("message")) is str
    }
