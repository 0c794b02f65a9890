"""What an audit reports, and the version of the rules behind it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from tracestore.replay.history.links import Execution

RULES_VERSION = 2
"""Goes up whenever a disposition, a finding or a rebuilt state could come out differently."""

Severity: TypeAlias = Literal["error", "warning", "info"]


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
    """The refused commit, or the record with an error, to whose story this one belongs."""
    execution: Execution | None = None
    """What became of that incident's action. None where only a state is at fault."""


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Something that the audit could not check, and what would let it."""

    agent: str
    code: str
    reason: str
