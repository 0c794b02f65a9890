"""What a user's SQL is: whether it only reads, and which views."""

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection, StatementType

from tracestore.analytics.columns import VIEWS
from tracestore.analytics.engine import confine, define_functions, no_rows, open_engine
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads

_EXPLAIN = re.compile(r"explain (analy[sz]e )?(\( (analy[sz]e|format) [^()]*\) )?").match
"""What stands before the statement that is explained, as tokens with a space after each."""
_TOKEN = re.compile(rb"\w+|[()]").match
_MOST_OPTION_TOKENS = 32
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_WRITES = re.compile(r"COPY|INSERT|UPDATE|DELETE|MERGE_INTO")


def bad_sql(problem: object) -> TracestoreError:
    return TracestoreError(
        f"{str(problem).rstrip()}\nThe views are {', '.join(VIEWS)}. "
        'For the columns of one, try "DESCRIBE calls".'
    )


def _not_a_query() -> TracestoreError:
    return bad_sql("`query` only reads. Give it a SELECT, or DESCRIBE, SUMMARIZE or PIVOT.")


@cache
def _empty_tables(pid: int) -> DuckDBPyConnection:
    """A table with no rows in place of each view. A forked process needs its own."""
    connection = open_engine(None, threads=1)
    for view in VIEWS:
        connection.execute(f"CREATE TABLE {view} AS {no_rows(view)}")
    define_functions(connection)
    # The optimiser would see that there is nothing to scan.
    connection.execute("SET GLOBAL enable_optimizer = false")
    confine(connection, [])
    return connection


@lru_cache(maxsize=256)
def views_read(sql: str) -> frozenset[str]:
    """The views that `sql` reads. Raises if it is not one query, before any view is built."""
    if "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise bad_sql("The SQL holds a NUL or bytes that are not UTF-8. For a NUL, write chr(0).")
    with _empty_tables(os.getpid()).cursor() as cursor:
        try:
            return _views_read(cursor, sql)
        except duckdb.Error as error:
            raise bad_sql(error) from None


def _views_read(cursor: DuckDBPyConnection, sql: str) -> frozenset[str]:
    statements = cursor.extract_statements(sql)
    if not statements:
        raise bad_sql('The SQL is empty. Try "SELECT * FROM findings".')
    kind = statements[0].type
    if kind == StatementType.EXPLAIN and (explained := _explained(sql)):
        return _views_read(cursor, explained)
    if _is_pivot(sql, statements):
        # Its columns depend on the data, so it has no plan yet.
        named = sql.lower().replace("whole_input", "prompts messages")
        return frozenset(VIEWS.keys() & re.findall(r"\w+", named))
    if any(statement.type != StatementType.SELECT for statement in statements):
        raise _not_a_query()
    if len(statements) > 1:
        raise bad_sql("Give one statement at a time. To name a step, use WITH.")
    try:
        [(_, plan)] = cursor.execute(f"EXPLAIN (FORMAT json) {sql}").fetchall()
    except duckdb.Error:
        cursor.execute(sql)  # It fails in the same way, and the message quotes the user's own text.
        raise
    steps = list(_steps(loads(plan)))
    if any(_WRITES.search(step["name"]) for step in steps):
        raise _not_a_query()
    scanned = (str(step.get("extra_info", {}).get("Table")).rpartition(".")[2] for step in steps)
    return frozenset(VIEWS.keys() & scanned)


def _explained(sql: str) -> str | None:
    """What follows EXPLAIN and its options. DuckDB's own tokenizer says where comments end."""
    text = sql.encode()
    starts = [start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
    tokens = (_TOKEN(text, start) for start in starts[:_MOST_OPTION_TOKENS])
    prefix = _EXPLAIN(
        "".join(f"{token[0].decode().lower()} " if token else "? " for token in tokens)
    )
    return prefix and text[starts[prefix[0].count(" ")] :].decode()


def _is_pivot(sql: str, statements: list[duckdb.Statement]) -> bool:
    """Whether it is a query with a PIVOT, which DuckDB runs as several statements."""
    words = set(re.findall(r"\w+", _QUOTED.sub(" ", sql).lower()))
    return (
        [statement.type for statement in statements] == [StatementType.MULTI]
        and not words.isdisjoint({"pivot", "pivot_wider"})
        and words.isdisjoint({"copy", "create", "insert", "update", "delete"})
    )


def _steps(plan: list[Any]) -> Iterator[Any]:
    while plan:
        yield (step := plan.pop())
        plan += step["children"]
