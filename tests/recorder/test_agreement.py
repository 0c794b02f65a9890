"""Whatever an agent does, the findings that a commit got live are those of the later audit."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tests.recorder.tools import X, audited, records
from tests.support import desk
from tracestore import Claim, CommitRefused, Recorder, Reply, Store

DEPENDENCIES = [None, [], [X], ["/market"], ["/portfolio", "/halted"]]
TOOLS = ["risk", "news"]


class Agent:
    """Random steps of several tasks on one recorder. Only turns of the loop order them."""

    def __init__(self, rec, rng, memory):
        self.rec, self.rng = rec, rng
        self.commits, self.answers, self.request_ids = memory

    async def pause(self):
        for _ in range(self.rng.randrange(6)):
            await asyncio.sleep(0)

    def result(self):
        pick = self.rng.choice
        claims = [
            Claim(
                id=name,
                type=pick(["rule", "observation", "conclusion"]),
                text=pick([None, "5 more fit"]),
                depends_on=pick(DEPENDENCIES),
                valid_until=pick([None, None, datetime.now(UTC) + timedelta(milliseconds=2)]),
            )
            for name in self.rng.sample("abc", pick([0, 1, 3]))
        ]
        status = pick(["complete", "complete", "partial", "inconclusive", "error"])
        return pick([True, {"fits": 0.5}, Reply(1, claims, status, pick([None, "r1"]))])

    async def tool(self):
        await self.pause()
        if self.rng.random() < 0.1:
            raise ConnectionError
        return self.result()

    def move_the_world(self):
        rec, pick = self.rec, self.rng.choice
        match self.rng.randrange(7):
            case 0:
                rec.set("/market/X", self.rng.random())
            case 1:
                rec.state(
                    {**desk(pick([10, 16])), "mandate": desk(limit=pick([12, 18]))["mandate"]}
                )
            case 2:
                rec.set(pick(["/mandate/version", "/halted"]), pick([1, 2, 3]))
            case 3 if self.commits:
                rec.fill(pick(self.commits).id, fill_id=pick("ab"))
            case 4 | 5:
                self.answers.append(rec.deliver(pick(self.request_ids), self.result()))

    async def act(self, d):
        pick = self.rng.choice
        options = {"depends_on": pick(DEPENDENCIES), "timeout": pick([0, 60, 60])}
        recent = self.answers[-4:]
        match self.rng.randrange(11):
            case 0 | 1:
                with suppress(ConnectionError):
                    self.answers.append(await d.ask(self.tool, tool=pick(TOOLS), **options))
                    self.request_ids.append(self.answers[-1].request_id)
            case 2:
                self.request_ids.append(d.request(pick(TOOLS), **options).id)
            case 3:
                self.answers.extend(d.inbox())
            case 4 if recent:
                pick([d.admit, d.exclude])(pick(recent))
            case 5:
                d.context(*recent)
            case 6:
                d.rebind()
            case 7:
                await self.commit(d)
            case _:
                self.move_the_world()

    async def commit(self, d):
        pick = self.rng.choice
        action = {"effects": pick([{}, {X: 5}, {X: -11}]), "depends_on": pick(DEPENDENCIES)}
        # The wait for the disk is left out: its length would change the order of the tasks.
        with suppress(CommitRefused):
            enforce = any(f.severity == "error" for f in d.check("go", **action)) and pick(
                [0, 0, 1]
            )
            self.commits.append(d.commit_sync("go", **action, enforce=enforce, timeout=0))

    async def decide(self):
        pick = self.rng.choice
        for _ in range(3):
            with self.rec.decision(expires_in=pick([None, 0, 60]), thread=pick([None, "X"])) as d:
                for _ in range(self.rng.randrange(10)):
                    await self.act(d)
                    await self.pause()
                await self.commit(d)

    async def run(self):
        await asyncio.gather(*(self.decide() for _ in range(3)))


def essence(finding):
    return finding.code, finding.severity, finding.at, finding.message


def test_live_findings_equal_the_audits(path):
    live = {}
    for seed in range(25):
        rng, memory = random.Random(seed), ([], [], ["never-asked"])
        for _ in range(2):
            volatile = rng.choice([None, ["/market"]])
            with Recorder(path, f"seed-{seed}", volatile=volatile, orders=seed % 2) as rec:
                if rng.random() < 0.7:
                    rec.state(desk())
                asyncio.run(Agent(rec, rng, memory).run())
        live |= {(rec.agent, commit.id): commit.findings for commit in memory[0]}
    later = {key: [] for key in live}
    for finding in audited(path):
        later.get((finding.agent, finding.record_id), []).append(finding)
    positions = {(record.agent, record.id): seq for seq, record in enumerate(records(path), 1)}
    for key, findings in live.items():
        if any("hindsight" in finding.message for finding in later[key]):
            with Store(path) as store:
                known = store.audit(key[0], known_at=positions[key]).findings
            later[key] = [finding for finding in known if finding.record_id == key[1]]
        assert sorted(map(essence, findings)) == sorted(map(essence, later[key])), key
    seen = Counter(finding.code for findings in live.values() for finding in findings)
    assert len(seen) >= 10 and not all(live.values()), seen
