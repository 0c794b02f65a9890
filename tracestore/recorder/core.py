"""The private core of a recorder: the parts that one run of one agent shares."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from tracestore.recorder.booking import Booking
from tracestore.recorder.bookmarks import Bookmarks
from tracestore.recorder.call_registry import CallRegistry
from tracestore.recorder.clock import Clock
from tracestore.recorder.conversations import Conversations
from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.journal import Journal, Redact
from tracestore.recorder.lookups import Lookups
from tracestore.recorder.open_decisions import OpenDecisions
from tracestore.recorder.order_book import OrderBook, chained
from tracestore.recorder.outcomes import Outcomes
from tracestore.recorder.resume import Resumed
from tracestore.recorder.sink import MemorySink, Sink
from tracestore.recorder.steps import Step, Steps
from tracestore.recorder.tools import ToolRunner
from tracestore.recorder.values import pointers, stored
from tracestore.recorder.versions import Standing
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.desk.model import Desk
from tracestore.replay.desk.parsing import parse_desk
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.extracts import settings_of
from tracestore.replay.records.models import LedgerEntry, Run, Validation


class Core:
    """One run of one agent. Making it writes the run record, with the fields in `settings`.

    `sink` is where its records go, and `tools` is who runs its tools. Every id starts with
    `prefix`. `adjust` may change each record's fields in place before anything reads them.
    """

    def __init__(
        self,
        agent: str,
        sink: Sink,
        tools: ToolRunner,
        *,
        settings: Mapping[str, Any],
        now: Callable[[], datetime],
        prefix: str = "",
        resumed: Resumed | None = None,
        enforce: bool = False,
        redact: Redact | None = None,
        adjust: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        resumed = resumed or Resumed()
        self.agent, self.tools, self.enforce = agent, tools, enforce
        self.desk = None if settings.get("desk") is None else parse_desk(settings["desk"])
        self.resumed_erased = resumed.erased
        self.adapters: Any = None
        """What all the adapters of this recorder share."""
        self.journal = journal = Journal(agent, sink, now, prefix, redact)
        first = Standing(resumed.version, resumed.version.state)
        self.steps = steps = Steps(journal, first, chained(resumed.entries))
        self.state, self.book = CurrentState(journal, steps), OrderBook(journal, steps)
        self.lookups = Lookups(agent, inline=isinstance(sink, MemorySink))
        self.calls = CallRegistry(journal, self.state, self.book, self.lookups)
        self.conversations = Conversations(journal)
        self.unsettled = OpenDecisions()
        journal.adjust, journal.mend = adjust, self.state.mend
        self.run = journal.record(journal.make(Run, f"{prefix}run", None, **settings))
        self.settings = settings_of(self.run)
        booking = Booking(journal, self.state, self.book, resumed.fills, self.settings)
        self.outcomes = Outcomes(booking, steps, self.lookups)
        self._bookmarks = Bookmarks(journal, steps, self.state, self.book, resumed.behind)
        self._keeps_bookmarks = self.settings.orders and not isinstance(sink, MemorySink)
        self._settings = settings

    def keep_up(self) -> None:
        """Write a bookmark, if one is due."""
        if self._keeps_bookmarks:
            with self.journal.lock:
                self._bookmarks.keep_up(self.run.id)

    def change_state(self, change: Callable[..., Step], *arguments: Any) -> int:
        """Make a change that the agent asked for, and return the version that it leaves."""
        with self.journal.lock:
            self.keep_up()
            before = self.steps.standing()
            after = change(*arguments).standing
            self.outcomes.state_was_set(before, after)
            return after.version.number or 0

    def flush(self, timeout: float | None) -> bool:
        """Block until all that is accepted so far is durable. False if it is not in time."""
        left = self.lookups.wait_sync(timeout)
        return not self.lookups and self.journal.sink.wait(None, left)

    def validate(
        self,
        decision_id: str,
        commit_id: str | None,
        verdict: Any,
        validator: str,
        checks: Any,
        version: int | None,
    ) -> str:
        """Record a verdict that was reached on `version`, and return its id."""
        journal, verdict = self.journal, stored(verdict)
        with journal.lock:
            record = journal.make(
                Validation,
                journal.new_id("v"),
                None,
                decision_id=decision_id,
                commit_id=commit_id,
                verdict=("pass" if verdict else "fail") if type(verdict) is bool else verdict,
                validator=validator,
                snapshot_version=version,
                checks=stored(checks),
            )
            return journal.record(record).id

    def abandon_all(self) -> None:
        """The first step of closing: abandon the decisions that are still open."""
        with self.journal.lock:
            self.unsettled.abandon_all("the recorder was closed")

    def end(self, *, flushed: bool) -> int:
        """Write the run's last records and take no more. Returns how many are lost unmarked.

        `flushed` says that all earlier records are durable, so that the sink has room.
        """
        journal = self.journal
        with journal.lock:
            whole = not self.lookups.stop()
            self.steps.last()
            journal.notice_discards()
            again = partial(journal.make, Run, journal.new_id("run"), None, **self._settings)
            if self.settings.orders and whole:
                journal.record(again(closed=True))
            # A loss needs a later record to carry its mark.
            if journal.lost and flushed and not self.state.repeat():
                journal.record(again())
            lost, journal.closed, journal.lost = journal.lost, True, 0
            return lost


def run_settings(
    volatile: Iterable[str] | None,
    ledger: Iterable[str | Mapping[str, Any] | LedgerEntry] | None,
    build: str | None,
    model: str | None,
    meta: Mapping[str, Any] | None,
    *,
    orders: bool = False,
    max_age: Mapping[str, Seconds] | None = None,
) -> dict[str, Any]:
    """The fields of a run record, from the arguments of `Recorder`."""
    entries = [ledger] if isinstance(ledger, str | Mapping) else ledger or ()
    return {
        "volatile": pointers(volatile),
        "ledger": [{"path": e} if isinstance(e, str) else stored(e) for e in entries] or None,
        "build": build,
        "model": model,
        "meta": stored(meta),
        "orders": True if orders else None,
        "max_age": None if max_age is None else _ages(max_age),
    }


def with_desk(settings: Mapping[str, Any], desk: Desk) -> dict[str, Any]:
    """The fields of a run record with a desk, whose `volatile` and `ledger` join those given."""
    joined = {**settings, "orders": True, "desk": desk.written}
    for name, own in (("volatile", desk.volatile), ("ledger", desk.ledger)):
        given = settings.get(name) or []
        joined[name] = [*given, *(entry for entry in own if entry not in given)] or None
    return joined


def _ages(max_age: Mapping[str, Seconds]) -> Any:
    if not isinstance(max_age, Mapping):
        raise TracestoreError(
            '`max_age` gives the seconds for each type of claim, as in {"observation": 30}.'
        )
    ages = {kind: seconds(age, "max_age") for kind, age in max_age.items()}
    limited = {kind: age for kind, age in ages.items() if age is not None}
    return stored({kind: age if age % 1 else int(age) for kind, age in limited.items()}) or None


def checked_name(agent: str, settings: Mapping[str, Any]) -> str:
    """The agent's name as it is stored. Raises InvalidRecord for a bad name or setting."""
    return Journal(agent, MemorySink(), Clock(), "").make(Run, "run", None, **settings).agent
