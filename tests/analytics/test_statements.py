"""Which SQL runs, which views it brings up to date, and what the rest is told."""

import duckdb
import pytest

from tests.support import Trace
from tracestore.analytics.columns import VIEWS
from tracestore.analytics.refresh import views_root
from tracestore.analytics.statements import views_read
from tracestore.replay.errors import TracestoreError


@pytest.mark.parametrize(
    ("sql", "views"),
    [
        ("SELECT count(*) AS calls, 'findings' FROM Records -- not claims", "records"),
        ('FROM calls JOIN main."claims" USING (agent, request_id);', "calls claims"),
        (
            "WITH runs AS (FROM outcomes) FROM runs WHERE agent IN (SELECT agent FROM calls)",
            "calls outcomes",
        ),
        ("FROM query_table('cal' || 'ls')", "calls"),
        ("SUMMARIZE runs", "runs"),
        ("/* why */ explain analyze FROM runs", "runs"),
        ("EXPLAIN (FORMAT json) SELECT * FROM calls", "calls"),
        ("/* \xe9 /* x */ */ explain(analyze, format 'json') -- (\n(FROM runs)", "runs"),
        ("EXPLAIN/**/ANALYZE(SELECT 1 FROM runs)", "runs"),
        ("EXPLAIN (FROM runs) UNION (FROM runs)", "runs"),
        ("PIVOT (FROM findings WHERE code != 'create') ON severity USING count(*)", "findings"),
        ("DESCRIBE calls", ""),
        ("SHOW TABLES", ""),
    ],
)
def test_a_query_builds_only_the_views_that_it_reads(samples, sql, views):
    assert views_read(sql) == set(views.split())
    assert samples.query(sql)
    built = views_root(samples._log).glob("*/manifest")
    assert sorted(path.parent.name for path in built) == views.split()


def test_a_view_that_was_not_built_never_reads_as_empty(samples):
    with pytest.raises(TracestoreError, match="name the view calls"):
        samples.query("PIVOT (FROM query_table('cal' || 'ls')) ON tool USING count(*)")


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM call_log", "call_log does not exist"),
        ("SELECT latency FROM calls", "LINE 1: SELECT latency FROM calls"),
        ("SELECT 'x'::INT", "Conversion Error"),
        ("SELECT INTERVAL 2000000000 DAYS", "days=2000000000"),
        (" -- nothing", "empty"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT 1\0; SELECT 2", "NUL"),
        ("SELECT '\udcff'", "not UTF-8"),
    ],
)
def test_bad_sql_gets_the_cause_and_the_views(store, cli, sql, said):
    result = cli("query", sql, "--json", exits=2)
    assert said in result.stderr and ", ".join(VIEWS) in result.stderr
    assert result.stdout == ""


def test_an_error_in_a_late_row_is_ours_too(store):
    with pytest.raises(TracestoreError, match="too far"):
        store.query("SELECT if(range < 3000, 1, error('too far')::INT) FROM range(4000)")


REFUSED = [
    "DELETE FROM records",
    "DROP VIEW records",
    "CREATE TABLE kept AS PIVOT calls ON tool",
    "SET enable_external_access = true",
    "ATTACH '{folder}/other.duckdb'",
    "COPY records TO '{folder}/traces.db'",
    "COPY records TO '{cached}' (USE_TMP_FILE false)",
    "EXPLAIN (ANALYZE, FORMAT json) COPY records TO '{cached}' (USE_TMP_FILE false)",
    "EXPLAIN (FORMAT json) SELECT 1; DELETE FROM records",
    "EXPLAIN ANALYZE COPY records TO '{cached}' (USE_TMP_FILE false)",
    "WITH w AS (COPY (SELECT 1) TO '{cached}' (USE_TMP_FILE false)) FROM records",
    "WITH w AS (COPY (SELECT 1) TO '{folder}/out.csv') FROM records",
    "FROM read_text('{folder}/private.txt')",
    "FROM glob('{folder}/*')",
    "INSTALL '{folder}/private.txt'",
]


def test_a_query_can_only_read_the_views(store, tmp_path):
    (tmp_path / "private.txt").write_text("not for queries")
    store.append(Trace().ask().data)
    before = store.query("FROM records")
    [cached] = views_root(store._log).glob("records/*.parquet")
    files = {path: path.read_bytes() for path in [cached, *tmp_path.iterdir()]}
    for sql in REFUSED:
        with pytest.raises(TracestoreError, match=r"only reads|Permission Error"):
            store.query(sql.format(folder=tmp_path, cached=cached))
    assert {path: path.read_bytes() for path in [cached, *tmp_path.iterdir()]} == files
    assert store.query("FROM records") == before


def test_a_notebook_gets_frames_in_and_out_but_no_files(samples, tmp_path):
    pandas = pytest.importorskip("pandas")
    connection = samples.duckdb()
    connection.register("owners", pandas.DataFrame({"agent": ["desk-7"], "team": ["macro"]}))
    frame = connection.sql("SELECT team, ts FROM calls JOIN owners USING (agent)").df()
    assert list(frame["team"]) == ["macro"] and str(frame["ts"].dt.tz) == "UTC"
    for sql in (f"COPY records TO '{tmp_path}/traces.db'", "SET enable_external_access = true"):
        with pytest.raises(duckdb.Error):
            connection.execute(sql)
    assert samples.verify().ok
