"""Bookmarks in the log, so that a restart finds the open orders without replaying a whole life.

Every few thousand records, a run with `orders` writes a state that changes nothing. Its `meta`
lists the earlier records that still matter, and the gaps that polls have left open.
"""

from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.journal import Journal
from tracestore.recorder.order_book import OrderBook
from tracestore.recorder.order_entries import Placed, Polled
from tracestore.recorder.steps import Step, Steps
from tracestore.recorder.versions import Standing
from tracestore.replay.records.models import State
from tracestore.replay.values.times import format_time

PREFIX = "orders-"
SPACING = 2500
"""The fewest records between two bookmarks. Long ones are further apart."""
_LATEST = 20
"""So many of the latest entries are listed too, as a fill may still wait for its order's id."""


class Bookmarks:
    """Writes one run's bookmarks. `behind` is how many records the log has after its last."""

    def __init__(
        self, journal: Journal, steps: Steps, state: CurrentState, book: OrderBook, behind: int
    ) -> None:
        self._journal, self._steps, self._state, self._book = journal, steps, state, book
        self._due = SPACING - behind

    def keep_up(self, run_id: str) -> None:
        """Write one if it is due. Hold the journal's lock."""
        if self._journal.written >= self._due and self._state.current.state is not None:
            self._steps.take(partial(self._bookmark, run_id))

    def _bookmark(self, run_id: str, now: Standing) -> Step:
        journal, kept = self._journal, self._book.tally().kept(_LATEST)
        runs = {entry.settings.run_id for entry in kept if isinstance(entry, Placed)} | {run_id}
        ids = [*sorted(filter(None, runs)), *(e.id for e in kept if not isinstance(e, Polled))]
        gaps = [[e.id, format_time(e.at), dict(e.gaps)] for e in kept if isinstance(e, Polled)]
        self._due = journal.written + max(SPACING, 4 * len(ids))
        id = f"{PREFIX}{journal.prefix}{journal.written:012}"
        step = self._state.unchanged(now, id, meta={"records": ids, "gaps": gaps})
        step.unstored = None
        return step


def read_bookmark(record: State) -> tuple[list[str], list[Polled]]:
    """The ids that a bookmark lists, and its gaps. Raises ValueError if it is no bookmark."""
    meta: Any = record.meta
    try:
        gaps = [
            Polled(id, datetime.fromisoformat(at), {one: Decimal(gap[one]) for one in gap}, True)
            for id, at, gap in meta["gaps"]
        ]
        return [str(id) for id in meta["records"]], gaps
    except (TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"{record.id} is no bookmark") from error
