"""The `Recorder`: one live agent's way into the log."""

import asyncio
import atexit
import logging
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from os import PathLike
from typing import Any, Literal, Self
from weakref import WeakValueDictionary

from tracestore.log.log import Log
from tracestore.recorder import resume
from tracestore.recorder.booked_fills import Booked
from tracestore.recorder.calls import WINDOW, Answer, Call, Inbox, Sent, deliveries_prefix
from tracestore.recorder.clock import Clock
from tracestore.recorder.commits import Commit
from tracestore.recorder.current_state import CurrentState, Version
from tracestore.recorder.decision import LiveDecision
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.invoke import invoke, invoke_sync
from tracestore.recorder.journal import Journal, Noted, Redact
from tracestore.recorder.outcomes import Outcomes
from tracestore.recorder.sink import Sink
from tracestore.recorder.values import copied, pointers, stored
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.recorder.writer import Writer
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import (
    KINDS,
    Check,
    Claim,
    Decision,
    LedgerEntry,
    OutcomeStatus,
    Request,
    ResponseStatus,
    Run,
    Validation,
)
from tracestore.replay.values.times import to_micros

CLOSE_TIMEOUT_S = 10.0

logger = logging.getLogger("tracestore")


class Recorder:
    """Records one agent into a SQLite file or a `postgresql://` URL, from any thread or task.

    Opening it reads the store, and raises if that fails. From then on, trouble with the store is
    logged to the `tracestore` logger, and raises only from a commit under `enforce`.
    """

    def __init__(
        self,
        path_or_url: str | PathLike[str],
        agent: str,
        *,
        volatile: Iterable[str] | None = None,
        ledger: Iterable[str | Mapping[str, Any] | LedgerEntry] | None = None,
        build: str | None = None,
        model: str | None = None,
        meta: Mapping[str, Any] | None = None,
        enforce: bool = False,
        redact: Redact | None = None,
        max_queued: int = 100_000,
    ) -> None:
        entries = [ledger] if isinstance(ledger, str | Mapping) else ledger or ()
        settings = {
            "volatile": pointers(volatile),
            "ledger": [{"path": e} if isinstance(e, str) else stored(e) for e in entries] or None,
            "build": build,
            "model": model,
            "meta": stored(meta),
        }
        # Bad settings are refused before a store is made.
        agent = Journal(agent, Sink(), Clock(), "").make(Run, "run", None, **settings).agent
        if max_queued < 1:
            raise TracestoreError(f"`max_queued` must be at least 1, not {max_queued}.")
        for model_class in KINDS.values():
            model_class.model_rebuild()  # Now, or the first record of each kind would stall a loop.
        with ExitStack() as undo:
            log = undo.enter_context(Log(path_or_url))
            claim = undo.enter_context(log.lock_agent(agent))
            clock = Clock(not_before=(log.last_time(agent) or 0) + 1)
            current, booked = resume.last_version(log, agent), resume.fills_booked(log, agent)
            writer = Writer(log, agent, claim, max_queued)
            undo.pop_all()
        journal = Journal(agent, writer, clock, resume.id_prefix(clock()), redact)
        self._begin(journal, settings, current, booked, log)
        self._enforce = enforce
        atexit.register(self.close)

    def _begin(
        self,
        journal: Journal,
        settings: Mapping[str, Any],
        current: Version = resume.NO_STATE,
        booked: Booked | None = None,
        log: Log | None = None,
    ) -> None:
        """Start a run on `journal`. A subclass with no store calls this in place of `__init__`."""
        self.agent, self._journal, self._log, self._enforce = journal.agent, journal, log, False
        self._book, self._inbox = CurrentState(journal, current), Inbox()
        self._outcomes = Outcomes(journal, self._book, booked or Booked())
        self._open: dict[str, LiveDecision] = {}
        self._calls: WeakValueDictionary[str, Call] = WeakValueDictionary()
        self._awaited: deque[Call] = deque(maxlen=WINDOW)
        journal.mend = self._book.mend
        self._run = journal.record(journal.make(Run, f"{journal.prefix}run", None, **settings))

    def __repr__(self) -> str:
        return f"Recorder(agent={self.agent!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.to_thread(self.close)

    @property
    def version(self) -> int | None:
        """The current state's version. None before the first."""
        return self._book.current.number

    @property
    def current(self) -> dict[str, Any]:
        """A copy of the current state."""
        state: dict[str, Any] = copied(self._book.current.given)
        return state

    def state(self, state: Any) -> int:
        """Record the whole state, and return its version. Only what changed is stored."""
        with self._journal.lock:
            self._book.replace(state)
            return self.version or 0

    def set(self, pointer: str, value: Any) -> int:
        """Record one value of the state, making the objects above it, and return the version."""
        with self._journal.lock:
            self._book.set(pointer, value)
            return self.version or 0

    def decision(
        self,
        *,
        expires_in: Seconds | None = None,
        thread: str | None = None,
        plan: Any = None,
        meta: Mapping[str, Any] | None = None,
    ) -> LiveDecision:
        """Open a decision on the current state. It ends any that is open in the same `thread`."""
        journal, life = self._journal, seconds(expires_in, "expires_in")
        with journal.lock:
            id, now, current = journal.new_id("d"), journal.now(), self._book.current
            if thread is None and self._open:
                thread = id
            opened = journal.make(
                Decision,
                f"{id}.open",
                now,
                decision_id=id,
                phase="opened",
                thread=thread,
                snapshot_version=current.number,
                mandate_version=current.mandate,
                expires_at=None if life is None else now + timedelta(seconds=life),
                plan=stored(plan),
                meta=stored(meta),
            )
            if thread != id:
                for other in self._open.values():
                    other._evidence.ended |= other.thread == opened.thread
            decision = self._open[id] = LiveDecision(self, journal.record(opened))
            return decision

    def deliver(
        self,
        request_id: str,
        output: Any = None,
        *,
        claims: Sequence[Claim | Mapping[str, Any]] | None = None,
        status: ResponseStatus = "complete",
        result_id: str | None = None,
    ) -> Answer:
        """`Call.deliver`, for code that has only the request's id, even from an earlier run."""
        call = self._calls.get(request_id) or self._recall(request_id)
        return call.deliver(output, claims=claims, status=status, result_id=result_id)

    def fill(
        self,
        commit_id: Commit | str | None = None,
        effects: Mapping[str, Any] | None = None,
        *,
        fill_id: str | int | None = None,
        status: OutcomeStatus = "executed",
        decision_id: str | None = None,
        details: Any = None,
    ) -> str | None:
        """Record what came of a commit, and add a fill's effects to the state in the same step.

        Returns the outcome's id, or None if this `fill_id` has been booked before.
        """
        return self._outcomes.record(commit_id, effects, fill_id, status, decision_id, details)

    def validate(
        self,
        commit_id: Commit | str,
        verdict: bool | Literal["pass", "fail"],
        *,
        validator: str = "",
        checks: Sequence[Check | Mapping[str, Any]] | None = None,
        snapshot_version: int | None = None,
    ) -> str:
        """Record a verdict on a commit, reached on `snapshot_version` or else the current state."""
        id, decision_id, _ = self._outcomes.commit(commit_id)
        version = self.version if snapshot_version is None else snapshot_version
        return self._validate(decision_id or id, id, verdict, validator, checks, version)

    def flush(self, timeout: Seconds | None = CLOSE_TIMEOUT_S) -> bool:
        """Block until everything queued so far is durable. False if it is not within `timeout`."""
        with self._journal.lock:
            sink = self._journal.sink
        return sink.wait(None, seconds(timeout, "timeout"))

    def close(self, timeout: float = CLOSE_TIMEOUT_S) -> None:
        """Abandon the open decisions, write what is queued, and give up the agent's name."""
        journal = self._journal
        if journal.inherited or journal.closed:
            return
        atexit.unregister(self.close)
        with journal.lock:
            for decision in list(self._open.values()):
                decision.abandon("the recorder was closed")
        flushed = self.flush(timeout)
        with journal.lock:
            journal.notice_discards()
            # A loss needs a later record to carry its mark.
            if journal.lost and flushed and not self._book.repeat():
                update = {"id": journal.new_id("run"), "at": journal.now()}
                journal.retry(self._run.model_copy(update=update))
            if journal.lost:
                logger.error("Agent %s lost %d records before it closed.", self.agent, journal.lost)
            journal.closed, journal.lost = True, 0
        journal.sink.close(timeout if flushed else 0)

    async def _invoke(self, call: Call, work: "partial[Any]") -> Answer:
        return await invoke(call, work)

    def _invoke_sync(self, call: Call, work: "partial[Any]") -> Answer:
        return invoke_sync(call, work)

    def _call(
        self, request: Request, bound: Version | None, evidence: DecisionEvidence | None = None
    ) -> Call:
        """The handle of a request that is already recorded."""
        if bound is None or request.snapshot_version != bound.number:
            number = request.snapshot_version
            bound = None if number is None else self._version(number)
        return self._handle(Sent.of(request, bound), evidence)

    def _handle(self, sent: Sent, evidence: DecisionEvidence | None) -> Call:
        call = self._calls[sent.id] = Call(self._journal, self._inbox, sent, evidence)
        return call

    def _version(self, number: int) -> Version | None:
        """An earlier version, if it can be had."""
        if number == self.version:
            return self._book.current
        state = self._journal.sink.version(number)
        return None if state is None else Version(number, state, state)

    def _recall(self, request_id: str) -> Call:
        """A request that is no longer in memory. What cannot be read leaves it unverifiable."""
        sink, log = self._journal.sink, self._log
        sent, earlier = Sent(request_id), []
        try:
            found = sink.find(request_id)
            earlier = sink.starting_with(deliveries_prefix(request_id))
            if found is not None and found.kind == "request":
                number = found.snapshot_version
                if number is None and log:
                    number = log.version_at(self.agent, to_micros(found.at))
                request = found.model_copy(update={"snapshot_version": number})
                sent = Sent.of(request, None if number is None else self._version(number))
        except TracestoreError as error:
            logger.error("Agent %s cannot look up %s: %s", self.agent, request_id, error)
        call = Call(self._journal, self._inbox, sent)
        for place, record in enumerate(earlier):
            if record.kind == "response" and record.request_id == request_id:
                noted, serial = Noted(pair=(record, record)), place - len(earlier)
                call._remember(record.id, record.status, record.output, noted, serial)
        with self._journal.lock:
            self._awaited.append(call := self._calls.setdefault(request_id, call))
        return call

    def _validate(
        self,
        decision_id: str,
        commit_id: str | None,
        verdict: Any,
        validator: str,
        checks: Any,
        version: int | None,
    ) -> str:
        journal, verdict = self._journal, stored(verdict)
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
