"""The private core of a recorder: the parts that one run of one agent shares."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

from tracestore.recorder.call_registry import CallRegistry
from tracestore.recorder.clock import Clock
from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.journal import Journal, Redact
from tracestore.recorder.outcomes import Outcomes
from tracestore.recorder.resume import Resumed
from tracestore.recorder.sink import MemorySink, Sink
from tracestore.recorder.tools import ToolRunner
from tracestore.recorder.values import pointers, stored
from tracestore.replay.records.models import LedgerEntry, Run, Validation


class Unsettled(Protocol):
    """What the core needs of a decision that is neither committed nor abandoned."""

    thread: str
    evidence: DecisionEvidence

    def abandon(self, rationale: str | None = None) -> None: ...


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
        self.journal = journal = Journal(agent, sink, now, prefix, redact)
        self.state = CurrentState(journal, resumed.version)
        self.outcomes = Outcomes(journal, self.state, resumed.booked)
        self.calls = CallRegistry(journal, self.state)
        self.unsettled: dict[str, Unsettled] = {}
        journal.adjust, journal.mend = adjust, self.state.mend
        self.run = journal.record(journal.make(Run, f"{prefix}run", None, **settings))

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
            for decision in list(self.unsettled.values()):
                decision.abandon("the recorder was closed")

    def end(self, *, flushed: bool) -> int:
        """Write the run's last records and take no more. Returns how many are lost unmarked.

        `flushed` says that all earlier records are durable, so that the sink has room.
        """
        journal = self.journal
        with journal.lock:
            journal.notice_discards()
            # A loss needs a later record to carry its mark.
            if journal.lost and flushed and not self.state.repeat():
                update = {"id": journal.new_id("run"), "at": journal.now()}
                journal.retry(self.run.model_copy(update=update))
            lost, journal.closed, journal.lost = journal.lost, True, 0
            return lost


def run_settings(
    volatile: Iterable[str] | None,
    ledger: Iterable[str | Mapping[str, Any] | LedgerEntry] | None,
    build: str | None,
    model: str | None,
    meta: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """The fields of a run record, from the arguments of `Recorder`."""
    entries = [ledger] if isinstance(ledger, str | Mapping) else ledger or ()
    return {
        "volatile": pointers(volatile),
        "ledger": [{"path": e} if isinstance(e, str) else stored(e) for e in entries] or None,
        "build": build,
        "model": model,
        "meta": stored(meta),
    }


def checked_name(agent: str, settings: Mapping[str, Any]) -> str:
    """The agent's name as it is stored. Raises InvalidRecord for a bad name or setting."""
    return Journal(agent, MemorySink(), Clock(), "").make(Run, "run", None, **settings).agent
