"""The table as this release reads it. The revisions in `migrations/` are what make it."""

from sqlalchemy import BigInteger, LargeBinary, Text, column, table

REVISION_PREFIX = "tracestore_"
REVISIONS = ["tracestore_0001"]
"""Every schema revision, oldest first. Listed here so that opening a store needs no Alembic."""

records = table(
    "records",
    column("seq", BigInteger),
    column("agent", Text),
    column("id", Text),
    column("kind", Text),
    column("ts", BigInteger),
    column("state_version", BigInteger),
    column("body", Text),
    column("recorded_at", BigInteger),
    column("salt", LargeBinary),
    column("hash", LargeBinary),
)
COLUMNS = records.c.keys()
