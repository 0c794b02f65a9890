"""An experiment's JSON result as the table that docs/experiments.md holds."""

from tracestore.experiments.late_answers import MEASURES as LATE
from tracestore.experiments.planning import MEASURES as PLANNING
from tracestore.experiments.scores import Score
from tracestore.experiments.wording import interval_of, value_of


def table(result):
    measures = PLANNING if result["experiment"] == "planning" else LATE
    columns = {}
    for model in result["models"]:
        for score in (Score(**one) for one in model["scores"]):
            heading = ", ".join(filter(None, [model["model"].split("-")[1], score.view]))
            columns.setdefault(heading, []).append(score)
    rows = [["measure", *columns], ["---"] * (1 + len(columns))]
    for measure, *scores in zip(measures, *columns.values(), strict=True):
        rows.append([measure.title, *(_figure(score, measure) for score in scores)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    calls = [f"{model['model']}: {model['calls']}" for model in result["models"]]
    return "\n".join([f"\n{result['experiment']}, {result['cases']} cases", *calls, "", *lines])


def _figure(score, measure):
    interval = f" ({interval_of(score, measure)})" if score.interval else ""
    return value_of(score, measure) + interval
