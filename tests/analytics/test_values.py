"""Awkward values, from the log through the views to each form of output."""

import csv
import io
import json
import os
import subprocess
import sys
from decimal import Decimal

import pytest

from tests.support import Trace, desk
from tracestore.analytics.columns import VIEWS

EXACT = "0.123456789012345678901"


def test_half_a_character_shows_as_a_replacement(store):
    cut = "cut \ud83d"
    claims = [{"id": "c", "type": "conclusion", "text": "whole \U0001f600", "value": {cut: cut}}]
    trace = Trace().snapshot(1, desk(**{cut: 1})).ask().set(2, "/note", cut)
    trace.answer(output=[cut, "\\ud83d", "\\\ude00", "a\0b"], claims=claims)
    store.append(trace.commit(uses=[{"response_id": "r1"}]).data)
    [row] = store.query("SELECT body ->> '$.output[*]' AS said FROM records WHERE id = 'r1'")
    assert row == {"said": ["cut \ufffd", "\\ud83d", "\\\ufffd", "a\0b"]}
    connection = store.duckdb()
    everything = {view: str(connection.execute(f"FROM {view}").fetchall()) for view in VIEWS}
    assert "cut \ufffd" in everything["claims"] and "/cut \ufffd" in everything["state_changes"]
    assert "/note went from" in everything["findings"]
    assert "whole \U0001f600" in everything["claims"]


def test_nul_nan_repeated_keys_and_long_numbers(store, tmp_path):
    output = f'{{"k":1,"k":2,"nan":NaN,"fine":{EXACT},"big":{10**24 + 1},"vast":1e999999999}}'
    start = '{"agent":"a","at":"0001-01-01T00:00:00Z",'
    (tmp_path / "in.jsonl").write_text(
        f'{start}"kind":"request","id":"q","decision_id":"d","tool":"a\\u0000b","cost":1e400}}\n'
        f'{start}"kind":"response","id":"r","request_id":"q","output":{output},'
        f'"claims":[{{"id":"c","type":"rule","value":{EXACT}}}]}}\n'
    )
    store.ingest(tmp_path / "in.jsonl")
    members = "['$.output.k', '$.output.nan', '$.output.big']"
    [row] = store.query(f"SELECT body ->> {members} AS got, body, ts FROM records WHERE id = 'r'")
    assert row["got"] == ["2", "NaN", str(10**24 + 1)]
    assert EXACT in row["body"]
    assert row["ts"].isoformat() == "0001-01-01T00:00:00+00:00"
    assert store.query("SELECT tool, claim_value FROM claims JOIN calls USING (tool)") == [
        {"tool": "a\0b", "claim_value": EXACT}
    ]


def test_a_20_mb_output_is_kept_whole_and_shown_cut(store, cli):
    store.append(Trace().ask().answer(output='"x' * 10_000_000).data)
    sql = "SELECT body ->> 'output' AS said FROM records WHERE id = 'r1'"
    assert store.query(sql) == [{"said": '"x' * 10_000_000}]
    shown = cli("query", sql).stdout
    assert "(20,000,000 characters)" in " ".join(shown.split()) and len(shown) < 1000


def test_json_holds_every_type_and_repeated_names(store, cli):
    def parsed(sql):
        return json.loads(
            cli("query", sql, "--json").stdout, parse_float=Decimal, parse_constant=int
        )

    assert len(parsed("FROM test_all_types()")) == 3
    assert cli("query", "FROM test_all_types()", "--csv").stdout.startswith("bool,tinyint,")
    assert parsed("SELECT 1 WHERE false") == []
    assert parsed("SELECT 1 AS a, 2 AS a, 3 AS a_1") == [{"a": 1, "a_2": 2, "a_1": 3}]
    [row] = parsed(
        f"SELECT {EXACT}, {10**30}, 'nan'::DOUBLE, ['-inf'::DOUBLE], INTERVAL 90 SECONDS, "
        "'hi'::BLOB, MAP {DATE '2026-01-02': 1.5}, "
        "{'t': TIMESTAMPTZ '2026-01-02 03:00:00+02:00'}, chr(155)"
    )
    assert list(row.values()) == [
        *(Decimal(EXACT), 10**30, "NaN", ["-Infinity"], "PT90S", "aGk="),
        *({"2026-01-02": Decimal("1.5")}, {"t": "2026-01-02T01:00:00Z"}, "\x9b"),
    ]


def test_csv_makes_formulas_safe(store, cli):
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1"]
    store.append(Trace(str(n)).ask(tool=text).data[0] for n, text in enumerate(texts))
    sql = "SELECT tool AS \"=name\", -5 AS n, '-0.25' AS amount, NULL AS z, "
    sql += "'a,\"b\nc' AS t FROM records"
    printed = cli("query", sql, "--csv").stdout_bytes.decode()
    assert list(csv.reader(io.StringIO(printed, newline=""))) == [
        ["'=name", "n", "amount", "z", "t"],
        *([f"'{text}", "-5", "-0.25", "", 'a,"b\nc'] for text in texts),
    ]


@pytest.mark.parametrize("columns", ["tool", "*", 'tool AS "\x1b[2J"'])
def test_a_table_fits_and_shows_escapes_as_text(samples, cli, columns):
    samples.append(Trace().ask(tool="\x1b[31m[bold]red").data)
    shown = cli("query", f"SELECT {columns} FROM calls").stdout
    assert "\\x1b[31m[bold]red" in shown and "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_a_long_table_loses_no_row(store, cli):
    shown = cli("query", "SELECT range AS n FROM range(1100)").stdout.split()
    assert [word for word in shown if word != "n"] == list(map(str, range(1100)))


def test_answers_need_no_optional_package_and_ignore_the_local_zone(samples):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['pytz', 'pandas', 'pyarrow', 'numpy']));"
        "from tracestore.cli.main import main; main()"
    )
    sql = (
        "SELECT min(ts) AS t, min(ts)::DATE AS d, hour(min(ts)) AS h FROM calls "
        "WHERE ts >= '2026-05-04T12:15:00+02:00' AND ts < '2026-05-04 10:30'"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "--db", samples._log.target, "query", "-", "--json"],
        input=f"\ufeff{sql};\r\n".encode(),
        env={**os.environ, "TZ": "Pacific/Kiritimati", "LC_ALL": "th_TH.UTF-8"},
        capture_output=True,
    )
    assert done.stderr == b""
    assert json.loads(done.stdout) == [{"t": "2026-05-04T10:15:01Z", "d": "2026-05-04", "h": 10}]
