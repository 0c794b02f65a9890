"""The decisions of one run that are neither committed nor abandoned."""

from typing import Protocol

from tracestore.recorder.evidence import DecisionEvidence

MOST_REPLACED = 16
"""A decision that another has replaced may still commit, so the latest few are left open."""


class Unsettled(Protocol):
    """What the core needs of such a decision."""

    id: str
    thread: str
    evidence: DecisionEvidence

    def abandon(self, rationale: str | None = None) -> None: ...


class OpenDecisions:
    """Hold the journal's lock around every call."""

    def __init__(self) -> None:
        self._all: dict[str, Unsettled] = {}
        self._by_thread: dict[str, Unsettled] = {}
        self._replaced: dict[str, Unsettled] = {}

    def __len__(self) -> int:
        return len(self._all)

    def open(self, decision: Unsettled) -> None:
        """Add a decision that has just begun. It ends any other in its thread."""
        self._all[decision.id] = decision
        before, self._by_thread[decision.thread] = self._by_thread.get(decision.thread), decision
        if before is not None:
            before.evidence.ended, self._replaced[before.id] = True, before
        if len(self._replaced) > MOST_REPLACED:
            self._replaced.pop(next(iter(self._replaced))).abandon("a later decision replaced it")

    def reopen(self, decision: Unsettled) -> None:
        """Add a decision whose commit was withdrawn."""
        self._all[decision.id] = decision
        if self._by_thread.setdefault(decision.thread, decision) is not decision:
            decision.evidence.ended, self._replaced[decision.id] = True, decision

    def remove(self, decision: Unsettled) -> None:
        self._all.pop(decision.id, None)
        self._replaced.pop(decision.id, None)
        if self._by_thread.get(decision.thread) is decision:
            self._by_thread.pop(decision.thread, None)  # A signal handler may have come between.

    def abandon_all(self, rationale: str) -> None:
        for decision in list(self._all.values()):
            decision.abandon(rationale)
