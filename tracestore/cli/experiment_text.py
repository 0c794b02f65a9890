"""An experiment's result as text. The `experiment` commands import this as they run."""

from collections.abc import Sequence

from tracestore.cli.output import print_table, say
from tracestore.experiments.runs import CallsAhead, Experiment, ExperimentResult
from tracestore.experiments.scores import Measure, Score
from tracestore.experiments.wording import caveats, interval_of, value_of
from tracestore.replay.text.wording import counted


def calls_ahead(models: list[CallsAhead], cases: int) -> None:
    header = ["model", "calls", "at most", "cached"]
    rows = [
        [one.model, *map("{:,}".format, (one.calls, one.at_most, one.cached))] for one in models
    ]
    print_table(header, rows, right=header[1:])
    calls, most = sum(one.calls for one in models), sum(one.at_most for one in models)
    more = f", and up to {most:,} if models ask again or are refused" if most > calls else ""
    say(f"{counted(cases, 'case')} would take {counted(calls, 'call')}{more}. None was made.")


def result(experiment: Experiment, found: ExperimentResult) -> None:
    say(f"{counted(found.cases, 'case')} from seed {found.seed}. 95% intervals are in brackets.")
    if chance := next((one.chance for one in experiment.measures if one.chance), None):
        say(f"Chance, for choosing the best tools, is {chance:.0%}.")
    for model in found.models:
        by_view: list[Score] = [one for one in model.differences if one.by == "view"]
        _table(model.model, experiment, model.scores, by_view)
        for text in caveats(model, experiment.measures):
            say(text)
    for model in found.models[1:]:
        gaps = [one for one in model.differences if one.by == "model"]
        _table(f"{model.model} less {gaps[0].against}, case by case", experiment, gaps)


def _table(
    title: str, experiment: Experiment, scores: Sequence[Score], by_view: Sequence[Score] = ()
) -> None:
    columns: dict[str, Sequence[Score]] = {
        view or "score": [one for one in scores if one.view == view] for view in experiment.views
    }
    if by_view:
        columns["context - raw"] = by_view
    rows = [
        [measure.title, *(_figure(score, measure) for score in row)]
        for measure, *row in zip(experiment.measures, *columns.values(), strict=True)
    ]
    say()
    say(title, style="bold")
    print_table(["measure", *columns], rows, right=list(columns))


def _figure(score: Score, measure: Measure) -> str:
    value = value_of(score, measure)
    return f"{value} ({interval_of(score, measure)})" if score.interval else value
