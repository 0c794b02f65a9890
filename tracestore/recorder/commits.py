"""A decision's commits: what is written, and what is recorded in place of one that is refused.

The check of a commit and the opening of its order are one step, under the journal's lock. So of two
commits at the same moment, in threads or in tasks, the second is judged with the first one open.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracestore.recorder.admitting import judge
from tracestore.recorder.commit_results import Commit, CommitRefused
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.drafts import CommitDraft, Proposal, drafted
from tracestore.recorder.erased_books import erased_doubt
from tracestore.recorder.order_entries import Withdrawn, placed
from tracestore.recorder.sink import Parcel
from tracestore.recorder.steps import Step
from tracestore.recorder.versions import Standing
from tracestore.recorder.waiting import Seconds, Waiter, seconds
from tracestore.replay.records.models import Record, Validation
from tracestore.replay.records.refusals import GATE, NOT_DURABLE, refusal_checks
from tracestore.replay.rules.findings import Finding

COMMIT_TIMEOUT_S = 5.0
_UNJUDGED = "order_unjudged"


@dataclass(slots=True)
class _Attempt:
    """One call of `commit`. It is filled in before each thing is done, for the sake of undoing."""

    proposal: Proposal
    action: tuple[dict[str, Any], dict[str, Any]]
    enforced: bool
    behind: bool = False
    """Whether look-ups were still under way when it was checked."""
    draft: CommitDraft | None = None
    step: Step | None = None
    """The step that records the commit, if that was the last to be worked out."""
    refusal: CommitRefused | None = None
    before: tuple[bool, str | None, int] = (False, None, 0)
    """Whether the decision was settled, its last commit, and the loss that the step marks."""

    @property
    def parcel(self) -> Parcel | None:
        return self.step.parcel if self.step and self.step.queued else None


class Commits:
    """The commits of one decision."""

    def __init__(self, decision: DecisionCore) -> None:
        self._decision, self._core, self._journal = decision, decision.core, decision.journal
        self.last_id: str | None = None
        self._count = 0
        self._refused = False

    def check(self, proposal: Proposal) -> list[Finding]:
        """The findings that this commit would get now. Nothing is recorded."""
        self._core.lookups.wait_briefly()
        with self._journal.lock:
            return drafted(self._decision, proposal, proposal.action(), self._count).findings

    async def commit(
        self,
        proposal: Proposal,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """Check the commit, record it, and wait for the write. Raises CommitRefused."""
        wait, waiter, attempt = seconds(timeout, "timeout"), Waiter(), self._new(proposal, enforce)
        try:
            while not self._begin(attempt, wait):
                wait = await self._core.lookups.wait(wait, through_outage=attempt.enforced)
            if parcel := attempt.parcel:
                self._journal.sink.watch(parcel, waiter.wake)
                await waiter.wait(wait)
                self._journal.sink.unwatch(waiter.wake)
            return self._conclude(attempt)
        except BaseException as error:
            self._journal.sink.unwatch(waiter.wake)
            self._interrupted(attempt, error)
            raise

    def commit_sync(
        self,
        proposal: Proposal,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """`commit`, for code with no event loop."""
        wait, attempt = seconds(timeout, "timeout"), self._new(proposal, enforce)
        try:
            while not self._begin(attempt, wait):
                wait = self._core.lookups.wait_sync(wait, through_outage=attempt.enforced)
            if parcel := attempt.parcel:
                self._journal.sink.wait(parcel, wait)
            return self._conclude(attempt)
        except BaseException as error:
            self._interrupted(attempt, error)
            raise

    def _new(self, proposal: Proposal, enforce: bool | None) -> _Attempt:
        return _Attempt(
            proposal, proposal.action(), self._core.enforce if enforce is None else enforce
        )

    def _begin(self, attempt: _Attempt, time_left: float | None) -> bool:
        """Check the commit and queue it, or else record its refusal and raise that.

        False, with nothing done, if it should first wait for the look-ups.
        """
        lookups = self._core.lookups
        with self._journal.lock:
            attempt.behind = bool(lookups)
            in_time = time_left is None or time_left > 0
            if attempt.behind and in_time and (attempt.enforced or lookups.trouble is None):
                return False
            self._core.state.mend(essential=True)
            self._core.book.tidy()
            self._core.steps.take(partial(self._step, attempt))
        if attempt.refusal is not None:
            raise attempt.refusal
        return True

    def _step(self, attempt: _Attempt, now: Standing) -> Step:
        decision, lookups = self._decision, self._core.lookups
        attempt.step = attempt.refusal = None
        draft = attempt.draft = drafted(decision, attempt.proposal, attempt.action, self._count)
        faults = draft.faults()
        if attempt.enforced and draft.effects and attempt.behind:
            why = lookups.trouble or "It has not answered in time."
            behind = "The books may be wrong, as a fill or an answer is waiting for the store."
            return self._refusing(attempt, {NOT_DURABLE: f"{behind} {why}"}, None, now)
        if attempt.enforced and draft.effects and self._core.resumed_erased:
            state, orders = now.version.state, self._core.book.orders()
            if doubt := erased_doubt(state, orders, draft.effects):
                faults[_UNJUDGED] = doubt
        if attempt.enforced and faults:
            # The agent has now been told, so a hold that follows does not rest on these claims.
            for held in draft.evidence.held.values():
                judge(draft.gate, draft.evidence, held.delivery)
            return self._refusing(attempt, faults, None, now)
        records: list[Record | None] = [draft.safe]
        if self._refused and not faults:
            records.append(self._journal.redacted(self._verdict("pass", draft.record.id)))
        # The step must not hold `attempt`. That cycle would keep every later step from being freed.
        refused = self._refused and bool(faults)
        then = partial(self._made, attempt.proposal, draft, self._count + 1, refused)
        order = placed(draft.record, self._core.settings, draft.effects)
        attempt.before = decision.settled, self.last_id, self._journal.lost
        attempt.step = Step(records, now, now, then=then, entry=order)
        return attempt.step

    def _made(self, proposal: Proposal, draft: CommitDraft, count: int, refused: bool) -> None:
        decision = self._decision
        self._count, self._refused, self.last_id = count, refused, draft.record.id
        if proposal.prompted is not None:
            decision.has_acted = True
            proposal.prompted.placed(draft.record.id)
            return
        if draft.effects and self._core.settings.orders:
            decision.has_unsent_order = True
        (proposal.evidence or decision.evidence).committed(draft.evidence)
        decision.settle(True)

    def _conclude(self, attempt: _Attempt) -> Commit:
        draft, parcel = attempt.draft, attempt.parcel
        assert draft is not None
        if attempt.enforced and not (parcel and parcel.durable):
            late = f"{draft.record.id} did not reach the store in time."
            self._withdraw(attempt, self._journal.sink.fault or late)
            assert attempt.refusal is not None
            raise attempt.refusal
        durable = parcel is not None and parcel.durable
        return Commit(draft.record.id, self._decision.id, draft.findings, durable, draft.effects)

    def _interrupted(self, attempt: _Attempt, error: BaseException) -> None:
        """The caller never got the commit, so it sends no order."""
        if attempt.step and (attempt.enforced or self._core.settings.orders):
            assert attempt.draft is not None
            why = f"{type(error).__name__} was raised before it returned"
            self._withdraw(attempt, f"{attempt.draft.record.id} is withdrawn: {why}.")

    def _withdraw(self, attempt: _Attempt, why: str) -> None:
        """Close the order of a commit that was made, and take it off the queue if that is safe."""
        with self._journal.lock:
            self._core.steps.last()
            if attempt.step is None or attempt.step.leaves is None:
                return
            _, earlier, lost = attempt.before
            parcel = attempt.parcel
            # A verdict that names no commit would fall on the earlier one, so this one must land.
            if parcel and not parcel.sent and not parcel.withdrawn and earlier is None:
                self._journal.sink.withdraw(parcel)
                self._journal.lost += lost
            self._core.state.mend(essential=True)
            self._core.steps.take(partial(self._withdrawing, attempt, why))

    def _withdrawing(self, attempt: _Attempt, why: str, now: Standing) -> Step:
        assert attempt.draft is not None
        id, parcel = attempt.draft.record.id, attempt.parcel
        gone = attempt.before[1] is None and (not parcel or (parcel.withdrawn and not parcel.sent))
        step = self._refusing(attempt, {NOT_DURABLE: why}, None if gone else id, now)
        verdict = step.records[0]
        step.entry = Withdrawn(verdict.id if verdict else id, id)
        step.then = partial(self._withdrawn, attempt)
        return step

    def _withdrawn(self, attempt: _Attempt) -> None:
        settled, self.last_id, _ = attempt.before
        self._decision.settle(settled)
        self._decision.has_acted &= self.last_id is not None
        self._refused, attempt.step = True, None

    def _refusing(
        self, attempt: _Attempt, faults: dict[str, str], commit_id: str | None, now: Standing
    ) -> Step:
        draft = attempt.draft
        assert draft is not None
        verdict = self._verdict("fail", commit_id, refusal_checks(draft.safe, faults))
        said = " ".join(f"{rule}: {message}" for rule, message in faults.items())
        kind = draft.record.action and draft.record.action.type
        message = f"Refused to commit {kind}. {said}{self._advice(said, draft.record.id)}"
        attempt.refusal = CommitRefused(message, draft.findings)
        refused = partial(setattr, self, "_refused", True)
        return Step([_with_uses(self._journal.redacted(verdict), verdict)], now, now, then=refused)

    def _advice(self, said: str, refused: str) -> str:
        """How to close an open order that the message names, in case it is stuck."""
        orders = self._core.book.orders().all
        words = (word.strip(".,:;()") for word in said.split())
        named = (orders.get(word) for word in words if word != refused)
        if stuck := next((order for order in named if order and order.remaining()), None):
            return (
                " If the venue no longer has an order, close it, as in "
                f'rec.fill("{stuck.id}", status="cancelled"). rec.orders() lists them all.'
            )
        return ""

    def _verdict(self, verdict: str, commit_id: str | None, checks: Any = None) -> Validation:
        decision, journal = self._decision, self._journal
        return journal.make(
            Validation,
            journal.new_id("v"),
            None,
            decision_id=decision.id,
            commit_id=commit_id,
            verdict=verdict,
            validator=GATE,
            snapshot_version=decision.core.state.current.number,
            checks=checks,
        )


def _with_uses(safe: Validation | None, verdict: Validation) -> Validation | None:
    """Redaction must not break the ids that a refused commit cites, any more than a commit's."""
    if safe is not None and safe is not verdict and safe.checks and verdict.checks:
        with suppress(LookupError, TypeError):
            safe.checks[0].detail["commit"]["uses"] = verdict.checks[0].detail["commit"]["uses"]
    return safe
