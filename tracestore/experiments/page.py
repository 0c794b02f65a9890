"""An experiment's result as one offline page, on which each score is a point with its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from tracestore.experiments.runs import Experiment, ExperimentResult, ModelResult
from tracestore.experiments.scores import Difference, Measure, Score
from tracestore.experiments.wording import caveats, direction, interval_of, value_of
from tracestore.log.files import whole_file
from tracestore.replay.planning.grading import SCORES
from tracestore.web.pages import render

_TONES = {"better": "good", "worse": "error"}
_AGAINST_CHANCE = {"better": "above chance", "worse": "below chance"}


@dataclass(frozen=True, slots=True)
class PlotRow:
    """One score. Its positions are in percent of the plot's width."""

    label: str
    value: str
    interval: str
    n: int
    tone: str
    direction: str | None
    at: float | None
    span: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Plot:
    measure: Measure
    groups: list[tuple[str, list[PlotRow]]]
    """The rows, under the name of each model."""
    ticks: list[tuple[float, str]]
    reference: float | None
    """Where chance lies, or no difference."""

    @property
    def labelled(self) -> bool:
        return any(row.label for _, rows in self.groups for row in rows)


class Plotter:
    """What the templates ask for their figures and their headlines."""

    def __init__(self, experiment: Experiment, result: ExperimentResult) -> None:
        self._measures = {(one.name, one.where): one for one in experiment.measures}
        self._models = result.models

    def row(
        self, model: ModelResult, name: str, where: str, view: str | None, by: str = ""
    ) -> PlotRow:
        """One score, or with `by` one difference."""
        [score] = [one for one in _scores(model, name, where, by) if one.view == view]
        return _row(score, self._measures[name, where], 0, 1)

    def plot(self, name: str, where: str, by: str = "") -> Plot:
        """A measure for every model, or with `by` its differences by view, arm or model."""
        measure = self._measures[name, where]
        scores = {model.model: _scores(model, name, where, by) for model in self._models}
        top = _top(measure, [one for own in scores.values() for one in own])
        bottom = -top if by else 0
        groups = [
            (model, [_row(one, measure, bottom, top) for one in own])
            for model, own in scores.items()
            if own
        ]
        reference = 50 if by else measure.chance and 100 * measure.chance
        return Plot(measure, groups, list(_ticks(measure, bottom, top)), reference)


def _scores(model: ModelResult, name: str, where: str, by: str) -> Sequence[Score]:
    scores: Sequence[Score] = (
        [one for one in model.differences if one.by == by] if by else model.scores
    )
    return [one for one in scores if (one.measure, one.where) == (name, where)]


def _top(measure: Measure, scores: list[Score]) -> float:
    """The end of the axis: all of a share, or a round number past the largest amount."""
    if measure.unit is None:
        return 1
    ends = [abs(end) for one in scores for end in one.interval or [one.value or 0]]
    largest = max([1.0, *ends])
    step = 10.0 ** floor(log10(largest))
    return ceil(largest / step) * step


def _ticks(measure: Measure, bottom: float, top: float) -> Iterator[tuple[float, str]]:
    for at in (0, 50, 100):
        value = bottom + (top - bottom) * at / 100
        sign = "+" if bottom and value else ""
        text = f"{value * 100 if measure.unit is None else value:{sign}g}"
        yield at, text + ("%" if measure.unit is None and not bottom else "")


def _row(score: Score, measure: Measure, bottom: float, top: float) -> PlotRow:
    def place(value: float) -> float:
        return round(100 * (value - bottom) / (top - bottom), 2)

    way, plain = direction(score, measure), "believed" if score.view == "raw" else "key"
    is_gap = isinstance(score, Difference)
    return PlotRow(
        label="" if isinstance(score, Difference) and score.by == "view" else score.view or "",
        value=value_of(score, measure),
        interval=interval_of(score, measure),
        n=score.n,
        tone=_TONES[way] if way else "plain" if is_gap else plain,
        direction=way if is_gap else way and _AGAINST_CHANCE[way],
        at=None if score.value is None else place(score.value),
        span=score.interval and (place(score.interval[0]), place(score.interval[1])),
    )


def write_page(experiment: Experiment, result: ExperimentResult, out: str) -> None:
    """Write the page whole, or not at all."""
    page = render(
        f"{experiment.name}.html",
        "tracestore.experiments",
        result=result,
        measures=experiment.measures,
        plotter=Plotter(experiment, result),
        caveats=[text for model in result.models for text in caveats(model, experiment.measures)],
        lab_scores=SCORES,
    )
    with whole_file(out) as file:
        file.write(page)
