"""Outcomes. A fill that is accepted is booked exactly once, or the user is told.

Nearly every outcome is booked at once, from memory. One that needs the store waits its turn among
the look-ups, through any outage, and so does whatever must not overtake it.
"""

from collections.abc import Sequence
from functools import partial

from tracestore.log.errors import StoreUnavailable
from tracestore.log.rows import row_of
from tracestore.recorder import recall
from tracestore.recorder.booking import Booking, NotInMemory
from tracestore.recorder.commit_results import Commit
from tracestore.recorder.lookups import Lookup, Lookups
from tracestore.recorder.notices import Notice, names_of
from tracestore.recorder.order_entries import Entry
from tracestore.recorder.steps import Steps
from tracestore.recorder.versions import Standing
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Record
from tracestore.replay.records.statuses import FILLS
from tracestore.replay.values.comparison import diff

MOST_WAITING = 100_000


class Outcomes:
    """These calls may wait for the store, so do not hold the journal's lock unless they say so."""

    def __init__(self, booking: Booking, steps: Steps, lookups: Lookups) -> None:
        self._booking, self._journal = booking, booking.journal
        self._steps, self._lookups = steps, lookups
        self._waiting_names: set[tuple[str, str | None]] = set()
        """Those of every notice that has waited since the look-ups were last all done."""
        self._set_since: dict[str, int] = {}
        """In that time, each path that the agent has set, with the serial number of that change."""

    def record(self, notice: Notice) -> None:
        """Book the notice, or else leave it to be booked once the store has answered."""
        journal, lookup = self._journal, None
        with journal.lock:
            if not self._lookups:
                self._waiting_names, self._set_since = set(), {}
            try:
                self._check_turn(notice)
                self._book(notice, None)
            except (NotInMemory, StoreUnavailable):
                lookup = notice.lookup = self._wait_in_line(notice)
        if lookup is not None:
            self._lookups.attend(lookup)

    def wait_until_stored(self, notice: Notice, timeout: float | None) -> None:
        """Raises StoreUnavailable unless the notice, or what it repeats, is durable in time."""
        journal, lookup = self._journal, notice.lookup
        left = self._lookups.wait_sync(timeout, lookup) if lookup else timeout
        waits, step = lookup is not None and not lookup.done, notice.step
        if lookup and lookup.error:
            raise lookup.error
        if step and not waits and not step.queued:
            why = "its recorder is closed" if journal.closed else "the redaction hook failed"
            raise TracestoreError(f"Agent {journal.agent} did not store {notice}: {why}.")
        if waits or not journal.sink.wait(step.parcel if step else None, left):
            raise StoreUnavailable(
                journal.sink.fault
                or f"Agent {journal.agent} has not yet stored {notice}. It keeps trying, so do not "
                "acknowledge the report yet. With a fill_id, it is safe to send it again."
            )

    def state_was_set(self, before: Standing, after: Standing) -> None:
        """A value that the agent sets already shows the fills that wait. Hold the lock."""
        if self._lookups and self._waiting_names:
            changed = (change.path for change in diff(before.exact, after.exact))
            self._set_since.update(dict.fromkeys(changed, self._journal.next_serial()))

    def decision_of(self, commit: Commit | str) -> tuple[str, str | None]:
        """A commit's id, and its decision's unless the store cannot tell just now."""
        id, decision_id = names_of(commit)
        found: list[Record | None] = []
        if decision_id is None:
            find = self._journal.sink.find
            self._lookups.attend(Lookup(lambda: found.append(find(id)), f"look up {id}"))
        known = (one.decision_id for one in found if one and one.kind == "decision")
        return id, next(known, decision_id)

    def _check_turn(self, notice: Notice) -> None:
        """Only a fill that states its amounts may overtake, and then none that it could concern."""
        if self._waiting_names:
            plain = notice.draft.status in FILLS and notice.given is not None
            if not plain or not self._waiting_names.isdisjoint(notice.names()):
                raise NotInMemory

    def _wait_in_line(self, notice: Notice) -> Lookup:
        if len(self._lookups) >= MOST_WAITING:
            raise StoreUnavailable(
                f"Agent {self._journal.agent} cannot take {notice}: {MOST_WAITING:,} outcomes are "
                "already waiting for the store. Report it again once the store is back."
            )
        self._booking.id_for(notice, self._booking.read(notice).decision_id)
        notice.serial, notice.set_since = self._journal.next_serial(), self._set_since
        self._waiting_names |= {("outcome", None), *notice.names()}
        return Lookup(partial(self._recall_and_book, notice), f"book {notice}")

    def _recall_and_book(self, notice: Notice) -> None:
        try:
            with self._journal.lock:
                self._book(notice, None)
        except NotInMemory:
            earlier = self._recall(notice)
            with self._journal.lock:
                self._book(notice, earlier)

    def _recall(self, notice: Notice) -> list[Entry]:
        journal, booking, draft = self._journal, self._booking, notice.draft
        with journal.lock:
            lacks_order = recall.lacks_order(notice, booking.book.tally())
            decision_id = booking.read(notice).decision_id
        order: list[Entry] = []
        if lacks_order:
            commit, order = recall.recall_order(journal.sink, notice, booking.settings)
            if commit is not None:
                decision_id = commit.decision_id
                notice.draft = draft.model_copy(update={"decision_id": decision_id})
            elif notice.books_the_rest and not order:
                raise TracestoreError(
                    f"Agent {journal.agent} has no commit {draft.commit_id}. Check the id, or say "
                    "what the fill added with `effects=`."
                )
        fills = recall.recall_fills(
            journal.sink, notice, decision_id, booking.fills, booking.settings
        )
        own = {entry.id for entry in order}
        return [*(fill for fill in fills if fill.id not in own), *order]

    def _book(self, notice: Notice, earlier: Sequence[Entry] | None) -> None:
        """Raises StoreUnavailable, having done nothing, if there is no room for the records."""
        journal, booking = self._journal, self._booking
        if journal.sink.fault and not journal.closed:
            raise TracestoreError(journal.sink.fault)
        booking.state.mend(essential=True)
        booking.book.tidy()
        notice.step = step = self._steps.take(partial(booking.step, notice, earlier))
        if step.void:
            for record in filter(None, step.records):
                row_of(record)  # One that is too large would wait for ever, so let this raise.
            raise StoreUnavailable("Too many records are waiting for the store.")
