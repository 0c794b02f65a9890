"""Roles, schemas and passwords."""

import os
import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.log.tools import filled, owner, row
from tests.support import ROOT, SAMPLES
from tracestore.log.errors import StoreDamaged, StoreUnavailable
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


@pytest.fixture
def alice(postgres_server, postgres_url):
    """The URL of a role with a schema of its own name, which PostgreSQL searches first."""
    role = "Alice " + postgres_url.rpartition("/")[2]
    postgres_server.sql(f'CREATE ROLE "{role}" LOGIN SUPERUSER')
    with owner(postgres_url) as sql:
        sql(f'CREATE SCHEMA "{role}"')
    return postgres_url.replace("postgres@", quote(role) + "@")


def test_a_role_with_a_schema_of_its_own_shares_the_store_that_it_sees(postgres_url, alice):
    def write(log, agent):
        for number in range(50):
            log.append([row(f"r{number}", agent)])

    filled(postgres_url)
    with owner(alice) as sql:
        sql("CREATE TABLE alembic_version AS SELECT 'of another program' AS version_num")
    with Log(postgres_url) as ours, Log(alice, create=False) as hers:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write, [ours, hers], "xy"))
        assert (hers.status().records, hers.identity) == (107, ours.identity)
        with ours.lock_agent("a"), pytest.raises(TracestoreError, match="already being recorded"):
            hers.lock_agent("a")


def test_a_role_that_sees_no_store_makes_one_in_its_own_schema(postgres_url, alice):
    with owner(postgres_url) as sql:
        sql("CREATE TABLE records (title text)")
        sql("CREATE TABLE alembic_version AS SELECT 'of another program' AS version_num")
    with filled(alice) as hers:
        assert hers.head().seq == 7
    with owner(postgres_url) as sql:
        sql("DROP TABLE records, alembic_version")
        sql("CREATE SCHEMA postgres")
    with Log(postgres_url) as ours:
        assert (ours.head().seq, ours.identity == hers.identity) == (0, False)


def test_the_lock_keys_are_those_of_the_first_release(postgres_url, alice):
    """Clients of different releases exclude one another only as long as these stay."""
    append_key = "1953653619, hashtext('public')"
    agent_key = f"{int.from_bytes(sha256(b'a').digest()[:7])} # hashtext('public')"
    filled(postgres_url)
    for url in (postgres_url, alice):
        with Log(url) as log, log.lock_agent("a"), log.database.writing(), owner(url) as sql:
            for key in (append_key, agent_key):
                assert sql(f"SELECT pg_try_advisory_lock({key})").fetchone() == (False,)


def add_trigger(url, body):
    with owner(url) as sql:
        sql(f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$")
        sql("CREATE TRIGGER theirs BEFORE INSERT ON records FOR EACH ROW EXECUTE FUNCTION f()")


@pytest.mark.parametrize("swallowed", ["true", "NEW.id = 'y'"])
def test_an_append_that_a_foreign_trigger_swallows_is_not_acknowledged(postgres_url, swallowed):
    with Log(postgres_url) as log:
        add_trigger(postgres_url, f"IF {swallowed} THEN RETURN NULL; END IF; RETURN NEW;")
        with pytest.raises(StoreDamaged, match=r"dropped a new record.*trigger"):
            log.append([row("x"), row("y"), row("z")])
        assert log.head().seq == 0


def test_only_what_the_store_itself_lacks_is_damage(postgres_url):
    with Log(postgres_url) as log:
        add_trigger(postgres_url, "INSERT INTO absent VALUES (1); RETURN NEW;")
        with pytest.raises(StoreUnavailable, match=r'"absent" does not exist.*function f'):
            log.append([row("x")])
        with owner(postgres_url) as sql:
            sql("ALTER TABLE records DROP COLUMN hash")
        with pytest.raises(StoreDamaged):
            log.head()
