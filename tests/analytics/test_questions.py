"""The questions in docs/sql.md, asked of the sample traces."""

import re

from tests.support import ROOT
from tracestore.analytics.formats import as_text

ANSWERS = [
    ["desk-7 | 2026-05-04T09:31:21Z | add-acme.commit | executed"],
    [
        "desk-7 | add-acme.commit | risk | 5 more ACME fit | "
        "/portfolio/ACME went from 10 to 16 (version 1 to 4)"
    ],
    ["desk-7 | /portfolio/ACME | 21 | 18.0 | 2026-05-04T09:31:24Z"],
    [
        "desk-7 | /portfolio/ACME | 1.17",
        "desk-2 | /portfolio/ACME | 0.67",
        "desk-3 | /portfolio/BOLT | 0.6",
        "desk-5 | /portfolio/CORE | 0.0",
    ],
    ["risk | state_changed | 1"],
    ["2026-05-04T09:30:00Z | 19000.0", "2026-05-04T09:40:00Z | 2000.0"],
    ["desk-5 | borrow | short-core.commit | sell"],
    [
        "desk-7 | pre-trade | add-acme.commit | "
        '["obsolete_claim_used","action_not_rebound","limit_breached"]'
    ],
    [
        "2026-05-04T09:30:00Z |  | 10 |  | [] | []",
        '2026-05-04T09:31:12Z | 10 | 16 | 6.0 | ["resting-fill"] | []',
        '2026-05-04T09:31:24Z | 16 | 21 | 5.0 | ["acme-fill"] | ["add-acme"]',
    ],
    ['desk-7 | risk | "Room for 5 more ACME?" | {"fits":true}'],
]


def test_the_ten_questions(samples):
    questions = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL)
    for sql, answer in zip(questions, ANSWERS, strict=True):
        assert [" | ".join(map(as_text, row.values())) for row in samples.query(sql)] == answer
