"""Runs Alembic inside a transaction that the log has begun, with no ini file."""

import threading
from functools import cache
from importlib.resources import files
from typing import Any

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext, MigrationStep
from alembic.script import ScriptDirectory
from sqlalchemy import StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

_one_at_a_time = threading.Lock()
"""`alembic.op` is global to the process."""


@cache
def scripts() -> ScriptDirectory:
    """The revisions that this release ships."""
    return ScriptDirectory(str(files("tracestore.migrations")))


def migrate(engine_url: str, connection: Any, revision: str) -> None:
    """Upgrade to `revision` on the driver's `connection`, and leave its transaction open."""

    def steps(heads: tuple[str, ...], context: MigrationContext) -> list[MigrationStep]:
        pending = list(scripts().iterate_revisions(revision, heads or "base"))
        revision_map = scripts().revision_map
        return [MigrationStep.upgrade_from_script(revision_map, step) for step in pending[::-1]]

    engine = create_engine(engine_url, creator=lambda: connection, poolclass=StaticPool)
    # SQLAlchemy rolls back as it first connects, and when it is done. The log decides that here.
    engine.dialect.do_rollback = lambda dbapi_connection: None  # type: ignore[method-assign]
    try:
        with _one_at_a_time, engine.connect() as bridge:
            bridge.begin()
            context = MigrationContext.configure(bridge, opts={"fn": steps})
            with Operations.context(context):
                context.run_migrations()
    except DBAPIError as error:
        raise error.orig or error from None
