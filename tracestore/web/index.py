"""The server's front page: incidents and agents, a page at a time, and the fleet's figures."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock
from typing import get_args

from tracestore.analytics.stats import Stats, failed_calls, stats
from tracestore.log.log import Log
from tracestore.reading.made_up_times import is_made_up, real_span
from tracestore.reading.resuming import Audited, audit_agents
from tracestore.reading.stretches import Incident
from tracestore.replay.history.links import Execution
from tracestore.replay.rules.checks.declared import SEVERITIES
from tracestore.replay.rules.findings import Finding
from tracestore.web.address import Address
from tracestore.web.marker import Marker
from tracestore.web.pages import render
from tracestore.web.search import folded

INCIDENTS_PER_PAGE, AGENTS_PER_PAGE = 20, 50
_FIGURES_AT_ONCE = 5_000
"""Up to this many records, the index works out the figures itself. They take a whole replay."""


@dataclass(frozen=True)
class _Figures:
    stats: Stats
    failures: dict[str, int]
    marker: Marker
    made_at: datetime


class Index:
    """Threads may share it. An append costs an audit of the new records, no more."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, Lock()
        self._figures: _Figures | None = None

    def page(self, address: Address) -> bytes:
        log, marker = self._log, Marker.at_head(self._log)
        since, until = address.window()
        code = address.choice("code", list(SEVERITIES))
        execution = address.choice("execution", get_args(Execution))
        name, only = folded(address.text("search")), address.parameters.get("agent")
        named = [
            one
            for one in audit_agents(log, marker.seq, since=since, until=until)
            if name in folded(one.agent) and one.agent == (only or one.agent)
        ]
        incidents = [
            (incident, codes)
            for audited in named
            for incident, codes in _with_codes(audited)
            if (since or incident.at) <= incident.at <= (until or incident.at)
            and (not code or code in codes)
            and (not execution or execution == incident.execution)
        ]
        incidents.sort(key=lambda pair: pair[0].at, reverse=True)
        counts: dict[str, int] = defaultdict(int)
        for incident, _ in incidents:
            counts[incident.agent] += 1
        agents = [
            one
            for one in named
            if (since or one.last_at) <= one.last_at
            and one.first_at <= (until or one.first_at)
            and (not execution or one.agent in counts)
            and (not code or any(_is_wanted(found, code, since, until) for found in one.findings))
        ]
        agents.sort(key=lambda one: (-one.errors, -counts[one.agent]))
        incident_paging = address.paging("incidents", INCIDENTS_PER_PAGE, len(incidents))
        agent_paging = address.paging("agents", AGENTS_PER_PAGE, len(agents))
        return render(
            "index.html",
            address=address,
            store=log.name,
            records=marker.seq,
            is_filtered=bool(name or only or code or execution or since or until),
            has_name=bool(named),
            codes={code: code for code in sorted(SEVERITIES)},
            incidents=[
                (one, codes, not is_made_up(log, one.agent, one.record_id, one.at))
                for one, codes in incident_paging.of(incidents)
            ],
            incident_paging=incident_paging,
            blocked=sum(incident.execution == "blocked" for incident, _ in incidents),
            agents=[
                (one, counts[one.agent], real_span(log, one.agent, one.first_at, one.last_at))
                for one in agent_paging.of(agents)
            ],
            agent_paging=agent_paging,
            figures=self._latest_figures(marker, afresh=0 < marker.seq <= _FIGURES_AT_ONCE),
        )

    def stats_page(self, address: Address) -> bytes:
        """The figures of `stats` at the latest append. The index then shows them too."""
        marker = Marker.at_head(self._log)
        figures = self._latest_figures(marker, afresh=True)
        return render("stats.html", store=self._log.name, records=marker.seq, figures=figures)

    def _latest_figures(self, marker: Marker, *, afresh: bool) -> _Figures | None:
        if afresh:
            with self._lock:
                if self._figures is None or self._figures.marker != marker:
                    now = datetime.now(UTC).replace(microsecond=0)
                    self._figures = _Figures(stats(self._log), failed_calls(self._log), marker, now)
        figures = self._figures
        return figures if figures and figures.marker.holds(self._log) else None


def _with_codes(audited: Audited) -> Iterator[tuple[Incident, dict[str, str]]]:
    """Each incident, with the code and the severity of each of its findings."""
    codes: dict[str | None, dict[str, str]] = defaultdict(dict)
    for finding in audited.findings:
        codes[finding.incident].setdefault(finding.code, finding.severity)
    return ((incident, codes[incident.record_id]) for incident in audited.incidents)


def _is_wanted(finding: Finding, code: str, since: datetime | None, until: datetime | None) -> bool:
    return finding.code == code and (since or finding.at) <= finding.at <= (until or finding.at)
