"""One state version, read from the log through the nearest snapshot or checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from tracestore.cache.checkpoints import Checkpoint, Checkpoints
from tracestore.histories import load_history
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.replay.codec import encode, loads
from tracestore.replay.errors import CannotRebuild, TracestoreError
from tracestore.replay.fields import MAX_INTEGER
from tracestore.replay.outlines import read_outline
from tracestore.replay.patches import Draft
from tracestore.replay.records import State
from tracestore.replay.state import advance, base_of, missing_base
from tracestore.replay.times import format_time, from_micros, to_micros
from tracestore.replay.values import equal

_CHECKPOINT_STEPS = 8
_MOST_PER_PAGE = 1024
_MOST_UNSAVED_BYTES = 4 * 2**20

_Link = tuple[Entry, State]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """An agent's whole state at one version."""

    version: int
    state: dict[str, Any]


class StateReader:
    """Reads states of one log. Only the first read of a long run of patches replays them all."""

    def __init__(self, log: Log) -> None:
        self._log, self._checkpoints = log, Checkpoints(log)

    def close(self) -> None:
        self._checkpoints.close()

    def state(
        self,
        agent: str,
        version: int | None = None,
        *,
        at: datetime | None = None,
        upto: int | None = None,
    ) -> Snapshot:
        """The state at `version`, at a time, or else the latest. Never a nearby one instead."""
        upto = MAX_INTEGER if upto is None else min(upto, MAX_INTEGER)
        if version is None:
            version = self._version_at(agent, at, upto)
        try:
            return Snapshot(version, self._rebuild(agent, version, upto))
        except CannotRebuild as error:
            raise CannotRebuild(f"Cannot rebuild version {version} of {agent}: {error}.") from None

    def problems(self) -> Iterator[str]:
        """A sentence for each checkpoint that a replay of the log does not bear out."""
        upto = self._log.head().seq
        for agent, checkpoints in groupby(self._checkpoints.all(), attrgetter("agent")):
            states = load_history(self._log, agent, upto).states
            for one in checkpoints:
                if one.seq <= upto and not equal(loads(one.state), states.get(one.version)):
                    yield f"The cached state of {agent} at version {one.version} is not the log's."

    def _version_at(self, agent: str, at: datetime | None, upto: int) -> int:
        span = self._log.version_range(agent, upto=upto)
        if span is None:
            raise self._no_version(agent, 0, upto)
        version = span[1] if at is None else self._log.version_at(agent, to_micros(at), upto=upto)
        if version is None:
            assert at is not None
            [first] = self._log.states_down(agent, span[0], limit=1, upto=upto)
            raise TracestoreError(
                f"Agent {agent} had no state yet at {format_time(at)}. Its first version, "
                f"{span[0]}, is from {format_time(from_micros(first.ts))}."
            )
        return version

    def _no_version(self, agent: str, version: int, upto: int) -> TracestoreError:
        self._log.require_agent(agent, None if upto == MAX_INTEGER else upto)
        known = "" if upto == MAX_INTEGER else f" up to position {upto}"
        span = self._log.version_range(agent, upto=upto)
        if span is None:
            return TracestoreError(f"Agent {agent} has no state records{known}.")
        message = f"Agent {agent} has no version {version}{known}. Its versions run from "
        message += f"{span[0]} to {span[1]}"
        if span[0] < version < span[1]:
            [below] = self._log.states_down(agent, version, limit=1, upto=upto)
            message += f", and the nearest below is {below.state_version}"
        return TracestoreError(f"{message}.")

    def _rebuild(self, agent: str, version: int, upto: int) -> Any:
        """Walk down to a state that is at hand, a page at a time, then replay back up."""
        pages: list[tuple[int, int, int]] = []
        links: list[_Link] = []
        top, most = version, 4
        while True:
            start = self._checkpoints.nearest(agent, top, upto) if 0 <= top <= MAX_INTEGER else None
            if start and start.version == top:
                break
            above = start.version if start else -1
            page = top, above, top - above if start and top - above <= 64 else most
            lower = self._links(agent, *page, upto)
            if not lower and not links:
                raise self._no_version(agent, version, upto)
            if not lower:
                raise missing_base(links[-1][1].version, top)
            pages.append(page)
            links, most = lower, min(most * 4, _MOST_PER_PAGE)
            entry, body = links[-1]
            if body.snapshot is not None:
                start = Checkpoint(agent, body.version, entry.seq, entry.body)
                return self._replay(start, body.snapshot, links[:-1], pages[:-1], upto)
            top = base_of(body.version, body.base_version)
            if start and start.version == top:
                break
        return self._replay(start, loads(start.state), links, pages[:-1], upto)

    def _links(self, agent: str, top: int, above: int, most: int, upto: int) -> list[_Link]:
        """Version `top`, its base, that one's base and so on, as far as one page holds them."""
        links = []
        for entry in self._log.states_down(agent, top, limit=most, above=above, upto=upto):
            if entry.state_version == top:
                body = read_outline(entry.body)
                if body.kind != "state" or body.version != top:
                    raise CannotRebuild(f"record {entry.seq} is misfiled. Run `tracestore verify`")
                links.append((entry, body))
                if body.snapshot is not None:
                    break
                top = base_of(top, body.base_version)
        return links

    def _replay(
        self,
        start: Checkpoint,
        state: Any,
        links: list[_Link],
        pages: list[tuple[int, int, int]],
        upto: int,
    ) -> Any:
        """Apply `links` and then each page above them, leaving checkpoints on the way."""
        agent, seq, size = start.agent, start.seq, len(start.state)
        draft, steps, replayed = Draft(state), 0, 0
        unsaved: list[Checkpoint] = []
        try:
            while True:
                for entry, body in reversed(links):
                    advance(draft, body.version, body.patch or ())
                    seq, steps, replayed = (
                        max(seq, entry.seq),
                        steps + 1,
                        replayed + len(entry.body),
                    )
                    # Checkpoints take no more room than the patches that they stand in for.
                    if steps >= _CHECKPOINT_STEPS and replayed >= size:
                        unsaved.append(Checkpoint(agent, body.version, seq, encode(draft.document)))
                        steps, replayed, size = 0, 0, len(unsaved[-1].state)
                if not pages:
                    return draft.document
                if len(unsaved) * size > _MOST_UNSAVED_BYTES:
                    self._checkpoints.keep(unsaved)
                    unsaved = []
                links = self._links(agent, *pages.pop(), upto)
        finally:
            self._checkpoints.keep(unsaved)
