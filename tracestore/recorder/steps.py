"""Changes to the books, each of which happens wholly or not at all.

A change is worked out first, and touches nothing while that goes on. It then takes effect through
one operation on a dict, which links it to the change before. No exception or signal can cut that
operation in two. What is left to do after it can be repeated, so whoever comes next finishes it.

A signal handler may therefore make a change of its own in the midst of another. The interrupted
one finds its place in the chain taken, and is worked out again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, cast

from tracestore.recorder.journal import Journal
from tracestore.recorder.order_entries import Entry
from tracestore.recorder.sink import Parcel
from tracestore.recorder.versions import Standing
from tracestore.replay.records.models import Record

Entries: TypeAlias = "tuple[Entry, Entries] | None"
"""The newest entry and all before it. A step adds to these without changing them."""


@dataclass(eq=False, slots=True)
class Step:
    """Records that are stored together, and the state that they leave."""

    records: Sequence[Record | None]
    """Redacted. None is one that the hook failed on, and then none of them is stored."""
    standing: Standing
    unstored: Standing | None = None
    """The state that it leaves if the sink does not take it. With None, the step is then void."""
    essential: bool | None = None
    then: Callable[[], object] | None = None
    """Called unless it is void. It may be called again, and that must change nothing."""
    entry: Entry | None = None
    """What the order book is to hear of it."""
    first_entry: Entry | None = None
    """What it is to hear before that."""
    entries: Entries = None
    """The order book after it. Unless `rewrites` is set, this is filled in as it is finished."""
    rewrites: bool = False
    parcel: Parcel | None = None
    begun: bool = False
    queued: bool = False
    """Whether the sink took it."""
    leaves: Standing | None = None
    """The state after it. None until the step is finished."""
    link: "dict[None, Step]" = field(default_factory=dict)

    @property
    def void(self) -> bool:
        return not self.queued and self.unstored is None


class Steps:
    """One run's chain of steps. Only the last is kept, unless somebody holds an earlier one."""

    def __init__(self, journal: Journal, first: Standing, entries: Entries) -> None:
        self._journal = journal
        self._seen = Step((), first, entries=entries, leaves=first)
        """A finished step. It need not be the last."""

    def last(self) -> Step:
        """The last step, after finishing any that was cut short."""
        step = self._seen
        if step.link:
            with self._journal.lock:
                while step.link:
                    before, step = step, step.link[None]
                    if step.leaves is None:
                        self._finish(step, before)
                self._seen = step
        return step

    def standing(self) -> Standing:
        return cast(Standing, self.last().leaves)

    def take(self, prepare: Callable[[Standing], Step]) -> Step:
        """Make the step that `prepare` works out. Hold the journal's lock."""
        while True:
            self._journal.notice_discards()
            last = self.last()
            try:
                step = prepare(cast(Standing, last.leaves))
            except Exception:
                if last.link:  # A handler's step changed what `prepare` was reading.
                    continue
                raise
            step.parcel = self._journal.parcel(step.records, step.essential)
            if last.link.setdefault(None, step) is step:
                self.last()
                return step

    def _finish(self, step: Step, before: Step) -> None:
        """Do what follows from a step. Any part of this may have been done before."""
        journal, parcel = self._journal, step.parcel
        again, step.begun = step.begun, True
        if not step.records or (parcel and again and journal.sink.took(parcel)):
            step.queued = True
        elif parcel and not step.queued:
            step.queued = journal.offer(parcel)
        if not step.void:
            if not step.queued:
                journal.lose(len(step.records))
            if step.then:
                step.then()
        if not step.rewrites:
            entries = before.entries
            for heard in () if step.void else (step.first_entry, step.entry):
                entries = (heard, entries) if heard else entries
            step.entries = entries
        step.leaves = step.standing if step.queued else step.unstored or before.leaves
