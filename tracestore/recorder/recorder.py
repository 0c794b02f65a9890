"""The `Recorder`: one live agent's way into the log, and the public front of a `Core`."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Literal, Self

from tracestore.desk_file import DeskSource, read_desk
from tracestore.recorder import closing
from tracestore.recorder.answers import Answer
from tracestore.recorder.closing import CLOSE_TIMEOUT_S
from tracestore.recorder.commit_results import Commit
from tracestore.recorder.core import Core, checked_name, run_settings, with_desk
from tracestore.recorder.decision import LiveDecision
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.journal import Redact
from tracestore.recorder.live_tools import LiveTools
from tracestore.recorder.notices import notice_of
from tracestore.recorder.opening import open_store
from tracestore.recorder.order_book import OpenOrder
from tracestore.recorder.polls import record_poll
from tracestore.recorder.values import copied
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.records.models import (
    Check,
    Claim,
    LedgerEntry,
    ResponseStatus,
)


class Recorder:
    """Records one agent into a SQLite file or a `postgresql://` URL, from any thread or task.

    `orders` is your promise to report how every order ends, so that limits can count open orders.
    `enforce` refuses bad commits, where otherwise they are only recorded. `desk` describes the
    tools for an adapter, and implies `orders`.

    `volatile` lists values, such as prices, whose changes make stale only what depends on them by
    name. `ledger` lists values that only a fill may change. `max_age` gives the greatest age, in
    seconds, for each type of claim. `redact` may change each record before it is stored.

    Opening it reads the store, and raises if that fails. From then on, trouble with the store is
    logged to the `tracestore` logger, and raises from a commit under `enforce` or a durable fill.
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
        orders: bool = False,
        max_age: Mapping[str, Seconds] | None = None,
        desk: DeskSource | None = None,
    ) -> None:
        settings = run_settings(
            volatile, ledger, build, model, meta, orders=orders, max_age=max_age
        )
        if desk is not None:
            settings, orders = with_desk(settings, read_desk(desk)), True
        agent = checked_name(agent, settings)  # Bad settings are refused before a store is made.
        opened = open_store(path_or_url, agent, max_queued, orders=bool(orders))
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
        return self._core.change_state(self._core.state.replace, state)

    def set(self, pointer: str, value: Any) -> int:
        """Record one value of the state, and return the new version. Missing parents are made."""
        return self._core.change_state(self._core.state.set, pointer, value)

    def poll(self, held: Mapping[str, Any]) -> int:
        """Record what the venue says is held at each pointer, and return the version.

        It changes no value, so a fill that it already shows is not counted twice. Until fills
        close the gap to the state, that gap counts toward the limits.
        """
        return self._core.change_state(record_poll, self._core, held)

    def orders(self) -> list[OpenOrder]:
        """List the open orders, oldest first.

        If the recorder was opened with `orders`, this includes all that earlier runs left open.
        """
        with self._core.journal.lock:
            return self._core.book.open()

    def decision(
        self,
        *,
        expires_in: Seconds | None = None,
        thread: str | None = None,
        plan: Any = None,
        meta: Mapping[str, Any] | None = None,
    ) -> LiveDecision:
        """Open a decision that is bound to the current state.

        It ends any decision that is open in the same `thread`. To act more than `expires_in`
        seconds from now is an error.
        """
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
        """Record a reply as `Call.deliver` does, given only the id of its request.

        The request may be from an earlier run.
        """
        call = self._core.calls.find(request_id)
        return call.deliver(output, claims=claims, status=status, result_id=result_id)

    def fill(
        self,
        commit_id: Commit | str | None = None,
        effects: Mapping[str, Any] | None = None,
        *,
        fill_id: str | int | None = None,
        status: str = "executed",
        decision_id: str | None = None,
        details: Any = None,
        order_id: object = None,
        replaces: object = None,
        filled_at: datetime | str | None = None,
        durable: bool = False,
        timeout: Seconds | None = CLOSE_TIMEOUT_S,
    ) -> str | None:
        """Record what came of an order, and add a fill's effects to the state in the same step.

        Name the order by its commit or its `order_id`. An `executed` fill with no `effects` books
        what remains of it. Returns the outcome's id, or None if this fill has been booked before.
        With `durable`, this blocks until it is stored, or raises StoreUnavailable at `timeout`.
        """
        core, wait = self._core, seconds(timeout, "timeout")
        core.keep_up()
        with core.journal.lock:
            notice = notice_of(
                core.journal,
                commit_id,
                effects,
                status=status,
                decision_id=decision_id,
                fill_id=fill_id,
                order_id=order_id,
                replaces=replaces,
                filled_at=filled_at,
                details=details,
            )
        core.outcomes.record(notice)
        if durable:
            core.outcomes.wait_until_stored(notice, wait)
        return None if notice.is_repeat else notice.id

    def validate(
        self,
        commit_id: Commit | str,
        verdict: bool | Literal["pass", "fail"],
        *,
        validator: str = "",
        checks: Sequence[Check | Mapping[str, Any]] | None = None,
        snapshot_version: int | None = None,
    ) -> str:
        """Record your own validator's verdict on a commit.

        `snapshot_version` is the version of the state that it checked, by default the current one.
        """
        id, decision_id = self._core.outcomes.decision_of(commit_id)
        version = self.version if snapshot_version is None else snapshot_version
        return self._core.validate(decision_id or id, id, verdict, validator, checks, version)

    def flush(self, timeout: Seconds | None = CLOSE_TIMEOUT_S) -> bool:
        """Block until all that is queued is durable. Return False if `timeout` comes first."""
        with self._core.journal.lock:
            self._core.steps.last()
        return self._core.flush(seconds(timeout, "timeout"))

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
