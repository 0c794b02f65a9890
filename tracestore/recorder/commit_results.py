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
    """The gate refused a commit, so its order must not be sent.

    With `enforce`, that happens if it has an error finding, cannot be judged, or was not stored in
    time.
    """

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)
