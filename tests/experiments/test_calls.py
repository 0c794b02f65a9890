"""Calls through the real client: failures, the cache, the key, and what is refused."""

import json
import os
import socket
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.experiments.models import right
from tests.experiments.server import completion, error
from tracestore import Recorder

KEY = "sk-test-0123456789"
BOTH = pytest.mark.parametrize("name", ["late-answers", "planning"])


def values(score):
    return [one["value"] for one in score.data["scores"] if one["measure"] != "recovery_s"]


def message(result):
    assert result.stdout == ""
    return " ".join(result.stderr.split())


@BOTH
def test_garbage_is_counted_apart_and_cached(scores, provider, name):
    [garbage] = scores(f"{name} --model garbage --cases 2")
    assert set(values(garbage)) == {None}
    calls = garbage.calls
    assert (calls["unreadable"], calls["total"], calls["failed"]) == (
        *[len(provider.requests)] * 2,
        0,
    )
    assert scores(f"{name} --model garbage --cases 2")[0].data == garbage.data
    assert len(provider.requests) == calls["total"]


@BOTH
def test_a_model_that_often_answers_429_or_talks_first_scores_as_it_should(scores, provider, name):
    provider.models["busy"], tries = right, Counter()

    def two_in_three(request):
        tries[text := json.dumps(request)] += 1
        return request["model"] == "busy" and tries[text] < 3 and error(429, "Slow down.")

    provider.fault = two_in_three
    calm, busy, chatty = scores(f"{name} --model right --model busy --model chatty --cases 2")
    assert values(busy) == values(chatty) == values(calm)
    assert busy.calls["failed"] == chatty.calls["unreadable"] == 0


def test_failed_calls_lower_no_score_and_are_all_that_a_second_run_asks(scores, provider):
    provider.fault = lambda request: len(provider.requests) <= 5 and error(429, "Slow down.")
    [first] = scores("planning --model right --cases 3 --parallel 1")
    best = first.find("best_choice", "all")
    assert (first.calls["failed"], best["value"], best["n"]) == (1, 1, 2)
    assert "HTTP 429: Slow down" in first.calls["lapses"][0]["reason"]
    before = len(provider.requests)
    [second] = scores("planning --model right --cases 3")
    assert (second.find("best_choice", "all")["n"], len(provider.requests)) == (3, before + 1)


def test_a_provider_that_stays_down_is_given_up(scores, provider):
    provider.fault = lambda request: error(500, "Down.")
    [down] = scores("planning --model right --cases 9 --parallel 1")
    assert (down.calls["failed"], len(provider.requests)) == (18, 12 * 5)


@pytest.mark.parametrize(
    ("reply", "kind", "reason"),
    [
        (completion("right", '{"requests": [', "length"), "unreadable", "cut off"),
        (completion("right", None), "unreadable", "is empty"),
        (completion("right", '{"plan": "ask"} \ud83d'), "unreadable", "not of the form"),
        (completion("right", '{"a":' * 3000), "unreadable", "no JSON object"),
        ((200, {"error": {"message": "Overloaded"}}), "failed", "Overloaded"),
        ((200, {"choices": []}), "failed", "no chat completion"),
    ],
)
def test_each_lapse_has_its_reason(scores, provider, reply, kind, reason):
    provider.fault = lambda request: reply
    [score] = scores("planning --model right --cases 1")
    assert score.calls[kind] == 2
    assert reason in score.calls["lapses"][0]["reason"]


def test_settings_that_a_reasoning_model_refuses_are_dropped(scores, provider):
    def strict(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request]
        return refused and error(400, f"Unsupported parameter: '{refused[0]}'.")

    provider.fault = strict
    [score] = scores("planning --model right --cases 1")
    assert (score("followed"), score.calls["refused_settings"]) == (1, ["temperature"])
    assert provider.requests[-1].keys() >= {"max_completion_tokens", "response_format"}
    assert len(provider.requests) == 4


def test_other_settings_are_not_answered_from_the_cache(experiment, provider):
    for more in ("", "--no-schema", "--max-tokens 99", "--seed 1", "--timeout 9"):
        experiment(f"planning --model right --cases 1 {more}")
    assert ["response_format" in one for one in provider.requests[::2]] == [True, False, True, True]


@BOTH
def test_a_dry_run_counts_the_calls_that_are_then_made(experiment, provider, name):
    def ahead():
        words = f"{name} --model right --model chatty --cases 2 --dry-run --json --out page.html"
        return json.loads(experiment(words).stdout)["calls"]

    calls = ahead()
    assert (provider.requests, os.listdir(), os.listdir(os.environ["TRACESTORE_CACHE"])) == (
        [],
    ) * 3
    experiment(f"{name} --model right --model chatty --cases 2")
    assert (len(provider.requests), ahead()) == (calls, 0)


def test_a_damaged_reply_is_asked_again(experiment, provider):
    first = experiment("planning --model right --cases 1").stdout
    next(Path(os.environ["TRACESTORE_CACHE"]).rglob("*.json")).write_text('{"te')
    assert experiment("planning --model right --cases 1").stdout == first
    assert len(provider.requests) == 3


def test_calls_go_in_parallel_and_within_the_bound(experiment, provider):
    under_way, most, together = [], [0], threading.Event()

    def linger(request):
        under_way.append(request)
        most[0] = max(most[0], len(under_way))
        if most[0] == 3:
            together.set()
        if len(provider.requests) > 1:
            together.wait(30)
        under_way.pop()

    provider.fault = linger
    experiment("planning --model right --cases 8 --parallel 3")
    assert most == [3]


def test_the_key_is_sent_and_never_kept(experiment, provider, monkeypatch):
    provider.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.models["parrot"] = lambda messages: f"{KEY} {right(messages)}"
    result = experiment("late-answers --model parrot --cases 1 --json --out p.html --record lab.db")
    assert json.loads(result.stdout)["models"][0]["calls"]["failed"] == 0
    files = [*Path().iterdir(), *Path(os.environ["TRACESTORE_CACHE"]).rglob("*.json")]
    assert not any(KEY.encode() in file.read_bytes() for file in files if file.is_file())
    assert KEY not in result.output


@pytest.mark.parametrize(
    ("key", "words"), [("sk-wrong-123456", "refuses the key"), ("", "needs a")]
)
def test_a_wrong_key_costs_one_request(experiment, provider, monkeypatch, key, words):
    provider.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", key)
    said = message(experiment("late-answers --model right", exits=2))
    assert (words in said, "OPENAI_API_KEY" in said, "sk-wrong" in said) == (True, True, False)
    assert len(provider.requests) == 1


def test_a_wrong_model_is_found_at_once(experiment, provider):
    said = message(
        experiment("planning --model right --model rihgt --parallel 1 --out p.html", exits=2)
    )
    assert "has no model rihgt" in said
    assert "Correct --model" in said
    assert (len(provider.requests) < 10, os.listdir()) == (True, [])


def test_a_server_that_answers_to_any_name_does_not_lend_its_scores(experiment, provider):
    provider.models = {"right": right}
    provider.fault = lambda request: completion("right", "{}")
    assert "no model other. It has right" in message(experiment("planning --model other", exits=2))


def test_a_wrong_url_is_named(experiment, provider):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        urls = {
            f"http://me:secret@127.0.0.1:{reserved.getsockname()[1]}/v1": "Nothing answers at",
            provider.url.removesuffix("/v1"): "usually ends in /v1",
            f"{provider.url}/chat/completions": "Leave /chat/completions off",
            provider.url.removeprefix("http://"): "must be a whole URL",
        }
        for url, words in urls.items():
            said = message(experiment("planning --model right", url=url, exits=2))
            assert (words in said, "--base-url" in said, "secret" in said) == (True, True, False)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Name a model"),
        ("--model right --out absent/p.html", "a folder that you can write to"),
        ("--model right --out real.db", "is a store"),
        ("--model right --record real.db", "real.db"),
        ("--model right --record absent/lab.db", "a folder that exists"),
        ("--model right --timeout 0", "--timeout must be above 0"),
    ],
)
def test_bad_options_are_refused_before_any_call(experiment, provider, words, said):
    with Recorder("real.db", "desk") as rec:
        rec.state({})
    assert said in message(experiment(f"planning {words}", exits=2))
    assert provider.requests == []


def test_without_the_client_the_extra_is_named(experiment, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    monkeypatch.delitem(sys.modules, "tracestore.experiments.endpoint", raising=False)
    assert "the extra `experiment`" in message(experiment("planning --model right", exits=2))
