"""Roles, schemas and passwords."""

import os
import re
import traceback
from pathlib import Path

import pytest

from tests.log.tools import filled, owner, row
from tests.support import ROOT, SAMPLES
from tracestore.log.log import Appended, Log
from tracestore.replay.errors import TracestoreError


def test_the_append_only_role_of_the_docs(cli, postgres_url):
    [grants] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    url = postgres_url.replace("postgres@", "trace_writer@")
    cli("--db", postgres_url, "db", "upgrade")
    with owner(postgres_url) as sql:
        for statement in grants.split(";")[:-1]:
            sql(statement)
    cli("--db", url, "ingest", SAMPLES / "clean_run.jsonl")
    with Log(url) as log, log.lock_agent("a"):
        assert log.append([row("x"), row("x")]) == Appended(1, 1)
    for command in ("verify --deep", "audit", "export --sealed", "db upgrade"):
        cli("--db", url, *command.split())
    changes = ["UPDATE records SET id = id", "DELETE FROM records", "TRUNCATE records"]
    changes += ["DROP TABLE records", "ALTER TABLE records DISABLE TRIGGER USER"]
    changes += ["SET session_replication_role = replica", "DELETE FROM alembic_version"]
    with owner(url) as sql:
        for change in changes:
            with pytest.raises(Exception, match=r"permission denied|must be owner"):
                sql(change)
    with owner(postgres_url) as sql:
        sql("REVOKE INSERT ON records FROM trace_writer")
    refusal = cli("--db", url, "ingest", SAMPLES / "late_answer.jsonl", exits=2)
    assert "INSERT on records" in refusal.stderr


def test_a_named_schema_shares_a_database_but_the_default_one_does_not(postgres_url):
    with owner(postgres_url) as sql:
        for statement in (
            "CREATE SCHEMA shop",
            "CREATE TABLE shop.orders ()",
            "CREATE SCHEMA ours",
        ):
            sql(statement)
    with pytest.raises(TracestoreError, match=r"holds shop\.orders"):
        Log(postgres_url)
    with pytest.raises(TracestoreError, match="CREATE SCHEMA"):
        Log(postgres_url + "?options=-csearch_path%3Dabsent")
    with filled(postgres_url + "?options=-csearch_path%3Dours") as log:
        assert log.head().seq == 7


def test_an_encoding_that_would_lose_records_is_refused(postgres_server):
    with pytest.raises(TracestoreError, match="LATIN1"):
        Log(postgres_server.new_database("TEMPLATE template0 ENCODING 'LATIN1'"))


def test_commits_are_durable_whatever_the_servers_default(postgres_url):
    url = postgres_url + "?options=-csynchronous_commit%3Doff"
    with Log(url) as log, log.database.writing() as connection:
        assert connection.execute("SHOW synchronous_commit").fetchone() == ("on",)


def test_a_password_is_in_no_name(cli, postgres_url):
    plain = filled(postgres_url)
    with_password = postgres_url.replace("postgres@", "postgres:hun%40ter2@")
    spellings = [
        with_password.replace("postgresql:", f"{s}:") for s in ("postgres", "postgresql+x")
    ]
    for url in (*spellings, postgres_url + "?password=hunter2"):
        with Log(url) as log:
            assert (log.name, log.identity) == (plain.name, plain.identity)
            assert "ter2" not in repr(log) + cli("--db", url, "db", "status").output
    cli("--db", with_password, "query", "SELECT count(*) FROM records")
    assert not list(Path(os.environ["TRACESTORE_CACHE"]).rglob("*ter2*"))


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hun%ter2", "1/?ter2"])
def test_a_password_is_in_no_error(postgres_server, password):
    url = postgres_server.url("absent", f"postgres:{password}")
    with pytest.raises(TracestoreError) as caught:
        Log(url)
    assert "ter2" not in "".join(traceback.format_exception(caught.value))
