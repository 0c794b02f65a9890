"""The views: one class for the rows of each, whose fields are its columns.

No name here may be a keyword of DuckDB or PostgreSQL, so that none ever needs quotes.
"""

import re
from datetime import datetime
from functools import cache
from typing import NewType

from msgspec import Struct
from msgspec.structs import fields

from tracestore.replay.values.codec import Json, encode

JsonText = NewType("JsonText", str)


class ViewRow(Struct, gc=False):
    """What every view has: the agent, time and log position of the record behind the row."""

    agent: str
    ts: datetime
    seq: int


class RecordRow(ViewRow):
    kind: str
    id: str
    tool: str | None
    status: str | None
    body: JsonText


class CallRow(ViewRow):
    request_id: str
    decision_id: str
    tool: str
    call_type: str
    upstream: str | None
    call_cost: float | None
    bound_version: int | None
    deadline: datetime | None
    response_id: str | None
    response_seq: int | None
    response_ts: datetime | None
    status: str | None
    latency_ms: float | None
    deliveries: int
    duplicates: int
    unanswered: bool
    late: bool
    late_reasons: list[str]
    late_detail: str | None
    build: str | None
    model: str | None


class PromptRow(ViewRow):
    request_id: str
    conversation_id: str
    call_number: int
    message_count: int
    missing: int
    is_list: bool


class MessageRow(ViewRow):
    request_id: str
    conversation_id: str
    first_call: int
    last_call: int
    place: int
    member_name: str | None
    message: JsonText


class ClaimRow(ViewRow):
    response_id: str
    request_id: str
    decision_id: str | None
    tool: str | None
    claim_id: str
    claim_type: str
    claim_text: str | None
    claim_value: JsonText | None
    depends_on: list[str]
    source_ts: datetime | None
    valid_until: datetime | None
    disposition: str
    reason: str


class ClaimUseRow(ViewRow):
    commit_id: str
    decision_id: str
    response_id: str | None
    request_id: str | None
    tool: str | None
    claim_id: str | None
    claim_type: str | None
    use_role: str
    unanswered: bool
    disposition: str | None
    reason: str | None
    stated_disposition: str | None
    age_ms: float | None


class DecisionRow(ViewRow):
    decision_id: str
    commit_id: str | None
    thread: str
    status: str
    started_ts: datetime
    expires_ts: datetime | None
    bound_version: int | None
    current_version: int | None
    requests: int
    action_type: str | None
    params: JsonText | None
    effects: JsonText | None
    rationale: str | None
    execution: str | None
    error_codes: list[str]
    build: str | None
    model: str | None


class DecisionRunRow(ViewRow):
    """A row of `decisions`, less what later records may change however far off they are."""

    decision_id: str
    build: str | None
    model: str | None


class ValidationRow(ViewRow):
    validation_id: str
    decision_id: str
    commit_id: str | None
    validator_name: str
    verdict: str
    failed_rules: list[str]
    snapshot_version: int | None
    current_version: int | None


class OutcomeRow(ViewRow):
    outcome_id: str
    decision_id: str | None
    commit_id: str | None
    status: str
    is_fill: bool
    fill_id: str | None
    effects: JsonText | None
    duplicate_of: str | None
    booked_version: int | None
    order_id: str | None
    filled_ts: datetime | None


class OrderRow(ViewRow):
    commit_id: str
    decision_id: str
    order_id: str | None
    action_type: str | None
    status: str
    promised: bool
    effects: JsonText | None
    filled: JsonText
    remaining: JsonText
    fills: int
    closed_by: str | None
    closed_ts: datetime | None
    error_codes: list[str]
    build: str | None
    model: str | None


class StateChangeRow(ViewRow):
    state_id: str
    state_version: int
    previous_version: int | None
    pointer: str | None
    old_value: JsonText | None
    new_value: JsonText | None
    delta: float | None
    outcome_ids: list[str]
    decision_ids: list[str]
    fault: str | None


class LimitUsageRow(ViewRow):
    state_version: int
    pointer: str
    limit_path: str
    amount: float
    amount_text: str
    min_amount: float | None
    max_amount: float | None
    used: float | None
    breached: bool
    until_version: int | None
    until_ts: datetime | None
    position_pointer: str | None
    limit_price: str | None
    limit_total: str | None
    commit_id: str | None


class FindingRow(ViewRow):
    code: str
    severity: str
    record_id: str
    message: str
    incident: str | None
    execution: str | None
    build: str | None
    model: str | None


class RunRow(ViewRow):
    run_id: str
    build: str | None
    model: str | None
    volatile_paths: list[str]
    ledger_paths: list[str]
    until_ts: datetime | None
    promised: bool
    closed_ts: datetime | None


VIEWS: dict[str, type[ViewRow]] = {
    "records": RecordRow,
    "calls": CallRow,
    "claims": ClaimRow,
    "claim_uses": ClaimUseRow,
    "decisions": DecisionRow,
    "validations": ValidationRow,
    "outcomes": OutcomeRow,
    "orders": OrderRow,
    "state_changes": StateChangeRow,
    "limit_usage": LimitUsageRow,
    "findings": FindingRow,
    "runs": RunRow,
    "prompts": PromptRow,
    "messages": MessageRow,
}
KEPT_VIEWS: dict[str, type[ViewRow]] = {**VIEWS, "decision_runs": DecisionRunRow}
"""These, and the one that the cache holds for `stats` alone."""

# Times carry their zone: compared with a plain TIMESTAMP, '10:00+02:00' would lose its offset.
_SQL_TYPES: dict[object, str] = {
    annotation: sql
    for python, sql in (
        (str, "VARCHAR"),
        (int, "BIGINT"),
        (float, "DOUBLE"),
        (bool, "BOOLEAN"),
        (datetime, "TIMESTAMPTZ"),
        (JsonText, "JSON"),
        (list[str], "VARCHAR[]"),
    )
    for annotation in (python, python | None)
}


@cache
def columns_of(view: str) -> dict[str, str]:
    """Each column's SQL type, in order."""
    return {field.name: _SQL_TYPES[field.type] for field in fields(KEPT_VIEWS[view])}


_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def mended(text: bytes) -> bytes:
    """JSON with U+FFFD for each half of a character, which DuckDB would refuse."""
    if b"\\ud" not in text:
        return text
    return _ESCAPES.sub(lambda match: "\ufffd".encode() if match[1] else match[0], text)


def json_text(value: Json) -> JsonText:
    """`value` for a JSON column, with every digit of its numbers."""
    return JsonText(mended(encode(value)).decode())


def line_of(row: ViewRow) -> bytes:
    """`row` as the line of JSON from which DuckDB reads it."""
    return mended(encode(row)) + b"\n"
