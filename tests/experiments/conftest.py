import json

import pytest

from tests.experiments.server import providing


@pytest.fixture
def provider(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with providing() as provider:
        yield provider


@pytest.fixture
def experiment(cli, provider):
    """`tracestore experiment WORDS`, against the scripted models."""

    def run(words, *more, url=provider.url, exits=0):
        return cli("experiment", *words.split(), *more, "--base-url", url, exits=exits)

    return run


class Scores:
    """One model's part of the JSON result."""

    def __init__(self, data):
        self.data, self.calls = data, data["calls"]

    def find(self, measure, where=None, view=None, by=None):
        [score] = [
            one
            for one in self.data["differences" if by else "scores"]
            if (one["measure"], one["view"], one.get("by")) == (measure, view, by)
            and where in (None, one["where"])
        ]
        return score

    def __call__(self, *cell, **more):
        return self.find(*cell, **more)["value"]


@pytest.fixture
def scores(experiment):
    """Runs an experiment, and gives the `Scores` of each model."""

    def run(words):
        return [Scores(one) for one in json.loads(experiment(words, "--json").stdout)["models"]]

    return run
