"""The `Recorder`: one live agent's way into the log, and the public front of a `Core`."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Self

from tracestore.recorder import closing
from tracestore.recorder.answers import Answer
from tracestore.recorder.closing import CLOSE_TIMEOUT_S
from tracestore.recorder.commit_results import Commit
from tracestore.recorder.core import Core, checked_name, run_settings
from tracestore.recorder.decision import LiveDecision
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.journal import Redact
from tracestore.recorder.live_tools import LiveTools
from tracestore.recorder.opening import open_store
from tracestore.recorder.values import copied
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.records.models import (
    Check,
    Claim,
    LedgerEntry,
    ResponseStatus,
)
from tracestore.replay.records.statuses import OutcomeStatus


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
        settings = run_settings(volatile, ledger, build, model, meta)
        agent = checked_name(agent, settings)  # Bad settings are refused before a store is made.
        opened = open_store(path_or_url, agent, max_queued)
        core = Core(
            agent,
            opened.sink,
            LiveTools(),
            settings=settings,
            now=opened.clock,
            prefix=opened.prefix,
            resumed=opened.resumed,
            enforce=enforce,
            redact=redact,
        )
        self.agent, self._core = agent, core
        closing.close_at_exit(core)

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
        return self._core.state.current.number

    @property
    def current(self) -> dict[str, Any]:
        """A copy of the current state."""
        state: dict[str, Any] = copied(self._core.state.current.given)
        return state

    def state(self, state: Any) -> int:
        """Record the whole state, and return its version. Only what changed is stored."""
        with self._core.journal.lock:
            self._core.state.replace(state)
            return self.version or 0

    def set(self, pointer: str, value: Any) -> int:
        """Record one value of the state, making the objects above it, and return the version."""
        with self._core.journal.lock:
            self._core.state.set(pointer, value)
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
        return LiveDecision(
            DecisionCore(self._core, expires_in=expires_in, thread=thread, plan=plan, meta=meta)
        )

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
        call = self._core.calls.find(request_id)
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
        return self._core.outcomes.record(commit_id, effects, fill_id, status, decision_id, details)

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
        id, decision_id, _ = self._core.outcomes.commit(commit_id)
        version = self.version if snapshot_version is None else snapshot_version
        return self._core.validate(decision_id or id, id, verdict, validator, checks, version)

    def flush(self, timeout: Seconds | None = CLOSE_TIMEOUT_S) -> bool:
        """Block until everything queued so far is durable. False if it is not within `timeout`."""
        with self._core.journal.lock:
            sink = self._core.journal.sink
        return sink.wait(None, seconds(timeout, "timeout"))

    def close(self, timeout: float = CLOSE_TIMEOUT_S) -> None:
        """Abandon the open decisions, write what is queued, and give up the agent's name."""
        closing.close(self._core, timeout)


def core_of(recorder: Recorder) -> Core:
    """The one way for our own code, such as an adapter, to get from a recorder to its core."""
    return recorder._core  # noqa: SLF001


def recorder_on(core: Core) -> Recorder:
    """A `Recorder` in front of a core that the caller made, with a sink and tools of its own."""
    recorder = Recorder.__new__(Recorder)
    recorder.agent, recorder._core = core.agent, core  # noqa: SLF001
    return recorder
