import duckdb
import pytest

from tests.support import Trace
from tracestore.analytics import export, segments
from tracestore.analytics.columns import VIEWS, columns_of
from tracestore.replay.errors import TracestoreError


def read(folder, sql):
    with duckdb.connect() as other:
        other.execute(f"CREATE VIEW exported AS FROM '{folder}/**/*.parquet'")
        return other.execute(sql).fetchall()


def test_every_view_is_written_by_day(samples, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 5000)
    samples.append(Trace("../../odd").run(t=86400).data)
    cli("export", "--parquet", "new/out")
    out, connection = tmp_path / "new/out", samples.duckdb()
    assert sorted(path.name for path in out.iterdir()) == sorted(VIEWS)
    days = sorted(path.name for path in (out / "records").iterdir())
    assert days == ["ts_date=2026-05-04", "ts_date=2026-05-05"]
    for view in VIEWS:
        sql = f"SELECT {', '.join(columns_of(view))} FROM {{}} ORDER BY ALL"
        expected = connection.execute(sql.format(view)).fetchall()
        assert read(out / view, sql.format("exported")) == expected


def test_one_agent_with_empty_views(samples, tmp_path):
    folders = samples.export_parquet(tmp_path / "out", agent="desk-2")
    assert folders == [tmp_path / "out" / view for view in VIEWS]
    assert read(folders[0], "SELECT agent, count(*) FROM exported GROUP BY 1") == [("desk-2", 10)]
    assert read(tmp_path / "out/findings", "SELECT code FROM exported") == []
    for view in VIEWS:
        described = read(tmp_path / "out" / view, "DESCRIBE exported")
        assert [column[0] for column in described] == [*columns_of(view), "ts_date"]
        assert described[-1][1] == "DATE"
    with pytest.raises(TracestoreError, match="desk-7"):
        samples.export_parquet(tmp_path / "more", agent="desk-77")


def test_nothing_is_overwritten_or_left_half_written(samples, cli, tmp_path, monkeypatch):
    for taken in (".", "traces.db"):
        assert "new or empty folder" in cli("export", "--parquet", taken, exits=2).stderr
    write = export._write

    def until_full(engine, view, paths, folder):
        if view == "claims":
            raise OSError(28, "No space left on device")
        write(engine, view, paths, folder)

    monkeypatch.setattr(export, "_write", until_full)
    assert "No space left" in cli("export", "--parquet", "out", exits=2).stderr
    assert list((tmp_path / "out").iterdir()) == []
