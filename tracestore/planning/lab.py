"""The public `Lab`: one scenario, and every experiment on it.

`stores` is imported where it is used, so that values and plays do not wait for a database driver.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from tracestore.planning import files
from tracestore.planning.files import File, ScenarioSource
from tracestore.planning.policies import makers
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.planning import estimates, experiment
from tracestore.replay.planning.conditions import TippingPoint, condition_named, tipping_points
from tracestore.replay.planning.episodes import EpisodeStage
from tracestore.replay.planning.experiment import Player, PolicyResult, PolicySweep
from tracestore.replay.planning.numbers import decimal
from tracestore.replay.planning.policies import BASELINE, BUILT_IN
from tracestore.replay.planning.scenario import quantity
from tracestore.replay.planning.schedule import MAX_EPISODES, Draw, draws, lines
from tracestore.replay.planning.scores import AgentGrade
from tracestore.replay.planning.traces import Tracer, agent_name, require_room
from tracestore.replay.planning.values import PlanOption, Values
from tracestore.replay.records.models import Record
from tracestore.replay.text.wording import listed

if TYPE_CHECKING:
    from tracestore.store import Store

Number: TypeAlias = float | Decimal | str

_EPISODES, _SEED = 1000, 0
_MAX_STEPS = 1000
_BATCH = 2000


class Lab:
    """Values a scenario's options and grades policies on it. Give it a JSON file or a dict."""

    def __init__(self, scenario: ScenarioSource) -> None:
        self._scenario = files.read_scenario(scenario)
        self._values = Values(self._scenario)

    def options(self) -> list[PlanOption]:
        """Every set of tools with its exact value over asking nothing, highest `value` first.

        A shorter wait can be worth more, so the best plan is the one with the highest `best_value`.
        """
        return [self._values.option(tools) for tools in self._values.ranked]

    def tipping_points(self) -> list[TippingPoint]:
        """The nearest reliability, cost and outage at which the best option changes."""
        return tipping_points(self._values)

    def save_schedule(self, path: File, *, episodes: int = _EPISODES, seed: int = _SEED) -> None:
        """Draw every tool's status and receipt time for each episode, and save them."""
        _check_draw(episodes, seed)
        files.write_new(path, lines(self._scenario, seed, episodes))

    def run(
        self,
        policies: Any = tuple(BUILT_IN),
        *,
        episodes: int | None = None,
        seed: int | None = None,
        schedule: File | None = None,
        record: Store | File | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> list[PolicyResult]:
        """Play and grade policies, the baseline first, on a saved schedule or one from `seed`.

        A policy is a built-in's name, "MODULE:NAME", a class or an object; a dict names them.
        `record` keeps the episodes, in a store that holds nothing but episodes.
        """
        seed, episodes, luck = self._luck(episodes, seed, schedule)
        require_room(stage := EpisodeStage(self._values), episodes)
        with ExitStack() as stack:
            runner = stack.enter_context(closing(asyncio.Runner()))
            chosen = {BASELINE: BUILT_IN[BASELINE]} | makers(policies, runner)
            run, number = None, 1
            if record is not None:
                from tracestore.planning import stores

                run = stack.enter_context(stores.next_run(record))
                number = run.number
            players = []
            for name, make in chosen.items():
                tracer = Tracer(stage, agent_name(number, name), name, seed)
                players.append(Player(stage, name, make(self._values), tracer))
            kept: list[Record] = [r for one in players for r in (one.tracer.run, one.tracer.state)]
            for draw in luck:
                experiment.play_all(players, draw, None if run is None else kept)
                if run is not None and (len(kept) >= _BATCH or draw.episode == episodes):
                    run.keep(kept)
                if progress:
                    progress(draw.episode, episodes)
        return [player.result(kept=run is not None) for player in players]

    def _luck(
        self, episodes: int | None, seed: int | None, schedule: File | None
    ) -> tuple[int, int, Iterator[Draw]]:
        """The seed, the number of episodes, and their draws."""
        if schedule is None:
            episodes = _EPISODES if episodes is None else episodes
            _check_draw(episodes, seed := _SEED if seed is None else seed)
            return seed, episodes, draws(self._scenario, seed, episodes)
        header, saved = files.saved_draws(schedule, self._scenario)
        if seed not in (None, header.seed):
            raise TracestoreError(
                f"{schedule} was drawn from `seed` {header.seed}, not {seed}. Leave out the seed."
            )
        _check_draw(episodes := header.episodes if episodes is None else episodes, header.seed)
        if episodes > header.episodes:
            raise TracestoreError(
                f"{schedule} holds {header.episodes:,} `episodes`, not {episodes:,}. Play fewer, "
                "or make a longer schedule."
            )
        return header.seed, episodes, islice(saved, episodes)

    def sweep(
        self,
        policies: Any,
        vary: str,
        *,
        start: Number | None = None,
        stop: Number | None = None,
        steps: int = 11,
    ) -> list[PolicySweep]:
        """Ask each policy for its plan at `steps` values of one condition, such as "deep.cost"."""
        condition = condition_named(self._scenario, vary)
        first = Fraction(0) if start is None else _number("The sweep's start", start)
        last = condition.reach if stop is None else _number("The sweep's end", stop)
        if condition.limit is not None and max(first, last) > condition.limit:
            why = ", as its upstream is down for the rest" if condition.limit < 1 else ""
            raise TracestoreError(f"{vary} can be at most {decimal(condition.limit)}{why}.")
        if not 2 <= steps <= _MAX_STEPS:
            raise TracestoreError(f"A sweep takes 2 to {_MAX_STEPS:,} `steps`, not {steps}.")
        grid = [first + (last - first) * step / (steps - 1) for step in range(steps)]
        with closing(asyncio.Runner()) as runner:
            return experiment.sweep(condition, grid, makers(policies, runner))

    @staticmethod
    def grade(
        store: Store | File, *, agent: str | None = None, scenario: ScenarioSource | None = None
    ) -> list[AgentGrade]:
        """Grade each agent's recorded decisions that carry a plan. `scenario` gives the values."""
        from tracestore.planning import stores

        values = None if scenario is None else Values(files.read_scenario(scenario))
        with stores.opened(store) as log:
            return list(stores.grade_store(log, agent, values))

    @staticmethod
    def estimate(
        store: Store | File,
        *,
        wait_s: Number | Mapping[str, Number] | None = None,
        tools: Iterable[str] = (),
        agent: str | None = None,
        holdout: float = 0.3,
        against: ScenarioSource | None = None,
    ) -> estimates.ScenarioEstimate:
        """Fit each tool's statuses on earlier receipts, and assess them on the latest `holdout`.

        `against` is a scenario whose own probabilities are assessed too, each at its `wait_s`.
        """
        from tracestore.planning import stores

        if not 0 <= holdout < 1:
            raise TracestoreError(f"`holdout` is a share from 0 up to 1, not {holdout}.")
        if against is not None and wait_s is not None:
            raise TracestoreError("A scenario is assessed at its own waits. Leave out the wait.")
        given = None if against is None else files.read_scenario(against)
        each = wait_s if isinstance(wait_s, Mapping) else {}
        waits = {name: _number(f"The wait for {name}", wait) for name, wait in each.items()}
        waits |= {tool.name: tool.wait_s for tool in given.tools} if given else {}
        every = (
            None if wait_s is None or isinstance(wait_s, Mapping) else _number("The wait", wait_s)
        )
        with stores.opened(store) as log:
            receipts = stores.read_receipts(log, agent)
        chosen = [tools] if isinstance(tools, str) else list(tools)
        for name in [*chosen, *each]:
            if name not in receipts.tools:
                hint = listed(nearest(name, receipts.tools)) or "none, as there are no requests"
                raise TracestoreError(f"No request went to a tool {name}. Nearest: {hint}.")
        names = chosen or (list(given.by_name) if given else sorted(receipts.tools))
        return estimates.estimate(receipts, {n: waits.get(n, every) for n in names}, holdout, given)


def _check_draw(episodes: int, seed: int) -> None:
    if type(episodes) is not int or not 1 <= episodes <= MAX_EPISODES:
        raise TracestoreError(f"`episodes` must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if type(seed) is not int or seed.bit_length() > 63:
        raise TracestoreError("`seed` must be a whole number of at most 18 digits.")


def _number(subject: str, value: Number) -> Fraction:
    try:
        return quantity(value)
    except ValueError as error:
        raise TracestoreError(f"{subject} {error}.") from None
