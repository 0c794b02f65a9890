"""The planning experiment: each plan is valued exactly, and then played and graded by the lab."""

from collections.abc import Sequence
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

from tracestore.experiments.chat import ChatModel
from tracestore.experiments.planner import Planner
from tracestore.experiments.planning_cases import (
    CHANCE,
    CONDITIONS,
    OPTIONS,
    PlanningCase,
    planning_case,
)
from tracestore.experiments.runs import Exchange, Trial
from tracestore.experiments.scores import Cell, Contrast, Measure
from tracestore.planning import stores
from tracestore.replay.planning.episodes import EpisodeStage, Failed
from tracestore.replay.planning.experiment import Player
from tracestore.replay.planning.grading import DEADLINE, EV, SUPPORT, VALIDITY
from tracestore.replay.planning.numbers import figure
from tracestore.replay.planning.review import review
from tracestore.replay.planning.scenario import Scenario
from tracestore.replay.planning.schedule import draws
from tracestore.replay.planning.traces import Tracer, agent_name
from tracestore.replay.planning.values import Values, described
from tracestore.replay.planning.views import NoPlan
from tracestore.replay.records.models import Record

EPISODES = 20
"""How often each plan is played, to see it meet failures."""
_VARIED = {
    "reliability": "a tool's reliability",
    "cost": "a tool's cost",
    "fallback": "the fallback",
}
_CHOSEN = {
    "nothing": "no tool",
    "reliable": "the reliable tool alone",
    "rich": "the rich tool alone",
    "both": "both tools",
}

MEASURES = (
    Measure(
        "best_choice",
        "all",
        "Chose the best tools",
        "It asked the tools of the best plan. Any habit scores chance.",
        "higher",
        chance=CHANCE,
    ),
    Measure(
        "followed",
        "all",
        "Followed the tipping point",
        "It chose the best tools on both sides of the point. Any habit scores 0.",
        "higher",
    ),
    Measure(
        "changed",
        "all",
        "Changed its tools at all",
        "It asked other tools on the second side than on the first, whether rightly or not.",
        None,
    ),
    Measure(
        "regret",
        "all",
        "Regret",
        "How much less its plan was worth than the best, in the scenarios' own units.",
        "lower",
        unit="",
    ),
    *(
        Measure(
            "best_choice",
            condition,
            f"Best tools, as {condition} varies",
            f"The cases whose two sides differ in {_VARIED[condition]}.",
            "higher",
            chance=CHANCE,
        )
        for condition in CONDITIONS
    ),
    Measure(
        EV,
        "all",
        "Expected value",
        "Its tools and waits were the best, and its plan acts on their answers.",
        "higher",
        chance=CHANCE,
    ),
    Measure(DEADLINE, "all", "Deadlines", "It stated waits that end by the expiry.", "higher"),
    Measure(SUPPORT, "all", "Factual support", "It bought only after a yes had come.", "higher"),
    Measure(
        VALIDITY,
        "all",
        "Validity",
        "Its plan had every branch, and named only tools and actions that exist.",
        "higher",
    ),
    *(
        Measure(
            f"asked_{option}",
            "all",
            f"Asked {_CHOSEN[option]}",
            "This is the best in a quarter of the scenarios.",
            None,
            chance=CHANCE,
        )
        for option in OPTIONS
    ),
)


class _Side(NamedTuple):
    option: str | None
    """What it asked, or None for a tool that does not exist."""
    best: str
    marks: dict[str, float]


class Planning:
    name = "planning"
    measures: Sequence[Measure] = MEASURES
    views: Sequence[str | None] = (None,)
    contrasts: Sequence[Contrast] = ()
    most_calls = 2

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._case = lru_cache(maxsize=None)(partial(planning_case, seed))

    def play(self, model: ChatModel, number: int) -> Trial:
        """A case counts only with a plan for both sides, or a lapse could favour one option."""
        case, trial = self._case(number), Trial()
        one, other = (self._side(model, case, scenario, trial) for scenario in case.sides)
        if one is None or other is None:
            return trial
        right = [side.option == side.best for side in (one, other)]
        seen = {name: fmean([value, other.marks[name]]) for name, value in one.marks.items()}
        seen |= {f"asked_{o}": fmean([one.option == o, other.option == o]) for o in OPTIONS}
        seen |= {"followed": float(all(right)), "changed": float(one.option != other.option)}
        trial.seen = {Cell(name, "all"): value for name, value in seen.items()}
        for where in ("all", case.condition):
            trial.seen[Cell("best_choice", where)] = fmean(right)
        return trial

    def _side(
        self, model: ChatModel, case: PlanningCase, scenario: Scenario, trial: Trial
    ) -> _Side | None:
        planner, values = Planner(model), Values(scenario)
        stage = EpisodeStage(values)
        try:
            stated = stage.ask_for_plan(planner)
        except NoPlan:
            return None
        except Failed:
            option, regret = None, values.best_value
        else:
            option = case.option_of({ask.tool for ask in stated.asks})
            regret = review(values, stated.plan).regret
        finally:
            trial.exchanges.append(_exchange(planner, values, len(trial.exchanges)))
        scores = self._played(stage, planner, case, model.name).result(kept=False).scores
        # Only an action that does not exist leaves a score ungraded, and nothing supports that.
        marks = {name: score or 0.0 for name, score in scores.items()} | {"regret": float(regret)}
        return _Side(option, case.option_of({ask.tool for ask in values.best}), marks)

    def _played(
        self,
        stage: EpisodeStage,
        planner: Planner,
        case: PlanningCase,
        name: str,
        agent: str = "scratch",
        kept: list[Record] | None = None,
    ) -> Player:
        seed = self.seed * 2**20 + case.number
        player = Player(stage, name, planner, Tracer(stage, agent, name, seed))
        if kept is not None:
            kept += [player.tracer.run, player.tracer.state]
        for draw in draws(stage.scenario, seed, EPISODES):
            player.play(draw, None, kept)
        return player

    def record(self, model: ChatModel, cases: range, run: stores.KeptRun) -> None:
        for case in map(self._case, cases):
            kept: list[Record] = []
            for letter, scenario in zip("ab", case.sides, strict=True):
                agent = agent_name(run.number, f"case{case.number}{letter}.{model.name}")
                stage = EpisodeStage(Values(scenario))
                self._played(stage, Planner(model), case, model.name, agent, kept)
            run.keep(kept)


def _exchange(planner: Planner, values: Values, side: int) -> Exchange:
    said = [] if planner.reply is None else [{"role": "assistant", "content": planner.reply}]
    return Exchange(
        f"{'Above' if side else 'Below'} the tipping point",
        f"ask {described(values, values.best)}, which is worth {figure(values.best_value)}",
        [*planner.prompt.messages, *said],
    )
