"""One incident, or one stretch of an agent's history, made ready for the page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import get_args

from tracestore.replay.explain.causes import headline
from tracestore.replay.fixtures.shapes import is_incident
from tracestore.replay.history.facts import CommitFact, Fact
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Record
from tracestore.replay.rules.findings import Finding, Severity
from tracestore.web.axes import Axis, Label, TimeAxis
from tracestore.web.beliefs import Belief, beliefs, pointers_at_issue, pointers_nearby
from tracestore.web.charts import Chart, chart
from tracestore.web.claims import ClaimLine, claim_rows
from tracestore.web.excerpts import Excerpt, commit_behind, episode, is_root
from tracestore.web.lanes import Lane, lanes
from tracestore.web.series import Series, read_series

_MOST_ROWS = 30
_MOST_CHARTS = 2
_POINTERS_TRIED = 4
_CHART_HEIGHT, _OVERVIEW_HEIGHT = 170, 130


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
    episode: Excerpt
    focus_x: float
    charts: list[Chart]
    lanes: list[Lane]
    ticks: list[Label]
    overview: Overview | None
    beliefs: list[Belief]
    claims: list[ClaimLine]
    claims_left_out: int
    pointer: str | None
    """The value most at issue."""
    has_fixture: bool


@dataclass(frozen=True)
class _Outline:
    """What a section is about. Its charts wait until all outlines have named their values."""

    focus: Fact
    findings: list[Finding]
    commit: CommitFact | None
    beliefs: list[Belief]
    episode: Excerpt
    pointers: list[str]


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

    def on(self, subjects: list[tuple[Fact, list[Finding]]]) -> list[Section]:
        """A section on each record, with its findings. The states are walked once for all."""
        outlines = [self._outline(focus, findings) for focus, findings in subjects]
        series = read_series(self._links, (at for one in outlines for at in one.pointers))
        return [self._section(outline, series) for outline in outlines]

    def _outline(self, focus: Fact, findings: list[Finding]) -> _Outline:
        links = self._links
        findings = sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
        commit = commit_behind(links, focus)
        rows = beliefs(links, commit, findings[:_MOST_ROWS])
        flagged = [self._history.facts[finding.record_id] for finding in findings[:_MOST_ROWS]]
        pointers = pointers_at_issue(links, rows, [focus, *flagged, commit or focus])
        drawn = episode(links, self.ordered, focus, findings, pointers)
        pointers = [at for at in pointers if not at.startswith("/mandate/")]
        pointers = pointers or pointers_nearby(links, drawn.facts)
        return _Outline(focus, findings, commit, rows, drawn, pointers[:_POINTERS_TRIED])

    def _section(self, outline: _Outline, series: dict[str, Series]) -> Section:
        history, focus, commit, drawn = (
            self._history,
            outline.focus,
            outline.commit,
            outline.episode,
        )
        axis = Axis(drawn.facts)
        charts = list(islice(_charts(outline, series, axis), _MOST_CHARTS))
        charted = (one.name for one in charts if one.name in outline.pointers)
        claims, claims_left_out = claim_rows(history, drawn.facts, commit, _MOST_ROWS)
        moves = (fact for fact in drawn.facts if fact.id in drawn.moves)
        incident = is_root(focus, outline.findings)
        return Section(
            focus=focus,
            headline=headline(self._links, outline.findings) if incident else None,
            findings=outline.findings,
            commit=commit,
            decision=history.commit_record(commit) if commit else None,
            run=history.record(focus.settings.run_id) if focus.settings.run_id else None,
            episode=drawn,
            focus_x=axis.x(focus),
            charts=charts,
            lanes=lanes(self._links, drawn, axis, self.flagged),
            ticks=axis.ticks(history.inferred, [focus, *moves]),
            overview=self._overview(outline, charts[0].name, series) if charts else None,
            beliefs=outline.beliefs,
            claims=claims,
            claims_left_out=claims_left_out,
            pointer=next(chain(charted, outline.pointers), None) if charts else None,
            has_fixture=incident
            and isinstance(focus, CommitFact)
            and is_incident(self._links, focus),
        )

    def _overview(self, outline: _Outline, name: str, series: dict[str, Series]) -> Overview | None:
        """None where the episode's own chart already shows every change."""
        first, last = outline.episode.facts[0].position, outline.episode.facts[-1].position
        if all(first <= fact.position <= last for fact, _ in series[name][1:]):
            return None
        axis = TimeAxis(self.ordered)
        made = chart(name, series[name], axis, outline.focus, (), _OVERVIEW_HEIGHT)
        ticks = axis.ticks(self._history.inferred)
        return Overview(made, axis.x(outline.focus), ticks) if made else None


def _charts(outline: _Outline, series: dict[str, Series], axis: Axis) -> Iterator[Chart]:
    """First the gauges whose limits the commit or the state broke, and then the positions."""
    broken = [row.gauge for row in outline.beliefs if row.gauge in series]
    if any(finding.code == "state_over_limit" for finding in outline.findings):
        broken += [name for name in series if _goes_outside(series[name], outline.focus)]
    for name in dict.fromkeys(filter(None, [*broken, *outline.pointers])):
        rows = (row for row in outline.beliefs if (row.gauge or row.pointer) == name)
        ghosts = [row.ghost for row in rows if row.ghost]
        if made := chart(name, series[name], axis, outline.focus, ghosts[:3], _CHART_HEIGHT):
            yield made


def _goes_outside(series: Series, at: Fact) -> bool:
    return any(point.outside for fact, point in series if fact is at)
