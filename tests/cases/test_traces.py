"""The worked cases, through the commands."""

import json

from tests.support import CASES


def test_each_gives_exactly_its_dispositions_and_findings(cli):
    folder = CASES / "traces"
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) >= 14
    cli("ingest", *folder.glob("*.jsonl"))
    findings = json.loads(cli("audit", "--json", exits=1).stdout)["findings"]
    for agent, answer in expected.items():
        found = [
            f"{one['code']} on {one['record_id']}" for one in findings if one["agent"] == agent
        ]
        assert found == answer["findings"], agent
        assert answer["at_arrival"] == {
            one["response_id"]: {
                "late": one["late"],
                "claims": {claim["id"]: claim["disposition"] for claim in one["claims"]},
            }
            for one in json.loads(cli("admit", agent, "--json").stdout)
        }
