"""A store behind a real PgBouncer, which hands one server session to many clients in turn."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.databases import running_pooler
from tests.log.faults import wait_for
from tests.log.tools import filled, owner, python, row
from tests.support import SAMPLES
from tracestore import StoreDamaged, TracestoreError
from tracestore.log.log import Log
from tracestore.log.verify import verify

LEFT_BEHIND = """
    SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
"""


@pytest.fixture
def pooler(postgres_server, postgres_url):
    return partial(running_pooler, postgres_server, postgres_url)


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_commands_give_what_they_give_without_it(cli, pooler, postgres_url, mode):
    with pooler(mode) as url:
        cli("--db", url, "ingest", SAMPLES / "clean_run.jsonl")
        for command in ("verify --deep", "audit", "export --sealed", "tail --json", "stats"):
            pooled, direct = (cli("--db", db, *command.split()) for db in (url, postgres_url))
            assert pooled.stdout == direct.stdout


def test_many_writers_share_two_sessions(pooler):
    def write(agent):
        with Log(url) as log:
            for number in range(12):
                log.append([row("again", agent), row(f"r{number}", agent)])
                assert log.find(agent, f"r{number}")

    with pooler("transaction", default_pool_size=2, server_round_robin=1) as url:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, "abcd"))
        with Log(url) as log:
            assert (verify(log).ok, log.head().seq) == (True, 52)


def test_nothing_is_left_for_the_next_client_of_the_session(pooler, postgres_server, postgres_url):
    postgres_server.sql(
        f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET synchronous_commit = off"
    )
    with pooler("transaction", default_pool_size=1) as url, Log(url) as log, owner(url) as sql:
        for number in range(8):
            log.append([row(f"r{number}")])
            assert log.head().seq == number + 1
        with log.database.writing() as connection:
            assert connection.execute("SHOW synchronous_commit").fetchone() == ("on",)
        assert sql(LEFT_BEHIND).fetchall() == []


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_an_agents_name_is_held_against_others_and_freed_by_death(pooler, postgres_url, mode):
    def free(log):
        try:
            log.lock_agent("a").release()
        except TracestoreError as error:
            assert "already being recorded" in str(error)
            return False
        return True

    holding = (
        "import sys; from tracestore.log.log import Log; "
        "held = Log(sys.argv[1]).lock_agent('a'); print(flush=True); input()"
    )
    with pooler(mode) as url, Log(url) as pooled, Log(postgres_url) as direct:
        with pooled.lock_agent("b"), python(holding, url) as holder:
            holder.stdout.readline()
            assert not free(pooled) and not free(direct)
            with pytest.raises(TracestoreError, match="already being recorded"):
                direct.lock_agent("b")
            with owner(postgres_url) as sql:
                delaying_vacuum = sql(
                    "SELECT pid FROM pg_stat_activity JOIN pg_locks USING (pid) "
                    "WHERE locktype = 'advisory' AND backend_xmin IS NOT NULL"
                )
                assert delaying_vacuum.fetchall() == []
            holder.kill()
            wait_for(lambda: free(pooled), "the name")
        with owner(url) as sql:
            wait_for(lambda: not sql(LEFT_BEHIND).fetchall(), "a clean session")


@pytest.mark.parametrize(
    ("mode", "settings", "options"),
    [
        ("statement", {}, ""),
        ("transaction", {"ignore_startup_parameters": "options"}, "?options=-csearch_path%3Dours"),
        ("session", {}, "?options=-csearch_path%3Dours"),
    ],
)
def test_a_pooler_that_cannot_serve_is_named(pooler, postgres_url, mode, settings, options):
    filled(postgres_url)
    with pooler(mode, **settings) as url, pytest.raises(TracestoreError, match="pooler") as caught:
        filled(url + options)
    assert type(caught.value) is TracestoreError


def test_a_lost_prepared_statement_is_no_damage(postgres_url):
    with Log(postgres_url) as log, pytest.raises(TracestoreError, match="pooler") as caught:
        log.database.reading(lambda connection: connection.execute("PREPARE p AS SELECT; " * 2))
    assert not isinstance(caught.value, StoreDamaged)
