"""A seeded fleet of trading agents, with incidents planted at known commits.

Records average about 500 bytes. Each is a plain dict, with no float in it.
"""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import count, islice

START = datetime(2026, 5, 4, tzinfo=UTC)
SYMBOLS = [f"S{number:02}" for number in range(12)]
TOOLS = ["risk", "research", "quotes", "news"]
WORDS = "spread widened after the open while volume stayed thin and the book leaned short "
LIMIT = 40


class Fleet:
    """Agents take turns, a decision each. `planted` collects (agent, commit id) as they are made.

    `ticks` market ticks go with each decision. With `commits=False` every decision stays open, in
    a thread of its own. `ballast` adds that many members to the market in the state.
    """

    def __init__(self, agents, *, seed=1, ticks=1, incident_rate=0.002, commits=True, ballast=0):
        self.planted = []
        self._shape = ticks, incident_rate, commits, ballast
        self._random = random.Random(seed)
        self._clock = count()
        self._desks = [self._desk(f"desk-{number}") for number in range(agents)]

    def records(self, total):
        """At least `total` more records: it stops at the end of a decision."""
        while True:
            for desk in self._desks:
                if total <= 0:
                    return
                turn = next(desk)
                total -= len(turn)
                yield from turn

    def next_turn(self, agent):
        """The records of one more decision by the agent with this number."""
        return next(self._desks[agent])

    def reseed(self, seed):
        """From here on, make the same choices as any other fleet that is given this seed."""
        self._random.seed(seed)

    def batches(self, total, size):
        records = self.records(total)
        while batch := list(islice(records, size)):
            yield batch

    def write(self, path, total):
        with open(path, "w") as file:
            for record in self.records(total):
                file.write(json.dumps(record, separators=(",", ":")) + "\n")
        return path

    def _text(self, length):
        start = self._random.randrange(len(WORDS))
        return (WORDS * 8)[start : start + length]

    def _desk(self, agent):
        ticks, incident_rate, commits, ballast = self._shape
        rng, ids, versions = self._random, count(1), count(1)
        held = dict.fromkeys(SYMBOLS, 10)
        turn = []

        def add(kind, **fields):
            at = START + timedelta(milliseconds=37 * next(self._clock))
            id = f"{next(ids):09}.{kind}"
            meta = {"host": "trade-3", "trace": f"{rng.getrandbits(64):016x}"}
            meta["note"] = self._text(150)
            at_text = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            turn.append({"kind": kind, "agent": agent, "id": id, "at": at_text, **fields})
            turn[-1]["meta"] = meta
            return id

        def change(pointer, value, **fields):
            patch = [{"op": "replace", "path": pointer, "value": value}]
            add("state", version=(version := next(versions)), patch=patch, **fields)
            return version

        def book(symbol, units, **link):
            held[symbol] += units
            pointer, fill_id = f"/portfolio/{symbol}", f"F{rng.getrandbits(48):x}"
            fill = add(
                "outcome", status="executed", fill_id=fill_id, effects={pointer: units}, **link
            )
            return change(pointer, held[symbol], outcome_ids=[fill])

        build = f"build-{rng.randrange(3)}"
        add(
            "run", build=build, model="m-1", volatile=["/market"], ledger=[{"path": "/portfolio/*"}]
        )
        market = dict.fromkeys(SYMBOLS + [f"other-{n:08}" for n in range(ballast)], "100.00")
        mandate = {"version": 1, "limits": [{"path": "/portfolio/*", "min": 0, "max": LIMIT}]}
        state = {"portfolio": dict(held), "market": market, "mandate": mandate}
        add("state", version=0, snapshot=state)
        version = 0
        for number in count(1):
            decision, symbol = f"d{number}", rng.choice(SYMBOLS)
            pointer, units = f"/portfolio/{symbol}", rng.randint(1, 5)
            units = -units if held[symbol] > 20 else units
            bound = {"decision_id": decision, "snapshot_version": version, "mandate_version": 1}
            add("decision", phase="opened", thread="" if commits else decision, **bound)
            question = {"symbol": symbol, "units": units, "context": self._text(170)}
            request = add(
                "request", tool=rng.choice(TOOLS), depends_on=[pointer], input=question, **bound
            )
            for _ in range(ticks):
                price = f"{rng.uniform(90, 110):.2f}"
                version = change(f"/market/{rng.choice(SYMBOLS)}", price)
            incident = commits and rng.random() < incident_rate
            if incident:
                version = book(symbol, 1 if units > 0 else -1)
            claims = [
                {"id": "price", "type": "observation", "value": f"{rng.uniform(90, 110):.2f}"},
                {"id": "fits", "type": "conclusion", "text": f"{units} more fit", "value": True},
            ]
            output = {"fits": True, "analysis": self._text(250)}
            response = add("response", request_id=request, output=output, claims=claims)
            if commits:
                commit = add(
                    "decision",
                    action={"type": "trade", "effects": {pointer: units}},
                    uses=[{"response_id": response}],
                    rationale=self._text(130),
                    **{**bound, "snapshot_version": version},
                )
                link = {"decision_id": decision, "commit_id": commit}
                checks = [{"rule": "max_position", "passed": True}]
                add("validation", verdict="pass", snapshot_version=version, checks=checks, **link)
                version = book(symbol, units, **link)
                if incident:
                    self.planted.append((agent, commit))
            yield turn
            turn = []
