"""Telling an agent's real times from those that an importer made up, without reading them all."""

from datetime import UTC, datetime

from tracestore.log.log import Log
from tracestore.reading.agent_history import record_in
from tracestore.replay.records.outlines import read_outline

NO_TIME = "no time recorded"
MADE_UP_BEFORE = datetime(2003, 1, 1, tzinfo=UTC)
"""A transcript with no times starts in the year 2000, and takes an hour for each turn."""


def real_span(
    log: Log, agent: str, first: datetime, last: datetime
) -> tuple[datetime | None, datetime | None]:
    """The agent's first and last time, each with None in its place if it was made up."""
    if first >= MADE_UP_BEFORE:
        return first, last
    if not record_in(next(log.ordered(agent)), read_outline).at_inferred:
        return first, last  # A backtest may really be set that early.
    return None, last if last >= MADE_UP_BEFORE else None


def is_made_up(log: Log, agent: str, id: str, at: datetime) -> bool:
    """Whether `at`, the time of the record `id`, says nothing of when it was."""
    entry = log.find(agent, id) if at < MADE_UP_BEFORE else None
    return entry is not None and record_in(entry, read_outline).at_inferred
