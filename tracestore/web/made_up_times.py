"""Telling an agent's real times from those that an importer made up, without reading them all."""

from datetime import UTC, datetime

from tracestore.log.log import Log
from tracestore.reading.agent_history import record_in
from tracestore.reading.resuming import Audited
from tracestore.replay.records.outlines import read_outline

MADE_UP_BEFORE = datetime(2003, 1, 1, tzinfo=UTC)
"""A transcript with no times starts in the year 2000, and takes an hour for each turn."""


def real_span(log: Log, audited: Audited) -> tuple[datetime | None, datetime | None]:
    """The agent's first and last time. Either is None if it was made up."""
    if audited.first_at >= MADE_UP_BEFORE:
        return audited.first_at, audited.last_at
    if not record_in(next(log.ordered(audited.agent)), read_outline).at_inferred:
        return audited.first_at, audited.last_at  # A backtest may really be set that early.
    return None, audited.last_at if audited.last_at >= MADE_UP_BEFORE else None
