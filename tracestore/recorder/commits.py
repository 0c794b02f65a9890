"""A decision's commits: what is written, and what is recorded in place of one that is refused."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracestore.recorder.gate import Gate
from tracestore.recorder.values import plain, pointers, stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Decision, Record, Validation
from tracestore.replay.rules.findings import Finding
from tracestore.replay.values.codec import encode, loads

if TYPE_CHECKING:
    from tracestore.recorder.decision import LiveDecision

COMMIT_TIMEOUT_S = 5.0
VALIDATOR = "tracestore"
"""The name under which the gate records its own verdicts."""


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


@dataclass(slots=True)
class CommitDraft:
    """A commit on its way."""

    record: Decision
    safe: Decision | None
    """The record after redaction."""
    effects: dict[str, Any]
    gate: Gate
    findings: list[Finding]
    enforced: bool = False
    ticket: int | None = None
    undo: tuple[bool, bool, int] = (False, False, 0)
    """Before it was queued: whether the decision was settled and refused, and the unmarked loss."""


class Commits:
    """The commits of one decision. Hold the journal's lock around `draft` and `submit`."""

    def __init__(self) -> None:
        self.last_id: str | None = None
        self._count = 0
        self._refused = False

    def draft(
        self,
        decision: "LiveDecision",
        type: str,
        effects: Mapping[str, Any],
        params: Any,
        depends_on: Iterable[str] | None,
        rationale: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> CommitDraft:
        if not isinstance(effects, Mapping):
            raise TracestoreError(
                '`effects` must say what the action adds to the state, as in {"/portfolio/X": 5}, '
                "or be {} if it changes nothing."
            )
        given, evidence = plain(effects), decision._evidence
        action = {"type": stored(type), "params": stored(params), "effects": stored(given)}
        record = decision._step(
            "committed",
            f"commit{self._count + 1}" if self._count else "commit",
            action={**action, "depends_on": pointers(depends_on)},
            uses=evidence.uses(acts=bool(given)),
            rationale=rationale,
            meta=stored(meta),
        )
        safe = decision._journal.redacted(record)
        answers = (held.answer for held in evidence.held.values())
        gate = decision._gate(safe or record, answers, evidence.silent_calls())
        return CommitDraft(record, safe, given, gate, gate.findings())

    def submit(self, decision: "LiveDecision", draft: CommitDraft, enforce: bool | None) -> None:
        """Queue the commit, or refuse it."""
        journal = decision._journal
        draft.enforced = decision._recorder._enforce if enforce is None else enforce
        errors = {f.code: f.message for f in draft.findings if f.severity == "error"}
        if errors and draft.enforced:
            # The agent has now been told, so a hold that follows does not rest on these claims.
            for held in decision._evidence.held.values():
                decision._judge(draft.gate, held.answer)
            raise self._refuse(decision, draft, errors)
        records: list[Record | None] = [draft.safe]
        draft.undo = decision._settled, self._refused, journal.lost
        if self._refused and not errors:
            records.append(journal.redacted(self._verdict(decision, "pass", draft.record.id)))
            self._refused = False
        self._count += 1
        journal.sink.withdrawing |= draft.enforced
        draft.ticket = journal.write(records)
        decision._settle(True)

    def conclude(self, decision: "LiveDecision", draft: CommitDraft, *, durable: bool) -> Commit:
        journal = decision._journal
        with journal.lock:
            if draft.enforced and not durable:
                if draft.ticket is None or journal.sink.withdraw(draft.ticket):
                    settled, self._refused, lost = draft.undo
                    journal.lost += lost if draft.ticket is not None else 0
                    decision._settle(settled)
                    fault = f"{draft.record.id} did not reach the store in time."
                    raise self._refuse(decision, draft, {"durable": fault})
                durable = True
            self.last_id = draft.record.id
            commit = Commit(draft.record.id, decision.id, draft.findings, durable, draft.effects)
            decision._recorder._outcomes.remember(commit)
            return commit

    def _refuse(
        self, decision: "LiveDecision", draft: CommitDraft, faults: dict[str, str]
    ) -> CommitRefused:
        action = draft.safe and loads(encode(draft.safe.action))
        checks = [
            {"rule": rule, "passed": False, "detail": {"message": message, "action": action}}
            for rule, message in faults.items()
        ]
        # With no `commit_id`, the verdict would fall on an earlier commit, if there is one.
        commit_id = draft.record.id if self.last_id else None
        decision._journal.record(self._verdict(decision, "fail", commit_id, checks))
        self._refused = True
        said = " ".join(f"{rule}: {message}" for rule, message in faults.items())
        kind = draft.record.action and draft.record.action.type
        return CommitRefused(f"Refused to commit {kind}. {said}", draft.findings)

    def _verdict(
        self, decision: "LiveDecision", verdict: str, commit_id: str | None, checks: Any = None
    ) -> Validation:
        journal = decision._journal
        return journal.make(
            Validation,
            journal.new_id("v"),
            None,
            decision_id=decision.id,
            commit_id=commit_id,
            verdict=verdict,
            validator=VALIDATOR,
            snapshot_version=decision._recorder._book.current.number,
            checks=checks,
        )
