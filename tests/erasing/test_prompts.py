"""Prompts that share messages, and the stores of agents that run in a framework."""

import random
from itertools import count

import pytest

from tests.adapters.conftest import running_server, server, trading  # noqa: F401
from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.trading import order, positions, risk
from tests.erasing.tools import all_bytes, verdicts
from tracestore import Recorder, Store
from tracestore.replay.records.erased import is_marker


def converse(path, rng, as_list=False):
    """Twelve calls whose prompts grow, and are trimmed and edited. Returns each whole prompt."""
    fresh, messages, prompts = (f"<message {number}>".ljust(100, ".") for number in count()), [], []
    tools = next(fresh)
    with Recorder(path, "desk") as rec:
        for _ in range(12):
            messages = [one for one in messages if rng.random() < 0.8] + [next(fresh), next(fresh)]
            messages[rng.randrange(len(messages))] = next(fresh)
            tools = next(fresh) if rng.random() < 0.3 else tools
            prompts.append(messages if as_list else {"messages": messages, "tools": tools})
            with rec.decision() as d:
                d.request("model", prompts[-1], type="model", conversation="chat")
    return prompts


def requests_in(path):
    with Store(path) as store:
        ids = [record.id for record in store.records() if record.kind == "request"]
        return [store.show("desk", id).record for id in ids]


def texts_of(prompt):
    return prompt if isinstance(prompt, list) else [*prompt["messages"], prompt["tools"]]


@pytest.mark.parametrize("seed", range(6))
def test_before_keeps_exactly_the_messages_that_kept_prompts_share(tmp_path, seed):
    prompts = converse(tmp_path / "old.db", random.Random(seed), as_list=seed == 0)
    with Store(tmp_path / "old.db") as store:
        assert sum(bool(getattr(one, "shares", None)) for one in store.records()) > 6
        cutoff = requests_in(tmp_path / "old.db")[7].at
        store.erase(tmp_path / "new.db", before=cutoff, reason="retention")
    after, left = (
        [one.input for one in requests_in(tmp_path / "new.db")],
        all_bytes(tmp_path / "new.db"),
    )
    assert after[7:] == prompts[7:]
    kept = {text for prompt in prompts[7:] for text in texts_of(prompt)}
    for was, now in zip(prompts[:7], after, strict=False):
        for text, shown in zip(texts_of(was), texts_of(now), strict=True):
            assert shown == text if text in kept else is_marker(shown)
            assert (text.encode() in left) == (text in kept)


def test_a_text_is_found_in_the_request_that_stores_it_and_is_erased_in_every_prompt(tmp_path):
    prompts = converse(tmp_path / "old.db", random.Random(1))
    text = next(one for one in prompts[5]["messages"] if one in prompts[3]["messages"])
    with Store(tmp_path / "old.db") as store:
        assert store.erase(tmp_path / "new.db", containing=text, reason="why").records == 1
    assert text.encode() not in all_bytes(tmp_path / "new.db")
    for was, now in zip(prompts, requests_in(tmp_path / "new.db"), strict=True):
        for old, shown in zip(texts_of(was), texts_of(now.input), strict=True):
            assert is_marker(shown) or shown == old != text


@pytest.mark.parametrize("enforce", [False, True])
def test_an_adapters_incident_survives_the_loss_of_every_payload(trading, tmp_path, enforce):  # noqa: F811
    def script():
        yield [positions(), risk(5)]
        yield order(5)

    desk = trading(next(iter(FRAMEWORKS)), enforce=enforce)
    desk.broker.after["risk_check"].append(lambda: desk.broker.outside_fill("ACME", 30))
    desk.agent(script()).turn()
    desk.rec.close()
    with Store(desk.path) as old:
        old.erase(tmp_path / "new.db", agent=old.agents()[0].agent, reason="why")
        with Store(tmp_path / "new.db") as new:
            assert verdicts(new) == verdicts(old)
            assert len(new.audit().incidents) == 1
