"""An agent's audit, and parts of its history, in a time that does not grow with its age.

The cache holds the results of each *stretch*, which lies between two settled points. New records
are replayed with the last stretch, or from the earliest one that they are tied to.
"""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise

from tracestore.cache.stretches import CacheFault, Mark, StretchCache
from tracestore.log.log import Log
from tracestore.reading.agent_history import position, read_agent
from tracestore.reading.by_agent import Progress, each_agent
from tracestore.reading.resumed_agent import ResumedAgent, found_in, uncached
from tracestore.reading.stretches import Found, Incident, Summary, decoded
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.links import Links
from tracestore.replay.rules.findings import Finding, Unchecked


@dataclass(frozen=True, slots=True)
class Audited:
    """One agent's audit. The first three lists cover at least the times that were asked for."""

    agent: str
    findings: list[Finding]
    """In the order of the records that they fall on."""
    sources: list[tuple[int, str | None, str | None]]
    """For each finding, its record's log position, and the build and the model of its run."""
    incidents: list[Incident]
    """Oldest first."""
    unchecked: list[Unchecked]
    records: int
    commits: int
    errors: int
    first_at: datetime
    last_at: datetime
    stored: int
    """How many records the log holds. `records` leaves out the spans that repeat another."""


def audit_agent(
    log: Log,
    agent: str,
    known_at: int | None = None,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Audited:
    """Raises TracestoreError if the log had no such agent at `known_at`."""
    upto = position(log, known_at)
    log.require_agent(agent, upto)
    with closing(StretchCache(log)) as stretches:
        return audit_with(stretches, since, until, log, agent, upto)


def audit_agents(
    log: Log,
    known_at: int | None = None,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Iterator[Audited]:
    """Every agent's audit, by name. Only those that have written since the last are replayed."""
    upto = position(log, known_at)
    agents = log.agents(upto)
    with closing(StretchCache(log)) as stretches:
        idle = _idle(log, stretches, agents, upto, since, until)
        work, busy = partial(audit_with, stretches, since, until), set(agents) - idle.keys()
        replayed = each_agent(log, work, sorted(busy), upto, executor)
        for done, agent in enumerate(agents, 1):
            audited = idle.pop(agent, None) or next(replayed)
            if progress:
                progress(done, len(agents))
            yield audited


def audit_with(
    stretches: StretchCache,
    since: datetime | None,
    until: datetime | None,
    log: Log,
    agent: str,
    upto: int,
) -> Audited:
    """`audit_agent`, for a caller that audits many agents which it knows to be there."""
    try:
        with ResumedAgent.at(log, stretches, agent, upto) as resumed:
            return _audited(agent, resumed.summary, resumed.found(since, until))
    except CacheFault:
        return _audited(agent, *uncached(log, agent, upto))


def audit_changes(
    stretches: StretchCache, log: Log, agent: str, upto: int, after: int, since: datetime | None
) -> tuple[Audited, datetime | None]:
    """The audit of all that records past the position `after` can have changed, and from `since`.

    It also gives the time from which its lists are whole, which is None for the agent's start.
    """
    try:
        with ResumedAgent.at(log, stretches, agent, upto) as resumed:
            if (start := resumed.unsettled_since(after)) and since:
                start = min(start, since)
            return _audited(agent, resumed.summary, resumed.found(start, None)), start
    except CacheFault:
        return _audited(agent, *uncached(log, agent, upto)), None


def read_part(
    log: Log,
    agent: str,
    known_at: int | None = None,
    *,
    ids: Collection[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
    last: int = 0,
) -> Links:
    """A part of the agent's history, in which every record is judged as it is in the whole.

    It holds the records or decisions `ids` with their neighbours, the times from `since` to
    `until`, and the `last` so many records. It may hold much more. With none of these, or with
    an unknown id, it is the whole.
    """
    upto = position(log, known_at)
    if ids or since or until or last:
        log.require_agent(agent, upto)
        with (
            suppress(CacheFault),
            closing(StretchCache(log)) as stretches,
            ResumedAgent.at(log, stretches, agent, upto) as resumed,
        ):
            if links := resumed.part(ids, since, until, last):
                return links
    return read_agent(log, agent, upto)


def cache_problems(log: Log) -> Iterator[str]:
    """A sentence for each agent whose cached audit a replay of the log does not bear out."""
    with closing(StretchCache(log)) as stretches:
        for agent in log.agents():
            with suppress(CacheFault, TracestoreError), stretches.snapshot():
                if mark := stretches.mark(agent):
                    kept = _as_kept(stretches, agent, mark, None, None)
                    if kept != _audited(agent, *uncached(log, agent, mark.upto)):
                        yield (
                            f"The cached audit of {agent} is not the log's. "
                            "Run `tracestore cache clear`."
                        )


def _idle(
    log: Log,
    stretches: StretchCache,
    agents: Iterable[str],
    upto: int,
    since: datetime | None,
    until: datetime | None,
) -> dict[str, Audited]:
    """The audits of the agents that have not written since they were kept."""
    try:
        with stretches.snapshot():
            marks = {agent: mark for agent in agents if (mark := stretches.mark(agent))}
            # The ranges overlap, so each is read only as far as the next one's start.
            ends = sorted({mark.upto for mark in marks.values() if mark.upto < upto} | {upto})
            last_wrote = {
                agent: end for after, end in pairwise(ends) for agent in log.touched(after, end)
            }
            idle = {
                agent: mark
                for agent, mark in marks.items()
                if last_wrote.get(agent, 0) <= mark.upto <= upto
            }
            audits = {at: _as_kept(stretches, at, mark, since, until) for at, mark in idle.items()}
    except CacheFault:
        return {}
    stretches.advance([(agent, mark) for agent, mark in idle.items() if mark.upto < upto], upto)
    return audits


def _as_kept(
    stretches: StretchCache, agent: str, mark: Mark, since: datetime | None, until: datetime | None
) -> Audited:
    summary = decoded(mark.summary, Summary)
    return _audited(agent, summary, found_in(stretches, agent, summary.stretches, since, until))


def _audited(agent: str, summary: Summary, found: Found) -> Audited:
    counts = summary.records, summary.commits, summary.errors
    lists = found.findings, found.sources, found.incidents, summary.unchecked
    return Audited(agent, *lists, *counts, summary.first_at, summary.last_at, summary.stored)
