"""The last records of the log, and those that follow as they are appended."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tracestore.log.errors import damaged_record
from tracestore.log.reader import Reader
from tracestore.log.rows import Entry, columns_of
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads


@dataclass(frozen=True)
class TailEntry:
    """A record and its position."""

    seq: int
    record: dict[str, Any]
    """The stored JSON. It is no model, so that a follower outlasts a newer release's records."""


def tail(
    log: Reader,
    agent: str | None,
    lines: int,
    after: int | None,
    follow: bool,
    on_wait: Callable[[str], object] | None,
) -> Iterator[TailEntry]:
    """See `Store.tail`. The start is fixed by this call, and not by the first `next`."""
    for name, number in (("lines", lines), ("after", after or 0)):
        if number < 0:
            raise TracestoreError(f"`{name}` must be 0 or more, not {number}.")
    tell = on_wait or (lambda why: None)
    start = log.before_last(lines, agent) if after is None else after
    if not follow:
        if agent is not None:
            log.require_agent(agent)
        return map(_checked, log.scan(agent, after=start))
    if agent is not None and not log.has_agent(agent):
        tell(f"Waiting for the first record of {agent!r}.")
    entries = log.follow(agent, after=start, on_outage=lambda error: tell(f"{error} Waiting."))
    return map(_checked, entries)


def _checked(entry: Entry) -> TailEntry:
    try:
        if columns_of(entry.body) == entry[1:6]:
            record: Any = loads(entry.body)
            return TailEntry(entry.seq, record)
    except (ValueError, TracestoreError):
        pass
    raise damaged_record(entry.seq)
