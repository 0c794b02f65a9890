"""The live agent's orders, kept in step with its records."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial

from tracestore.recorder import tally
from tracestore.recorder.journal import Journal
from tracestore.recorder.order_entries import Entry
from tracestore.recorder.steps import Entries, Step, Steps
from tracestore.recorder.tally import Tally
from tracestore.recorder.versions import Standing
from tracestore.replay.history.orders import Orders


@dataclass(frozen=True, slots=True)
class OpenOrder:
    """An order that no outcome has closed. `id` is its commit's, and `at` is when that was made.

    `remaining` is what it may still add at each pointer. It is `unconfirmed` if sending it failed,
    timed out or gave no id, and no word of it has come since.
    """

    id: str
    order_id: str | None
    remaining: dict[str, Decimal]
    decision_id: str
    at: datetime
    unconfirmed: bool


def chained(entries: Iterable[Entry]) -> Entries:
    chain: Entries = None
    for entry in entries:
        chain = entry, chain
    return chain


class OrderBook:
    """The steps hold the entries, and the tally is only derived from them.

    So a tally that an exception left half changed is thrown away, and made again. Hold the
    journal's lock around every call.
    """

    def __init__(self, journal: Journal, steps: Steps) -> None:
        self._journal, self._steps = journal, steps
        self._sound: dict[None, tuple[Tally, Entries]] = {}
        """The tally with the entries that it has had. Whoever changes it takes it out first."""
        self._tidy_at = 2 * tally.RECENT

    def tally(self) -> Tally:
        """The tally of every step so far. Only read it."""
        sound = self._sound.get(None)
        if sound and sound[1] is self._steps.last().entries:
            return sound[0]
        sound, newest = self._sound.pop(None, None), self._steps.last().entries
        new, chain = [], newest
        while chain and not (sound and chain is sound[1]):
            entry, chain = chain
            new.append(entry)
        current = sound[0] if sound and chain is sound[1] else Tally()
        for entry in reversed(new):
            current.add(entry)
        self._sound[None] = current, newest
        return current

    def orders(self) -> Orders:
        return self.tally().orders

    def open(self) -> list[OpenOrder]:
        """The open orders, oldest first."""
        current = self.tally()
        return [
            OpenOrder(
                order.id,
                order.order_id,
                order.remaining(),
                order.decision_id,
                current.placed[order.id].at,
                order.unconfirmed,
            )
            for order in list(current.orders.open())
        ]

    def hear(self, entry: Entry) -> None:
        """Take in the entry of a record that is written apart from any step."""
        self._steps.take(lambda now: Step((), now, entry=entry))

    def tidy(self) -> None:
        """Forget closed orders, whenever the entries have doubled in number."""
        if len(self.tally().entries) >= self._tidy_at:
            self._steps.take(self._tidied)

    def _tidied(self, now: Standing) -> Step:
        kept = self.tally().kept(tally.RECENT)
        again = partial(setattr, self, "_tidy_at", 2 * max(len(kept), tally.RECENT))
        return Step((), now, then=again, entries=chained(kept), rewrites=True)
