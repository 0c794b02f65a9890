"""One incident, or one stretch of an agent's history, made ready for the page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tracestore.replay.audit.findings import Finding
from tracestore.replay.facts import CommitFact, Fact
from tracestore.replay.links import Links
from tracestore.replay.narration import headline
from tracestore.replay.records import Record
from tracestore.web.axes import Axis, Label, TimeAxis
from tracestore.web.beliefs import Belief, beliefs, pointers_at_issue
from tracestore.web.charts import Chart, Series, chart, read_series
from tracestore.web.claims import ClaimRow, claim_rows
from tracestore.web.episodes import Episode, commit_behind, episode
from tracestore.web.lanes import Lane, lanes

_MOST_ROWS = 30
_MOST_CHARTS = 2
_POINTERS_TRIED = 4
_CHART_HEIGHT, _OVERVIEW_HEIGHT = 170, 110


@dataclass(frozen=True)
class Overview:
    """The first chart again, over the agent's whole history."""

    chart: Chart
    focus_x: float
    ticks: list[Label]


@dataclass(frozen=True)
class Section:
    focus: Fact
    headline: str | None
    """The cause, if this is an incident."""
    findings: list[Finding]
    commit: CommitFact | None
    decision: Record | None
    """The commit's record."""
    run: Record | None
    episode: Episode
    focus_x: float
    charts: list[Chart]
    lanes: list[Lane]
    calls_left_out: int
    ticks: list[Label]
    overview: Overview | None
    beliefs: list[Belief]
    claims: list[ClaimRow]
    claims_left_out: int
    pointer: str | None
    """The value most at issue."""
    has_fixture: bool


class Sections:
    """Makes the sections of one agent's report."""

    def __init__(self, links: Links, findings: list[Finding]) -> None:
        self._links, self._history = links, links.history
        self.ordered = list(links.history.facts.values())
        self.flagged: dict[str, list[Finding]] = defaultdict(list)
        """The errors and warnings on each record."""
        for finding in findings:
            if finding.severity != "info":
                self.flagged[finding.record_id].append(finding)
        self._series: dict[str, Series] = {}

    def on(self, focus: Fact, findings: list[Finding]) -> Section:
        links, history = self._links, self._history
        findings = sorted(
            findings, key=lambda one: (one.severity != "error", one.severity == "info")
        )
        commit = commit_behind(links, focus)
        rows = beliefs(links, commit, findings[:_MOST_ROWS])
        flagged = [history.facts[finding.record_id] for finding in findings[:_MOST_ROWS]]
        pointers = pointers_at_issue(links, rows, [focus, *flagged, *filter(None, [commit])])
        drawn = episode(links, self.ordered, focus, findings, pointers)
        pointers = pointers or pointers_at_issue(links, [], drawn.facts[::-1])
        axis = Axis(drawn.facts)
        charts = list(islice(self._charts(pointers, axis, focus, rows), _MOST_CHARTS))
        drawn_lanes, calls_left_out = lanes(history, drawn, axis, self.flagged)
        claims, claims_left_out = claim_rows(history, drawn.facts, commit, _MOST_ROWS)
        incident = bool(findings) and findings[0].severity == "error"
        return Section(
            focus,
            headline(links, findings) if incident else None,
            findings,
            commit,
            history.record(commit.id) if commit else None,
            history.record(focus.settings.run_id) if focus.settings.run_id else None,
            drawn,
            axis.x(focus),
            charts,
            drawn_lanes,
            calls_left_out,
            axis.ticks([focus, *(fact for fact in drawn.facts if fact.id in drawn.moves)]),
            self._overview(charts[0].pointer, drawn, focus) if charts else None,
            rows,
            claims,
            claims_left_out,
            pointers[0] if pointers else None,
            incident and isinstance(focus, CommitFact) and _is_replayable(focus),
        )

    def _charts(
        self, pointers: list[str], axis: Axis, focus: Fact, rows: list[Belief]
    ) -> Iterator[Chart]:
        tried = pointers[:_POINTERS_TRIED]
        self._series |= read_series(self._history, set(tried) - self._series.keys())
        for pointer in tried:
            series = self._series[pointer]
            ghosts = [row.ghost for row in rows if row.ghost and row.pointer == pointer]
            if made := chart(pointer, series, axis, focus, ghosts[:3], _CHART_HEIGHT):
                yield made

    def _overview(self, pointer: str, drawn: Episode, focus: Fact) -> Overview | None:
        series = self._series[pointer]
        first, last = drawn.facts[0].position, drawn.facts[-1].position
        if all(first <= fact.position <= last for fact, _ in series[1:]):
            return None
        axis = TimeAxis(self.ordered)
        made = chart(pointer, series, axis, focus, (), _OVERVIEW_HEIGHT)
        return made and Overview(made, axis.x(focus), axis.ticks())


def _is_replayable(commit: CommitFact) -> bool:
    asked = any(request.position < commit.position for request in commit.decision.requests)
    return asked or any(use.role != "excluded" for use in commit.uses or ())
