"""Policies played side by side on one schedule, and one policy over a range of a condition."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.planning.conditions import Condition
from tracestore.replay.planning.episodes import EpisodeStage, Failed
from tracestore.replay.planning.grading import Grade, grade
from tracestore.replay.planning.numbers import Mean, decimal
from tracestore.replay.planning.review import review
from tracestore.replay.planning.schedule import Draw
from tracestore.replay.planning.scores import Marks, Tally, members
from tracestore.replay.planning.traces import Tracer, decision_id
from tracestore.replay.planning.values import Values, unusual_waits
from tracestore.replay.planning.views import NoPlan, Policy
from tracestore.replay.records.models import Record

Maker: TypeAlias = Callable[[Values], Policy]

_MOST_SHAPES = 2_000


@dataclass(frozen=True, slots=True)
class PolicyResult(Marks):
    """How one policy did."""

    policy: str
    episodes: int
    mean_value: float | None
    """What it realised of the assumed gains, over the baseline in the same episode, on average.

    It is None only for a model that gave no plan in any episode.
    """
    interval: tuple[float, float] | None
    """The 95% interval of that mean. None for too few episodes."""
    agent: str | None
    """Whose trace holds the episodes, if they were kept."""
    mean_payoff: float | None
    """What its actions earned by the truth, less costs, over the baseline. None without payoffs."""
    payoff_interval: tuple[float, float] | None


@dataclass(frozen=True, slots=True, eq=False)
class _Shape:
    first: str
    grade: Grade
    value: Fraction
    payoff: Fraction
    excused: bool


class Player:
    """One policy in a run. Episodes of one shape get one grade, so only the first is audited."""

    def __init__(self, stage: EpisodeStage, name: str, policy: Policy, tracer: Tracer) -> None:
        self.name, self.tracer = name, tracer
        self._stage, self._policy = stage, policy
        self._tally, self._margin, self._payoff = Tally(), Mean(), Mean()
        self._episodes = 0
        self._shapes: dict[bytes, _Shape] = {}
        self._pairs: Counter[tuple[_Shape, _Shape]] = Counter()
        """Episodes not yet in the tally, by their shape and the baseline's."""

    def play(self, draw: Draw, baseline: _Shape | None, kept: list[Record] | None) -> _Shape:
        """Play one episode, adding its records to `kept`."""
        episode = self._stage.play(self._policy, draw)
        shape = self._shapes.get(key := episode.shape())
        records = self.tracer.records(episode) if shape is None or kept is not None else []
        if shape is None:
            if len(self._shapes) >= _MOST_SHAPES:
                self._settle()
            links = Links(History.of([self.tracer.state, *records]))
            planned = [one for one in records if one.kind == "decision" and one.plan is not None]
            graded = grade(links, planned, self._stage.values, simulated=True)
            value, payoff = self._stage.realised(episode), self._stage.paid(episode)
            shape = _Shape(decision_id(episode), graded, value, payoff, episode.excused)
            self._shapes[key] = shape
        self._episodes += 1
        self._pairs[shape, baseline or shape] += 1
        if kept is not None:
            kept += records
        return shape

    def _settle(self) -> None:
        for (shape, baseline), count in self._pairs.items():
            self._tally.add(shape.first, shape.grade, count)
            if not shape.excused:
                self._margin.add(shape.value - baseline.value, count)
                if self._stage.scenario.has_payoffs:
                    self._payoff.add(shape.payoff - baseline.payoff, count)
        self._pairs.clear()
        self._shapes.clear()

    def result(self, *, kept: bool) -> PolicyResult:
        self._settle()
        return PolicyResult(
            **members(self._tally.marks()),
            policy=self.name,
            episodes=self._episodes,
            mean_value=self._margin.value(),
            interval=self._margin.interval(),
            agent=self.tracer.agent if kept else None,
            mean_payoff=self._payoff.value(),
            payoff_interval=self._payoff.interval(),
        )


def play_all(players: Sequence[Player], draw: Draw, kept: list[Record] | None) -> None:
    """Every player meets the same draw. The first is the baseline that the rest are paired with."""
    baseline = players[0].play(draw, None, kept)
    for player in players[1:]:
        player.play(draw, baseline, kept)


@dataclass(frozen=True, slots=True)
class SweepPoint:
    """What a policy planned at one value of the condition, beside the best option there."""

    at: Decimal
    best: list[str]
    best_value: Decimal
    best_waits: dict[str, Decimal]
    """The seconds to wait for those of the best tools that are not to be awaited in full."""
    tools: list[str] | None = None
    waits: dict[str, Decimal] | None = None
    """The plan's waits that are not their tool's own."""
    regret: Decimal | None = None
    failure: str | None = None
    ungraded: str | None = None
    """Why there is no plan, if that is no fault of planning."""


@dataclass(frozen=True, slots=True)
class PolicySweep:
    policy: str
    condition: str
    follows: bool
    """Whether its plan was as good as the best option at every graded point, and there was one."""
    points: list[SweepPoint]


def sweep(
    condition: Condition, grid: Sequence[Fraction], makers: Mapping[str, Maker]
) -> list[PolicySweep]:
    points: dict[str, list[SweepPoint]] = {name: [] for name in makers}
    for at in grid:
        values = Values(condition.at(at))
        for name, make in makers.items():
            points[name].append(_point(at, values, make(values)))
    return [
        PolicySweep(
            name, condition.name, {p.regret for p in line if p.ungraded is None} == {0}, line
        )
        for name, line in points.items()
    ]


def _point(at: Fraction, values: Values, policy: Policy) -> SweepPoint:
    best, waits = [ask.tool for ask in values.best], unusual_waits(values, values.best)
    point = SweepPoint(decimal(at), best, decimal(values.best_value), waits)
    try:
        stated = EpisodeStage(values).ask_for_plan(policy)
    except Failed as error:
        return replace(point, failure=str(error))
    except NoPlan as error:
        return replace(point, ungraded=str(error))
    return replace(
        point,
        tools=[ask.tool for ask in stated.asks],
        waits=unusual_waits(values, stated.asks),
        regret=decimal(review(values, stated.plan).regret),
    )
