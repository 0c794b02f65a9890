"""Running an experiment: every model on the same cases, a few calls at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import Protocol

from tracestore.experiments.chat import CallCounts, ChatModel
from tracestore.experiments.replies import Message
from tracestore.experiments.scores import Contrast, Difference, Measure, Score, Scorer, Seen
from tracestore.experiments.settings import ModelSettings
from tracestore.planning import stores
from tracestore.planning.files import File


@dataclass(frozen=True, slots=True)
class Exchange:
    """One episode's messages, and what would have been right."""

    title: str
    right: str
    messages: list[Message]


@dataclass(slots=True)
class Trial:
    """What one case showed of one model."""

    seen: Seen = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)


class Experiment(Protocol):
    name: str
    seed: int
    measures: Sequence[Measure]
    views: Sequence[str | None]
    contrasts: Sequence[Contrast]
    most_calls: int
    """For one case and one model."""

    def play(self, model: ChatModel, number: int) -> Trial: ...

    def record(self, model: ChatModel, cases: range, run: stores.KeptRun) -> None:
        """Play the cases again, from the replies that `model` holds, into a store for episodes."""


@dataclass(frozen=True, slots=True)
class ModelResult:
    model: str
    calls: CallCounts
    scores: list[Score]
    differences: list[Difference]
    prompts: list[Exchange]
    """The first case, as this model met it."""


@dataclass(frozen=True, slots=True)
class ExperimentResult:
    experiment: str
    base_url: str
    seed: int
    cases: int
    max_tokens: int
    schema: bool
    models: list[ModelResult]
    run: int | None
    """The N of the agents `labN.…` that hold the episodes, if they were kept."""


@dataclass(frozen=True, slots=True)
class CallsAhead:
    """What a run would ask of one model. Replies decide whether more calls follow the first."""

    model: str
    calls: int
    at_most: int
    cached: int


def count_calls(
    experiment: Experiment, names: Sequence[str], settings: ModelSettings, cases: int
) -> Iterator[CallsAhead]:
    """Nothing is sent, and nothing is written."""
    for name in dict.fromkeys(names):
        model, unfinished = ChatModel(name, settings, offline=True), 0
        for number in range(1, cases + 1):
            before = len(model.sent)
            experiment.play(model, number)
            unfinished += len(model.sent) > before
        calls, most = len(model.sent), unfinished * experiment.most_calls
        yield CallsAhead(name, calls, most, model.counts().total - calls)


def run_experiment(
    experiment: Experiment,
    names: Sequence[str],
    settings: ModelSettings,
    cases: int,
    *,
    parallel: int,
    record: File | None,
    progress: Callable[[int, int], object],
) -> tuple[ExperimentResult, int]:
    """The result, and how many prompts the cache did not hold."""
    with ExitStack() as stack:
        models = [
            stack.enter_context(closing(ChatModel(name, settings))) for name in dict.fromkeys(names)
        ]
        if record is not None:
            stores.require_fit(record)
        trials = _play(experiment, models, cases, parallel, progress)
        run = None
        if record is not None:
            kept = stack.enter_context(stores.next_run(record))
            run = kept.number
            for model in models:
                experiment.record(model, range(1, cases + 1), kept)
    results = list(_results(experiment, trials))
    shown = settings.shown_url, experiment.seed, cases, settings.max_tokens, settings.schema
    sent = sum(len(model.sent) for model in models)
    return ExperimentResult(experiment.name, *shown, results, run), sent


def _play(
    experiment: Experiment,
    models: list[ChatModel],
    cases: int,
    parallel: int,
    progress: Callable[[int, int], object],
) -> dict[ChatModel, list[Trial]]:
    """A case makes its calls one after another, so `parallel` cases bound the calls under way."""

    def play(job: tuple[ChatModel, int]) -> tuple[ChatModel, int, Trial]:
        trial = experiment.play(*job)
        if job[1] > 1:
            trial.exchanges.clear()
        return *job, trial

    # Every model's first case comes first, so that a wrong name shows at once. The rest go model
    # by model, which spares a local server from swapping them.
    jobs = [(model, 1) for model in models]
    jobs += [(model, number) for model in models for number in range(2, cases + 1)]
    trials = {model: [Trial()] * cases for model in models}
    progress(0, len(jobs))
    # This pool's threads do not hold the process up after an error or Ctrl-C.
    with ThreadPool(parallel) as pool:
        for done, (model, number, trial) in enumerate(pool.imap_unordered(play, jobs), 1):
            trials[model][number - 1] = trial
            progress(done, len(jobs))
    return trials


def _results(experiment: Experiment, trials: dict[ChatModel, list[Trial]]) -> Iterable[ModelResult]:
    scorer = Scorer(experiment.measures, experiment.views)
    first = next(iter(trials))
    for model, own in trials.items():
        cases = [trial.seen for trial in own]
        differences = list(scorer.within(cases, experiment.contrasts))
        if model is not first:
            differences += scorer.between(cases, first.name, [one.seen for one in trials[first]])
        scores = list(scorer.scores(cases))
        yield ModelResult(model.name, model.counts(), scores, differences, own[0].exchanges)
