"""Scores as figures and sentences, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence

from tracestore.experiments.runs import ModelResult
from tracestore.experiments.scores import Difference, Measure, Score
from tracestore.replay.text.wording import counted, listed


def number(value: float, measure: Measure, *, signed: bool = False) -> str:
    """A share in whole percent or points, or an amount. Only all or none reads as 100 or 0."""
    if measure.unit is None:
        size = abs(value) * 100
        text = f"{size:.0f}" if size in (0, 100) else f"{min(max(size, 1), 99):.0f}"
    else:
        text = f"{abs(value):.1f}"
    if not float(text):
        return text
    return ("-" if value < 0 else "+" if signed else "") + text


def value_of(score: Score, measure: Measure) -> str:
    """As in "42%", "+12" for a difference in points, and "3.5 s"."""
    if score.value is None:
        return "-"
    signed = isinstance(score, Difference)
    unit = ("" if signed else "%") if measure.unit is None else f" {measure.unit}"
    return (number(score.value, measure, signed=signed) + unit).rstrip()


def interval_of(score: Score, measure: Measure) -> str:
    if score.interval is None:
        return "no interval" if score.n else "no case to score"
    signed = isinstance(score, Difference)
    return " to ".join(number(end, measure, signed=signed) for end in score.interval)


def direction(score: Score, measure: Measure) -> str | None:
    """Whether it is "better" or "worse", if its interval leaves out zero, or for a score chance."""
    base = 0 if isinstance(score, Difference) else measure.chance
    if base is None or score.interval is None or measure.better is None:
        return None
    low, high = score.interval
    if low <= base <= high:
        return None
    return "better" if (low > base) == (measure.better == "higher") else "worse"


def caveats(model: ModelResult, measures: Sequence[Measure]) -> Iterator[str]:
    """What a reader must know of this model before trusting its scores."""
    for control in (one for one in measures if one.control):
        shares = [
            score.value
            for score in model.scores
            if (score.measure, score.where) == (control.name, control.where)
            and score.value is not None
        ]
        if shares and max(shares) < 0.5:
            yield (
                f"{model.model} is wrong in most cases of the control, where nothing is stale. "
                "It cannot do the task, so a low rate of mistakes with stale answers is no merit."
            )
    calls = model.calls
    if calls.unreadable or calls.failed:
        reasons = "; ".join(f"in {lapse.count:,}, {lapse.reason}" for lapse in calls.lapses)
        yield (
            f"{model.model}: of {counted(calls.total, 'call')}, {calls.unreadable:,} gave an "
            f"unreadable reply and {calls.failed:,} failed at the provider ({reasons}). They count "
            "in no score." + (" Run it again to retry those that failed." if calls.failed else "")
        )
    if calls.refused_settings:
        yield (
            f"{model.model}: the endpoint refused {listed(calls.refused_settings)}, so its own "
            "default applied."
        )
