"""One state version, read from the log through the nearest snapshot or checkpoint."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

from tracestore.cache.checkpoints import Checkpoint, Checkpoints
from tracestore.log.errors import damaged_record
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import read_agent, record_in
from tracestore.replay.errors import CannotRebuild, TracestoreError
from tracestore.replay.history.versions import advance, base_of, missing_base
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.records.models import State
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.values.codec import encode, loads
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.patches import Draft
from tracestore.replay.values.times import format_time, from_micros, to_micros

_CHECKPOINT_STEPS = 12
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
            message = f"Cannot rebuild version {version} of {agent}: {error}."
            raise CannotRebuild(message, agent=agent, version=version) from None

    def problems(self) -> Iterator[str]:
        """A sentence for each checkpoint that a replay of the log does not bear out."""
        upto = self._log.head().seq
        for agent, checkpoints in groupby(self._checkpoints.all(), attrgetter("agent")):
            states = read_agent(self._log, agent, upto).history.states
            for one in checkpoints:
                last, _ = (one.steps() or [(one.version, None)])[-1]
                cached = {one.version: loads(one.state), last: _from_sequel(one, last)}
                if one.seq <= upto and not all(equal(cached[n], states.get(n)) for n in cached):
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
        if not 0 <= version <= MAX_INTEGER:
            raise self._no_version(agent, version, upto)
        start = self._checkpoints.nearest(agent, version, upto)
        if start and (state := _from_sequel(start, version)) is not None:
            return state
        pages: list[tuple[int, int, int]] = []
        links: list[_Link] = []
        top, most = version, 4
        while not start or start.version != top:
            above = start.version if start else -1
            pages.append((top, above, top - above if start and top - above <= 64 else most))
            if not (lower := self._links(agent, *pages[-1], upto)):
                if links:
                    raise missing_base(links[-1][1].version, top)
                raise self._no_version(agent, version, upto)
            links, most = lower, min(most * 4, _MOST_PER_PAGE)
            entry, body = links[-1]
            if body.snapshot is not None:
                if top == body.version == version:
                    return body.snapshot
                start = Checkpoint(agent, body.version, entry.seq, encode(body.snapshot))
                links.pop()
                break
            top = base_of(body.version, body.base_version)
            if top < above:
                start = self._checkpoints.nearest(agent, top, upto)
        upper = (self._links(agent, *page, upto) for page in reversed(pages[:-1]))
        return self._replay(start, (link for page in chain([links], upper) for link in page[::-1]))

    def _links(self, agent: str, top: int, above: int, most: int, upto: int) -> list[_Link]:
        """Version `top`, its base, that one's base and so on, as far as one page holds them."""
        links = []
        for entry in self._log.states_down(agent, top, limit=most, above=above, upto=upto):
            if entry.state_version == top:
                body = record_in(entry, read_outline)
                if body.kind != "state" or body.version != top:
                    raise damaged_record(entry.seq)
                links.append((entry, body))
                if body.snapshot is not None:
                    break
                top = base_of(top, body.base_version)
        return links

    def _replay(self, start: Checkpoint, links: Iterable[_Link]) -> Any:
        """Apply `links` to `start`, leaving checkpoints on the way."""
        draft, seq, first = Draft(loads(start.state)), start.seq, start
        unsaved: list[Checkpoint] = []
        sequel: list[bytes] = []
        replayed = 0
        try:
            for entry, body in links:
                advance(draft, body.version, body.patch or ())
                seq, replayed = max(seq, entry.seq), replayed + len(entry.body)
                sequel.append(Checkpoint.step(body.version, body.patch))
                # A checkpoint's state takes no more room than the records that it stands in for.
                if len(sequel) >= _CHECKPOINT_STEPS and replayed >= len(start.state):
                    unsaved.append(start._replace(seq=seq, sequel=b"".join(sequel[:-1])))
                    start = Checkpoint(start.agent, body.version, seq, encode(draft.document))
                    sequel, replayed = [], 0
                    if len(unsaved) * len(start.state) > _MOST_UNSAVED_BYTES:
                        self._checkpoints.keep(unsaved)
                        unsaved = []
        finally:
            if start is not first:
                self._checkpoints.keep([*unsaved, start])
        return draft.document


def _from_sequel(checkpoint: Checkpoint, version: int) -> Any:
    """The state at `version`, if the checkpoint has all that it takes. Otherwise None."""
    steps = [] if version == checkpoint.version else checkpoint.steps(version)
    if steps is None:
        return None
    draft = Draft(loads(checkpoint.state))
    for number, patch in steps:
        advance(draft, number, patch)
    return draft.document
