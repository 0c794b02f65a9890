"""The agents of a log at a glance, from the cached views."""

from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime

from tracestore.analytics.query import query
from tracestore.log.log import Log
from tracestore.reading.by_agent import Progress

_SUMMARIES = """
SELECT agent, first_at, last_at, records, coalesce(errors, 0) AS errors
FROM (
    SELECT agent, min(ts) AS first_at, max(ts) AS last_at, count(*) AS records
    FROM records WHERE kind != 'erasure' GROUP BY agent
) LEFT JOIN (
    SELECT agent, count(*) AS errors FROM findings WHERE severity = 'error' GROUP BY agent
) USING (agent)
ORDER BY errors DESC, agent
"""


@dataclass(frozen=True, slots=True)
class AgentSummary:
    """An agent's time span, and how many records and error findings it has."""

    agent: str
    first_at: datetime
    last_at: datetime
    records: int
    errors: int


def summaries(
    log: Log, executor: Executor | None = None, progress: Progress | None = None
) -> list[AgentSummary]:
    """Every agent, those with the most error findings first."""
    rows = query(log, _SUMMARIES, executor=executor, progress=progress)
    return [AgentSummary(**row) for row in rows]
