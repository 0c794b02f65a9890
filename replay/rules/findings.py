"""What an audit reports, and the version of the rules behind it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from tracestore.replay.history.links import Execution

RULES_VERSION = 1
"""Goes up whenever a disposition, a finding or a rebuilt state could come out differently."""

Severity: TypeAlias = Literal["error", "warning", "info"]

SEVERITIES: dict[str, Severity] = {
    "obsolete_claim_used": "error",
    "duplicate_counted": "error",
    "unanswered_treated_as_resolved": "error",
    "action_not_rebound": "error",
    "limit_breached": "error",
    "deadline_missed": "error",
    "rejected_action_executed": "error",
    "state_over_limit": "error",
    "unreconciled_change": "error",
    "historical_unlabelled": "warning",
    "unverifiable": "warning",
    "stale_validation": "warning",
    "duplicate_fill": "warning",
    "binding_mismatch": "warning",
    "result_id_split": "warning",
    "state_gap": "warning",
    "dangling_reference": "warning",
    "late_response": "info",
    "unanswered_request": "info",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One rule broken by one record. The message lists every instance."""

    code: str
    severity: Severity
    agent: str
    record_id: str
    at: datetime
    message: str
    incident: str | None = None
    """The commit, fill or state with an error finding to whose story this one belongs."""
    execution: Execution | None = None
    """What became of that incident's action. None where only a state is at fault."""


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Something that the audit could not check, and what would let it."""

    agent: str
    code: str
    reason: str
