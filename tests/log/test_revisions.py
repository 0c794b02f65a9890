"""Schema revisions, tried with a second one that only these tests have."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory

from tests.log.tools import filled, owner, python, row
from tests.support import ROOT
from tracestore.log import schema
from tracestore.log.log import Log
from tracestore.log.revisions import revision_of
from tracestore.log.verify import verify
from tracestore.migrations import runner
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads

LATEST = schema.REVISIONS[-1]
NEXT = f"""
import os, signal
import sqlalchemy as sa
from alembic import op

revision, down_revision = "tracestore_next", "{LATEST}"

def upgrade():
    op.add_column("records", sa.Column("erased_at", sa.BigInteger))
    if os.environ.get("MIDWAY") == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if os.environ.get("MIDWAY") == "rewrite":
        op.execute("UPDATE records SET erased_at = 0")
    op.create_index("records_by_erasure", "records", ["erased_at"])
"""


@pytest.fixture
def behind(target, tmp_path, monkeypatch):
    """The rows of a store at `target`, which is one revision behind."""
    with filled(target) as log:
        rows = list(log.sealed(7))
    shutil.copytree(ROOT / "migrations/versions", tmp_path / "versions")
    (tmp_path / "versions/next.py").write_text(NEXT)
    monkeypatch.setattr(runner, "scripts", lambda: ScriptDirectory(str(tmp_path)))
    monkeypatch.setattr(schema, "REVISIONS", [*schema.REVISIONS, "tracestore_next"])
    return rows


def assert_whole(target, rows, revision):
    with Log(target, create=False) as log:
        assert list(log.sealed(7)) == rows
        assert verify(log).ok
        assert revision_of(log.database) == revision
    with owner(target) as sql, pytest.raises(Exception, match="append-only"):
        sql("DELETE FROM records")


def test_the_listed_revisions_are_alembics():
    assert [step.revision for step in runner.scripts().walk_revisions()][::-1] == schema.REVISIONS


def test_reads_leave_an_older_store_as_it_is_until_db_upgrade(cli, target, behind):
    status = loads(cli("--db", target, "db", "status", "--json").stdout)
    assert (status["revision"], status["pending"]) == (LATEST, ["tracestore_next"])
    assert "tracestore db upgrade" in cli("--db", target, "db", "status").stdout
    assert_whole(target, behind, LATEST)
    assert "Applied tracestore_next" in cli("--db", target, "db", "upgrade").stdout
    assert loads(cli("--db", target, "db", "upgrade", "--json").stdout)["applied"] == []
    assert_whole(target, behind, "tracestore_next")


def test_writers_race_to_upgrade(target, behind):
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda n: filled(target, [row(f"r{n}")]), range(5)))
    assert_whole(target, behind, "tracestore_next")


def test_a_revision_cannot_rewrite_a_record(target, behind, monkeypatch):
    monkeypatch.setenv("MIDWAY", "rewrite")
    with Log(target) as log, pytest.raises(TracestoreError, match="append-only"):
        log.upgrade()
    assert_whole(target, behind, LATEST)


UPGRADE = """
import sys
from alembic.script import ScriptDirectory
from tracestore.log import revisions, schema
from tracestore.migrations import runner

runner.scripts = lambda: ScriptDirectory(sys.argv[2])
schema.REVISIONS.append("tracestore_next")
revisions.upgrade_at(sys.argv[1])
"""


def test_a_killed_upgrade_leaves_the_store_usable(target, behind, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MIDWAY", "kill")
        with python(UPGRADE, target, tmp_path) as upgrade:
            assert upgrade.wait() == -9
    assert_whole(target, behind, LATEST)
    filled(target, [row("later")])
    assert_whole(target, behind, "tracestore_next")


def test_a_current_store_opens_without_alembic(tmp_path):
    filled(tmp_path / "store.db")
    code = (
        "import sys, tests.log.tools as t; t.filled(sys.argv[1]); print('alembic' in sys.modules)"
    )
    assert python(code, tmp_path / "store.db").communicate()[0] == "False\n"
