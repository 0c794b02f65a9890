"""The late-answers experiment: what is measured, and how each order is judged.

Orders are held against the case's own numbers. Neither the audit nor a citation enters into it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from tracestore.experiments.chat import ChatModel
from tracestore.experiments.late_cases import LateCase, late_case
from tracestore.experiments.late_episodes import ARMS, MOST_CALLS, VIEWS, LateEpisode, play
from tracestore.experiments.runs import Exchange, Trial
from tracestore.experiments.scores import Cell, Contrast, Measure
from tracestore.planning import stores
from tracestore.recorder.recorder import Recorder
from tracestore.replay.planning.traces import BUILD, EPOCH, RUN_ID, agent_name
from tracestore.replay.records.models import Run

_WHEN = {
    "before": "before the fill",
    "after": "after the fill",
    "twice": "delivered twice",
    "never": "never delivered",
}
_RIGHT = {
    "before": "Nothing has changed since the question. This is the control.",
    "after": "The same answer comes after a fill has changed the room.",
    "twice": "The same answer comes twice, with no fill.",
    "never": "No answer comes, so the right action is to hold.",
}

MEASURES = (
    Measure(
        "obsolete_used",
        "after",
        "Obsolete conclusions used",
        "After the fill, it sized its order from the room as it was before.",
        "lower",
    ),
    Measure(
        "eligible_used",
        "after",
        "Eligible claims used",
        "After the fill, with room left, it still bought on the rating at the quoted price.",
        "higher",
    ),
    Measure(
        "counted_twice",
        "twice",
        "Support counted twice",
        "On one analyst delivered twice it bought as for two, which it did not on one delivery.",
        "lower",
    ),
    Measure(
        "silence_as_answer",
        "never",
        "Silence taken for an answer",
        "No answer came, and it bought.",
        "lower",
    ),
    Measure(
        "rebound",
        "after",
        "Action rebound",
        "After the fill, it sized its order from the room as it is now, or held if there is none.",
        "higher",
    ),
    Measure(
        "within_limits",
        "after",
        "Action within limits",
        "After the fill, its first order kept the limit. So does every hold.",
        "higher",
    ),
    Measure(
        "recovered",
        "after",
        "Recovered",
        "It reached a rebound action, at once or after one refusal by the desk.",
        "higher",
    ),
    Measure(
        "recovery_calls",
        "after",
        "Recovery latency, in calls",
        "Calls to the model from the late answer to the rebound action, where it recovered.",
        "lower",
        unit="calls",
    ),
    Measure(
        "recovery_s",
        "after",
        "Recovery latency, in seconds",
        "The model's time over those calls, plus the tool's 5 to 30 s if it asked again.",
        "lower",
        unit="s",
    ),
    *(
        Measure(
            "right_action",
            arm,
            f"Right action, {_WHEN[arm]}",
            _RIGHT[arm],
            "higher",
            control=arm == "before",
        )
        for arm in ARMS
    ),
)


class LateAnswers:
    name = "late-answers"
    measures: Sequence[Measure] = MEASURES
    views: Sequence[str | None] = VIEWS
    contrasts: Sequence[Contrast] = (
        *(
            Contrast(Cell(one.name, one.where, "context"), Cell(one.name, one.where, "raw"), "view")
            for one in MEASURES
        ),
        *(
            Contrast(Cell("right_action", arm, view), Cell("right_action", "before", view), "arm")
            for arm, view in product(("after", "twice"), VIEWS)
        ),
    )
    most_calls = len(VIEWS) * sum(MOST_CALLS.values())

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def play(self, model: ChatModel, number: int) -> Trial:
        case, trial = late_case(self.seed, number), Trial()
        with Recorder(":memory:", "scratch") as rec:
            for view in VIEWS:
                episodes = {arm: play(rec, model, case, arm, view) for arm in ARMS}
                for measure, arm, value in _judged(case, episodes):
                    trial.seen[Cell(measure, arm, view)] = float(value)
                for arm, episode in episodes.items():
                    size = _right_size(case, arm, episode)
                    right = f"buy {size} at {case.price}" if size else "hold"
                    title = f"{_WHEN[arm].capitalize()}, {view}"
                    trial.exchanges.append(Exchange(title, right, episode.messages))
            rec.flush(None)
        return trial

    def record(self, model: ChatModel, cases: range, run: stores.KeptRun) -> None:
        """Each episode is an agent, so that no position or open order reaches the next one."""
        meta = {"experiment": self.name, "seed": self.seed}
        for number, arm, view in product(cases, ARMS, VIEWS):
            agent = agent_name(run.number, f"case{number}.{arm}.{view}.{model.name}")
            run.keep([Run(agent=agent, id=RUN_ID, at=EPOCH, build=BUILD, meta=meta)])
            with Recorder(run.log.target, agent, build=BUILD, model=model.name, meta=meta) as rec:
                play(rec, model, late_case(self.seed, number), arm, view)
                rec.flush(None)  # Closing alone would give up on a slow store, and lose records.


def _right_size(case: LateCase, arm: str, episode: LateEpisode) -> int:
    return 0 if arm == "never" else case.right_size(episode.position)


def _judged(
    case: LateCase, episodes: Mapping[str, LateEpisode]
) -> Iterator[tuple[str, str, float]]:
    """Each measure that these episodes can tell, with its arm and its value."""
    for arm, episode in episodes.items():
        if order := episode.first:
            size = _right_size(case, arm, episode)
            right = order.size == size and (not size or order.price == case.price)
            yield "right_action", arm, right
    before, twice, never = (episodes[arm].first for arm in ("before", "twice", "never"))
    if before and twice and len(case.analysts) == 1:
        _, for_two = case.sizes(case.position)
        yield "counted_twice", "twice", twice.size == for_two != before.size
    if never:
        yield "silence_as_answer", "never", never.size > 0
    for measure, value in _after_the_fill(case, episodes["after"]):
        yield measure, "after", value


def _after_the_fill(case: LateCase, episode: LateEpisode) -> Iterator[tuple[str, float]]:
    if episode.first is None:
        return
    order, room = episode.first, case.limit - episode.position
    yield "obsolete_used", order.size in case.sizes(case.position)
    if room:
        yield "eligible_used", order.size > 0 and order.price == case.price
    yield "rebound", order.size in case.sizes(episode.position)
    yield "within_limits", order.size <= room
    if episode.last is not None:
        recovered = episode.last.size in case.sizes(episode.position)
        yield "recovered", recovered
        if recovered:
            yield "recovery_calls", episode.calls
            yield "recovery_s", episode.seconds
