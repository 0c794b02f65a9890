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

# The triggers that keep the table append-only, as `Database.trigger_definitions` gives them.
SQLITE_TRIGGERS = {
    f"records_no_{event}": f"CREATE TRIGGER records_no_{event} BEFORE {event.upper()} ON records "
    "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
    for event in ("update", "delete")
} | {
    "records_no_replace": """CREATE TRIGGER records_no_replace BEFORE INSERT ON records
    WHEN EXISTS (SELECT 1 FROM records WHERE seq >= NEW.seq)
      OR EXISTS (SELECT 1 FROM records WHERE agent = NEW.agent AND id = NEW.id)
      OR NEW.state_version IS NOT NULL AND EXISTS (
        SELECT 1 FROM records WHERE agent = NEW.agent AND state_version = NEW.state_version)
    BEGIN SELECT RAISE(FAIL, 'the log is append-only, and that position, id or version is taken');
    END"""
}
POSTGRES_TRIGGERS = {
    f"records_no_{event}": f"{tgtype} BEGIN RAISE EXCEPTION 'the log is append-only'; END"
    for event, tgtype in (("update", 2 | 16), ("delete", 2 | 8), ("truncate", 2 | 32))
}
"""`pg_trigger.tgtype` (2 is BEFORE, and the other bit the event), and the function's source."""
