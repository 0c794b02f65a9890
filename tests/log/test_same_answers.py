"""SQLite and PostgreSQL print the same, through the commands."""

from decimal import Decimal

import pytest

from tests.support import CASES, read_lines, write_lines
from tracestore.replay.values.codec import loads


def answers(cli, target, agents):
    """What each command prints, less what rests on the random salts."""

    def run(*args, exits=0):
        return cli("--db", target, *args, exits=exits).stdout

    audit = loads(run("audit", "--json", exits=1))
    yield audit | {"head": audit["head"]["seq"]}
    yield loads(run("verify", "--deep", "--json"))["records"]
    yield run("export")
    yield run("agents", "--json")
    yield run("tail", "--no-follow")
    yield run("query", "SELECT seq, agent, kind, id, ts, body FROM records ORDER BY seq", "--json")
    for agent in agents:
        yield run("export", "--agent", agent)
        yield run("admit", agent, "--json")
        yield run("timeline", agent, "--json")


@pytest.fixture
def both(cli, postgres_url):
    """Ingests files into both databases, and checks that they then answer alike."""

    def compare(*files):
        agents = sorted({record["agent"] for file in files for record in read_lines(file)})
        for target in ("traces.db", postgres_url):
            cli("--db", target, "ingest", *files)
        pairs = zip(
            answers(cli, "traces.db", agents), answers(cli, postgres_url, agents), strict=True
        )
        for from_sqlite, from_postgres in pairs:
            assert from_sqlite == from_postgres

    return compare


def test_the_worked_cases(both, tmp_path):
    cases = sorted((CASES / "traces").rglob("*.jsonl"))
    assert len(cases) >= 14
    # Each case gets agents of its own, so that one store can hold them all.
    records = [
        record | {"agent": f"{number}-{record['agent']}"}
        for number, case in enumerate(cases)
        for record in read_lines(case)
    ]
    both(write_lines(tmp_path / "cases.jsonl", records))


AWKWARD = {
    r'"a\u0000b"': "a\0b",
    "[NaN, Infinity, -Infinity]": ["NaN", "Infinity", "-Infinity"],
    r'"cut \ud83d"': "cut \ud83d",
    '{"k": 1, "k": 2}': {"k": 2},
    "0.123456789012345678901": Decimal("0.123456789012345678901"),
    "1000000000000000000000000": 10**24,
    "1e999999999": Decimal("1e999999999"),
    r'"\\N\t\r\n\\. %s é\ud83d\ude80"': "\\N\t\r\n\\. %s é\N{ROCKET}",
}
STATE = '{"x": 0.1, "y": "\\u0000", "mandate": {"limits": [{"path": "/x", "max": 0.3}]}}'


def line(kind, id, fields):
    return f'{{"kind":"{kind}","agent":"Å","id":"{id}","at":"2026-01-01T00:00:00Z",{fields}}}\n'


def test_awkward_values(cli, both, postgres_url, tmp_path):
    lines = [line("state", "s", f'"version":0,"snapshot":{STATE}')]
    lines += [line("request", "q", r'"decision_id":"d","tool":"t\u0000"')]
    lines += [
        line("response", f"r{number}", f'"request_id":"q","output":{text}')
        for number, text in enumerate(AWKWARD)
    ]
    for id, effect in (("fits", "0.2"), ("over", "0.200000000000000001")):
        lines += [line("decision", id, f'"action":{{"type":"buy","effects":{{"/x":{effect}}}}}')]
    (trace := tmp_path / "awkward.jsonl").write_text("".join(lines), encoding="utf-8")
    both(trace)
    (tmp_path / "nul.jsonl").write_text(line("run", r"a\u0000", '"build":""'), encoding="utf-8")
    for target in ("traces.db", postgres_url):
        records = map(loads, cli("--db", target, "export").stdout_bytes.splitlines())
        assert [each["output"] for each in records if "output" in each] == list(AWKWARD.values())
        findings = loads(cli("--db", target, "audit", "--json", exits=1).stdout)["findings"]
        assert [each["record_id"] for each in findings if each["severity"] == "error"] == ["over"]
        assert loads(cli("--db", target, "state", "Å", "--json").stdout)["state"] == loads(STATE)
        assert "`id` holds a NUL" in cli("--db", target, "ingest", "nul.jsonl", exits=2).stderr


def test_a_20_mb_output_is_kept_whole(cli, target, tmp_path):
    text = line("response", "r", f'"request_id":"q","output":"{"é" * 10_000_000}"').encode()
    cli("--db", target, "ingest", "-", stdin=text)
    cli("--db", target, "export", "--sealed", "--out", "backup")
    cli("--db", "copy.db", "restore", "backup")
    assert cli("--db", "copy.db", "export").stdout_bytes == text
