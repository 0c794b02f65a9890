"""The append-only table of records."""

import sqlalchemy as sa
from alembic import op

revision = "tracestore_0001"
down_revision = None

_REFUSAL = "the log is append-only"
_IS_STATE = sa.text("state_version IS NOT NULL")


def upgrade() -> None:
    # Names sort by code point on both databases, whatever the server's locale.
    name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    position = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "records",
        sa.Column("seq", position, primary_key=True, autoincrement=False),
        sa.Column("agent", name, nullable=False),
        sa.Column("id", name, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("ts", sa.BigInteger, nullable=False),
        sa.Column("state_version", sa.BigInteger),
        sa.Column("recorded_at", sa.BigInteger, nullable=False),
        sa.Column("salt", sa.LargeBinary, nullable=False),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    if op.get_context().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgres()


def _guard_sqlite() -> None:
    # Each index carries `ts`, which spares a third one. SQLite cannot make only a part of an
    # index unique, so the insert trigger does that. REPLACE, which fires no other, needs it anyway.
    op.create_index("records_by_id", "records", ["agent", "id", "ts"])
    op.create_index(
        "records_by_version", "records", ["agent", "state_version", "ts"], sqlite_where=_IS_STATE
    )
    for event in ("update", "delete"):
        op.execute(
            f"CREATE TRIGGER records_no_{event} BEFORE {event.upper()} ON records "
            f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
        )
    op.execute(
        f"""CREATE TRIGGER records_no_replace BEFORE INSERT ON records
        WHEN EXISTS (SELECT 1 FROM records WHERE seq >= NEW.seq)
          OR EXISTS (SELECT 1 FROM records WHERE agent = NEW.agent AND id = NEW.id)
          OR NEW.state_version IS NOT NULL AND EXISTS (
            SELECT 1 FROM records WHERE agent = NEW.agent AND state_version = NEW.state_version)
        BEGIN SELECT RAISE(FAIL, '{_REFUSAL}, and that position, id or version is taken'); END"""
    )


def _guard_postgres() -> None:
    carried = ["ts", "seq"]
    op.create_index(
        "records_by_id", "records", ["agent", "id"], unique=True, postgresql_include=carried
    )
    op.create_index(
        "records_by_version",
        "records",
        ["agent", "state_version"],
        unique=True,
        postgresql_include=carried,
        postgresql_where=_IS_STATE,
    )
    op.execute(
        "CREATE OR REPLACE FUNCTION records_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
    )
    for event in ("update", "delete", "truncate"):
        op.execute(
            f"CREATE TRIGGER records_no_{event} BEFORE {event.upper()} ON records "
            "FOR EACH STATEMENT EXECUTE FUNCTION records_refuse()"
        )
