"""Through restarts and forgetting, the gate says what `audit --known-at` says of each commit."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from tests.recorder.tools import X, order, records, remaining, trader
from tracestore import Claim, CommitRefused, Reply, Store
from tracestore.recorder import bookmarks, past_states, resume_orders, tally
from tracestore.replay.history import polls

POINTERS = [X, "/portfolio/Y"]


class Trader:
    """Random orders, reports and polls. Each order's reports come within a few steps."""

    def __init__(self, rng):
        self.rng, self.ids = rng, count()
        self.live, self.fills, self.moments = [], [], []
        self.findings = []

    def answer(self, rec, d, pointer):
        pick = self.rng.choice
        at, version = pick(self.moments)
        claim = Claim(id="c", type="conclusion", depends_on=[pointer], source_at=pick([None, at]))
        reply = Reply(claims=[claim], snapshot_version=pick([None, None, version]))
        answer = d.ask_sync(lambda _: reply, pointer, tool="risk", depends_on=[pointer])
        if self.rng.random() < 0.3:
            self.report(rec)
            pick([d.refresh_sync, d.exclude, d.context])(answer)
            d.rebind()

    def order(self, rec):
        pick = self.rng.choice
        pointer, size, id = pick(POINTERS), pick([2, 4, 6, -2, -4]), f"O-{next(self.ids)}"
        named = self.rng.random() < 0.5
        with rec.decision() as d:
            if self.rng.random() < 0.4:
                self.answer(rec, d, pointer)
            options = {"order_id": id if named else None, "needs": pick([None, None, "risk"])}
            try:
                commit = d.commit_sync(
                    "go", effects={pointer: size}, enforce=pick([0, 1]), timeout=60, **options
                )
            except CommitRefused as refusal:
                self.findings.append(refusal.findings)
                return
            self.findings.append(commit.findings)
            self.live.append({"commit": commit.id, "id": id, "at": pointer, "size": size})
            if self.rng.random() < 0.2:
                d.request("place_order").time_out()

    def report(self, rec):
        if not self.live:
            return
        one, fill_id = self.rng.choice(self.live), f"F-{next(self.ids)}"
        part = {one["at"]: 1 if one["size"] > 0 else -1}
        match self.rng.randrange(8):
            case 0 | 1:
                self.fills.append({"order_id": one["id"], "effects": part, "fill_id": fill_id})
                rec.fill(**self.fills[-1], status="partial")
            case 2:
                rec.fill(one["commit"], order_id=one["id"], status="accepted")
            case 3:
                rec.fill(one["commit"], status="unconfirmed")
            case 4:
                rec.fill(one["commit"], order_id=fill_id, replaces=one["id"], status="replaced")
                one["id"] = fill_id
            case _:
                status = self.rng.choice(["executed", "canceled"])
                rec.fill(one["commit"], order_id=one["id"], fill_id=fill_id, status=status)
                self.live.remove(one)

    def step(self, rec):
        pick = self.rng.choice
        self.moments.append((datetime.now(UTC), rec.version))
        match self.rng.randrange(12):
            case 0:
                rec.poll({X: rec.current["portfolio"]["X"] + pick([0, 0, 3])})
            case 1 if self.fills:
                assert rec.fill(**pick(self.fills), status="partial") is None
            case 2 if self.fills:
                rec.fill(fill_id=pick(self.fills)["fill_id"], status="busted")
            case 3 | 4 | 5:
                self.order(rec)
            case _:
                self.report(rec)


def essence(findings):
    return sorted((finding.code, finding.message) for finding in findings)


def audited_as_known(store):
    """The findings on each commit or refusal, as of the moment that it was stored."""
    for seq, record in enumerate(store.records(), 1):
        refusal = record.kind == "validation" and record.verdict == "fail"
        if refusal or (record.kind == "decision" and record.phase == "committed"):
            found = [f for f in store.audit(known_at=seq).findings if f.record_id == record.id]
            yield record, found


def test_the_gate_agrees_with_the_audit(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 12)
    monkeypatch.setattr(bookmarks, "SPACING", 10)
    monkeypatch.setattr(past_states, "_MOST_RECENT", 5)
    # The gate's memory must span the time for which a fill can explain a poll, so that shrinks too.
    monkeypatch.setattr(polls, "REPORT_LAG", timedelta(microseconds=1))
    seen = Counter()
    for seed in range(4):
        path, agent = tmp_path / f"{seed}.db", Trader(random.Random(seed))
        for _ in range(4):
            with trader(path) as rec:
                for _ in range(30):
                    agent.step(rec)
        with Store(path) as store:
            for live, (record, later) in zip(agent.findings, audited_as_known(store), strict=True):
                if record.kind == "decision":
                    assert essence(live) == essence(later), seed
                else:  # The audit words a refusal as something that did not happen.
                    assert {f.code for f in live} == {f.code for f in later}, seed
                seen.update(finding.code for finding in live)
    assert seen.keys() >= {"limit_breached", "order_repeated", "obsolete_claim_used"}, seen


def test_a_restart_reads_on_from_a_bookmark(target, monkeypatch):
    monkeypatch.setattr(bookmarks, "SPACING", 20)
    with trader(target, limit=1000) as rec:
        order(rec, 30, order_id="old")
        rec.fill(order_id="old", effects={X: 12}, fill_id="F", status="partial")
        for _ in range(200):
            with suppress(CommitRefused):
                rec.fill(order(rec, 1, timeout=0, enforce=False))
    parsed, read = [], resume_orders.record_in
    monkeypatch.setattr(resume_orders, "record_in", lambda *a: parsed.append(a) or read(*a))
    with trader(target) as rec:
        assert remaining(rec) == [("old", 18)]
    assert len(parsed) < len(records(target)) / 3


@pytest.mark.parametrize("orders", [False, True])
def test_an_order_of_a_run_without_the_promise_is_never_pending(path, orders):
    with trader(path, orders=False) as rec:
        order(rec, 8)
    with trader(path, orders=orders) as rec:
        assert order(rec, 8).findings == []
