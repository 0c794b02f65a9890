"""What a caller gets from a commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracestore.replay.errors import TracestoreError
from tracestore.replay.rules.findings import Finding


@dataclass(frozen=True, slots=True)
class Commit:
    """A recorded commit. `durable` says whether it reached the store in time."""

    id: str
    decision_id: str
    findings: list[Finding]
    durable: bool
    effects: dict[str, Any]


class CommitRefused(TracestoreError):
    """With `enforce`, a commit had an error finding or was not durable. Do not act on it."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)
