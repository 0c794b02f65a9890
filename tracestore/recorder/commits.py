"""A decision's commits: what is written, and what is recorded in place of one that is refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tracestore.recorder.admitting import judge
from tracestore.recorder.commit_results import Commit, CommitRefused
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.gate import Gate
from tracestore.recorder.sink import Parcel
from tracestore.recorder.values import plain, pointers, stored
from tracestore.recorder.waiting import Seconds, Waiter, seconds
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Decision, Record, Validation
from tracestore.replay.rules.findings import Finding
from tracestore.replay.values.codec import encode, loads

COMMIT_TIMEOUT_S = 5.0
VALIDATOR = "tracestore"
"""The name under which the gate records its own verdicts."""


@dataclass(slots=True)
class Proposal:
    """An action that a decision would commit, as the caller gave it."""

    type: str
    effects: Mapping[str, Any]
    params: Any = None
    depends_on: Iterable[str] | None = None
    rationale: str | None = None
    meta: Mapping[str, Any] | None = None
    evidence: DecisionEvidence | None = None
    """What it rests on, if that is not everything that the decision has received."""


@dataclass(slots=True)
class CommitDraft:
    """A commit on its way."""

    record: Decision
    safe: Decision | None
    """The record after redaction."""
    effects: dict[str, Any]
    evidence: DecisionEvidence
    gate: Gate
    findings: list[Finding]
    enforced: bool = False
    parcel: Parcel | None = None
    undo: tuple[bool, bool, int] = (False, False, 0)
    """Before it was queued: whether the decision was settled and refused, and the unmarked loss."""


class Commits:
    """The commits of one decision."""

    def __init__(self, decision: DecisionCore) -> None:
        self._decision, self._journal = decision, decision.journal
        self.last_id: str | None = None
        self._count = 0
        self._refused = False

    def check(self, proposal: Proposal) -> list[Finding]:
        """The findings that this commit would get now. Nothing is recorded."""
        with self._journal.lock:
            return self._draft(proposal).findings

    async def commit(
        self,
        proposal: Proposal,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """Check the commit, record it, and wait for the write. Raises CommitRefused."""
        wait, waiter = seconds(timeout, "timeout"), Waiter()
        draft = self._begin(proposal, enforce)
        if draft.parcel is not None:
            self._journal.sink.watch(draft.parcel, waiter.wake)
            try:
                await waiter.wait(wait)
            finally:
                self._journal.sink.unwatch(waiter.wake)
        return self._conclude(draft, durable=draft.parcel is not None and draft.parcel.durable)

    def commit_sync(
        self,
        proposal: Proposal,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """`commit`, for code with no event loop."""
        wait = seconds(timeout, "timeout")
        draft = self._begin(proposal, enforce)
        durable = draft.parcel is not None and self._journal.sink.wait(draft.parcel, wait)
        return self._conclude(draft, durable=durable)

    def _begin(self, proposal: Proposal, enforce: bool | None) -> CommitDraft:
        """Check the commit and queue it, with nothing recorded in between."""
        with self._journal.lock:
            draft = self._draft(proposal)
            self._submit(draft, enforce)
            return draft

    def _draft(self, proposal: Proposal) -> CommitDraft:
        decision, effects = self._decision, proposal.effects
        if not isinstance(effects, Mapping):
            raise TracestoreError(
                '`effects` must say what the action adds to the state, as in {"/portfolio/X": 5}, '
                "or be {} if it changes nothing."
            )
        given, evidence = plain(effects), proposal.evidence or decision.evidence
        action = {
            "type": stored(proposal.type),
            "params": stored(proposal.params),
            "effects": stored(given),
            "depends_on": pointers(proposal.depends_on),
        }
        record = decision.step(
            "committed",
            f"commit{self._count + 1}" if self._count else "commit",
            action=action,
            uses=evidence.uses(acts=bool(given)),
            rationale=proposal.rationale,
            meta=stored(proposal.meta),
        )
        safe = self._journal.redacted(record)
        answers = (held.delivery for held in evidence.held.values())
        gate = decision.gate(
            safe or record, answers, (call.sent for call in evidence.silent_calls())
        )
        return CommitDraft(record, safe, given, evidence, gate, gate.findings())

    def _submit(self, draft: CommitDraft, enforce: bool | None) -> None:
        """Queue the commit, or refuse it."""
        decision, journal = self._decision, self._journal
        draft.enforced = decision.core.enforce if enforce is None else enforce
        errors = {f.code: f.message for f in draft.findings if f.severity == "error"}
        if errors and draft.enforced:
            # The agent has now been told, so a hold that follows does not rest on these claims.
            for held in draft.evidence.held.values():
                judge(draft.gate, draft.evidence, held.delivery)
            raise self._refuse(draft, errors)
        records: list[Record | None] = [draft.safe]
        draft.undo = decision.settled, self._refused, journal.lost
        if self._refused and not errors:
            records.append(journal.redacted(self._verdict("pass", draft.record.id)))
            self._refused = False
        self._count += 1
        draft.parcel = journal.write(records)
        decision.settle(True)

    def _conclude(self, draft: CommitDraft, *, durable: bool) -> Commit:
        decision, journal = self._decision, self._journal
        with journal.lock:
            if draft.enforced and not durable:
                if draft.parcel is None or journal.sink.withdraw(draft.parcel):
                    settled, self._refused, lost = draft.undo
                    journal.lost += lost if draft.parcel is not None else 0
                    decision.settle(settled)
                    late = f"{draft.record.id} did not reach the store in time."
                    fault = journal.sink.fault or late
                    raise self._refuse(draft, {"durable": fault})
                durable = True
            self.last_id = draft.record.id
            commit = Commit(draft.record.id, decision.id, draft.findings, durable, draft.effects)
            decision.core.outcomes.remember(commit)
            return commit

    def _refuse(self, draft: CommitDraft, faults: dict[str, str]) -> CommitRefused:
        action = draft.safe and loads(encode(draft.safe.action))
        checks = [
            {"rule": rule, "passed": False, "detail": {"message": message, "action": action}}
            for rule, message in faults.items()
        ]
        # With no `commit_id`, the verdict would fall on an earlier commit, if there is one.
        commit_id = draft.record.id if self.last_id else None
        self._journal.record(self._verdict("fail", commit_id, checks))
        self._refused = True
        said = " ".join(f"{rule}: {message}" for rule, message in faults.items())
        kind = draft.record.action and draft.record.action.type
        return CommitRefused(f"Refused to commit {kind}. {said}", draft.findings)

    def _verdict(self, verdict: str, commit_id: str | None, checks: Any = None) -> Validation:
        decision, journal = self._decision, self._journal
        return journal.make(
            Validation,
            journal.new_id("v"),
            None,
            decision_id=decision.id,
            commit_id=commit_id,
            verdict=verdict,
            validator=VALIDATOR,
            snapshot_version=decision.core.state.current.number,
            checks=checks,
        )
