"""DuckDB connections: in memory, in UTC, and never fetching an extension."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from tracestore.analytics.columns import VIEWS, columns_of


def literal(text: str | PathLike[str]) -> str:
    """`text` as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[str | PathLike[str]]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def no_rows(view: str, condition: str = "false") -> str:
    """A query with the view's columns."""
    nulls = ", ".join(f"NULL::{sql} AS {name}" for name, sql in columns_of(view).items())
    return f"SELECT {nulls} WHERE {condition}"


def rows_in(view: str, paths: Iterable[Path]) -> str:
    """A query for the rows in some of the view's files."""
    files = list(paths)
    if not files:
        return no_rows(view)
    # Left to itself, DuckDB would make a column of any folder named like `a=b`.
    return f"SELECT * FROM read_parquet({literals(files)}, hive_partitioning = false)"


def open_engine(spill: Path | None, *, threads: int | None = None) -> DuckDBPyConnection:
    """A new, empty database. What does not fit in memory goes to the folder `spill`."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(spill or ""),
            **({"threads": threads} if threads else {}),
        }
    )
    return connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';"
        "SET enable_progress_bar = false; SET enable_external_file_cache = false"
    )


def define_functions(connection: DuckDBPyConnection) -> None:
    """Add the SQL functions that read the views."""
    connection.execute(Path(__file__).with_name("whole_input.sql").read_text("utf-8"))


def confine(connection: DuckDBPyConnection, paths: Iterable[Path]) -> None:
    """From now on `connection` reaches no file but these, and no setting can be changed."""
    connection.execute(
        f"SET allowed_paths = {literals(paths)};"
        "SET enable_external_access = false; SET lock_configuration = true"
    )


def open_views(files: Mapping[str, list[Path]], spill: Path) -> DuckDBPyConnection:
    """A confined database with the views. One that has no entry in `files` fails if it is read."""
    connection = open_engine(spill)
    connection.execute("SET GLOBAL parquet_metadata_cache = true")
    for view in dict.fromkeys([*VIEWS, *files]):
        refusal = literal(f"name the view {view} in plain text, so that it is brought up to date")
        rows = rows_in(view, files[view]) if view in files else no_rows(view, f"error({refusal})")
        connection.execute(f"CREATE VIEW {view} AS {rows}")
    define_functions(connection)
    confine(connection, (path for paths in files.values() for path in paths))
    return connection
