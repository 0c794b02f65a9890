"""From what was seen in each case to scores and paired differences, each with its interval."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from tracestore.replay.planning.numbers import Mean, paired_difference, rate


class Cell(NamedTuple):
    """One thing that is measured: in an arm or under a condition, and with a view if any."""

    measure: str
    where: str
    view: str | None = None


Seen: TypeAlias = dict[Cell, float]
"""What one case showed of one model. A cell is absent where the case cannot tell."""


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    where: str
    title: str
    meaning: str
    better: Literal["higher", "lower"] | None
    unit: str | None = None
    """The unit of an amount. A share has none, and lies from 0 to 1 in each case."""
    chance: float | None = None
    control: bool = False
    """Whether it shows that the model can do the task at all."""


@dataclass(frozen=True, slots=True)
class Score:
    """The mean over `n` cases, with its 95% interval. With no case, both are None."""

    measure: str
    where: str
    view: str | None
    n: int
    value: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Difference(Score):
    """A score less another, over the cases that count in both."""

    by: Literal["view", "arm", "model"]
    against: str
    """The view, arm or model whose score is taken away."""


class Contrast(NamedTuple):
    """Two cells of one model that are to be compared."""

    cell: Cell
    base: Cell
    by: Literal["view", "arm"]


class Scorer:
    def __init__(self, measures: Sequence[Measure], views: Sequence[str | None]) -> None:
        self._cells = [Cell(one.name, one.where, view) for one in measures for view in views]
        self._amounts = {one.name for one in measures if one.unit is not None}

    def scores(self, cases: Sequence[Seen]) -> Iterator[Score]:
        columns = defaultdict(list)
        for seen in cases:
            for cell, value in seen.items():
                columns[cell].append(value)
        for cell in self._cells:
            yield Score(*cell, *self._summary(cell, columns[cell], paired=False))

    def within(self, cases: Sequence[Seen], contrasts: Iterable[Contrast]) -> Iterator[Difference]:
        for cell, base, by in contrasts:
            gaps = [seen[cell] - seen[base] for seen in cases if cell in seen and base in seen]
            against = str(base.view) if by == "view" else base.where
            yield Difference(*cell, *self._summary(cell, gaps, paired=True), by, against)

    def between(
        self, cases: Sequence[Seen], other: str, theirs: Sequence[Seen]
    ) -> Iterator[Difference]:
        """One model's cases, less the same cases of the `other` model."""
        pairs = list(zip(cases, theirs, strict=True))
        for cell in self._cells:
            gaps = [own[cell] - base[cell] for own, base in pairs if cell in own and cell in base]
            yield Difference(*cell, *self._summary(cell, gaps, paired=True), "model", other)

    def _summary(
        self, cell: Cell, values: Sequence[float], *, paired: bool
    ) -> tuple[int, float | None, tuple[float, float] | None]:
        mean = Mean()
        for value in values:
            mean.add(Fraction(value))
        if not values or cell.measure in self._amounts:
            interval = mean.interval()
            if interval and not paired:
                interval = max(interval[0], 0.0), interval[1]  # No amount is negative.
        elif paired:
            interval = paired_difference(values)
        else:
            # A score between 0 and 1 varies less than a coin does, so this errs on the wide side.
            share = rate(sum(values), len(values))
            interval = share.low, share.high
        return mean.count, mean.value(), interval
