"""Whose database this is, which schema it has, and bringing that up to date."""

from contextlib import closing
from os import PathLike

from tracestore.log import schema
from tracestore.log.database import Connection, Database
from tracestore.log.targets import database_at
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import listed


def revision_of(database: Database) -> str | None:
    """The store's schema revision, or None where there is nothing yet. Writes nothing.

    Raises for someone else's database, and for a store of a newer release.
    """
    if not database.exists():
        return None
    revision: str | None = database.reading(lambda connection: _revision(database, connection))
    return revision


def _revision(database: Database, connection: Connection) -> str | None:
    tables = database.tables(connection)
    if not tables:
        return None
    stamps = []
    if "alembic_version" in tables:
        stamps = connection.execute("SELECT version_num FROM alembic_version").fetchall()
    revision = str(stamps[0][0]) if len(stamps) == 1 else ""
    if revision in schema.REVISIONS:
        return revision
    if revision.startswith(schema.REVISION_PREFIX) or (
        revision and tables.get("records", set()).issuperset(schema.COLUMNS)
    ):
        raise TracestoreError(
            f"{database.name} was made by a newer release: its schema is {revision}, and this "
            f"release knows up to {latest()}. Upgrade tracestore."
        )
    raise TracestoreError(
        f"{database.name} is not a tracestore database (it holds {listed(sorted(tables))}), and "
        "was left as it is. Give the store a database of its own."
    )


def latest() -> str:
    """The revision that this release writes."""
    return schema.REVISIONS[-1]


def pending(revision: str | None) -> list[str]:
    """The revisions that come after `revision`."""
    return schema.REVISIONS[0 if revision is None else schema.REVISIONS.index(revision) + 1 :]


def upgrade(database: Database) -> list[str]:
    """Apply the pending revisions, all of them or none, and return those that this call applied."""
    if not pending(revision_of(database)):
        return []
    with database.writing() as connection:
        # Another process may have won the race for the lock.
        return upgrade_within(database, connection)


def upgrade_within(database: Database, connection: Connection) -> list[str]:
    """`upgrade`, as a part of the caller's transaction."""
    from tracestore.migrations.runner import migrate

    if steps := pending(_revision(database, connection)):
        migrate(database.engine_url, connection, steps[-1])
    return steps


def upgrade_at(target: str | PathLike[str]) -> list[str]:
    """`upgrade` for a store that need not exist yet."""
    with closing(database_at(target)) as database:
        return upgrade(database)
