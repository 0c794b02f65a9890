"""The server's front page: incidents and agents, a page at a time, from the cached views."""

from dataclasses import dataclass
from datetime import datetime
from threading import Lock

from tracestore.analytics.agent_summaries import AgentSummary, summaries
from tracestore.analytics.query import reading
from tracestore.log.log import Head, Log
from tracestore.replay.rules.checks.declared import SEVERITIES
from tracestore.replay.values.times import from_micros
from tracestore.web.pages import render

INCIDENTS_PER_PAGE, AGENTS_PER_PAGE = 20, 50

_ERRORS = """
FROM findings
WHERE severity = 'error' AND contains(lower(agent), lower($agent))
"""
_COUNT = f"SELECT count(DISTINCT (agent, incident)) {_ERRORS}"
_INCIDENTS = f"""
SELECT
    agent,
    incident,
    epoch_us(min(ts) FILTER (record_id = incident)) AS micros,
    any_value(execution),
    list_sort(list(DISTINCT code)),
    arg_min(message, list_position($codes, code)) FILTER (record_id = incident)
{_ERRORS}
GROUP BY agent, incident
ORDER BY micros DESC, agent, incident
LIMIT {INCIDENTS_PER_PAGE} OFFSET $skip
"""


@dataclass(frozen=True)
class _Incident:
    agent: str
    id: str
    at: datetime
    execution: str | None
    codes: list[str]
    message: str


@dataclass(frozen=True)
class _Paging:
    number: int
    size: int
    total: int

    @classmethod
    def nearest(cls, number: int, size: int, total: int) -> "_Paging":
        return cls(max(1, min(number, -(-total // size))), size, total)

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size


class Index:
    """Threads may share it. An append costs an audit of the agents that it touched, no more."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, Lock()
        self._counted: tuple[Head, list[AgentSummary]] | None = None

    def page(self, search: str, incidents_page: int, agents_page: int) -> bytes:
        """The page for the agents whose names hold `search`."""
        with self._lock:
            head = self._log.head()
            if self._counted is None or self._counted[0] != head:
                self._counted = head, summaries(self._log)
            agents = [one for one in self._counted[1] if search.lower() in one.agent.lower()]
            incidents, incident_paging = self._incidents(search, incidents_page)
        paging = _Paging.nearest(agents_page, AGENTS_PER_PAGE, len(agents))
        return render(
            "index.html",
            store=self._log.name,
            head=head,
            search=search,
            incidents=incidents,
            incident_paging=incident_paging,
            agents=agents[paging.skip :][: paging.size],
            agent_paging=paging,
        )

    def _incidents(self, search: str, number: int) -> tuple[list[_Incident], _Paging]:
        with reading(self._log, frozenset({"findings"}), None, None) as cursor:
            [(total,)] = cursor.execute(_COUNT, {"agent": search}).fetchall()
            paging = _Paging.nearest(number, INCIDENTS_PER_PAGE, total)
            given = {"agent": search, "codes": list(SEVERITIES), "skip": paging.skip}
            rows = cursor.execute(_INCIDENTS, given).fetchall()
        found = [_Incident(agent, id, from_micros(at), *rest) for agent, id, at, *rest in rows]
        return found, paging
