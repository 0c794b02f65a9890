"""Caches and fixtures trust `RULES_VERSION`, so no verdict may change while it stays."""

import json
import random
from hashlib import sha256

from tests.strategies import tangled_trace
from tests.support import CASES, SAMPLES
from tracestore import Store

DIGESTS = {
    1: "10bb9581feb09c73",
    2: "ff2d618931277880",
}
"""By rules version. A released entry never changes: raise the version, and add one."""


def test_the_verdicts_on_a_fixed_corpus_belong_to_the_rules_version():
    with Store(":memory:") as store:
        for folder in (SAMPLES, CASES / "traces", CASES / "desk"):
            store.ingest(sorted(folder.glob("*.jsonl")))
        for seed in range(100):
            store.append(tangled_trace(random.Random(seed), agent=f"tangle-{seed}").data)
        report = store.audit()
        verdicts = [
            (one.agent, one.record_id, one.code, one.severity, one.incident, one.execution)
            for one in report.findings
        ]
        for agent in sorted({record.agent for record in store.records()}):
            verdicts += [
                (agent, one.response_id, one.late, [claim.disposition for claim in one.claims])
                for one in store.admit(agent)
            ]
    assert len(report.findings) > 1000
    digest = sha256(json.dumps(verdicts).encode()).hexdigest()[:16]
    assert {report.rules_version: digest}.items() <= DIGESTS.items()
