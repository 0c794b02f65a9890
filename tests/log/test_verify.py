"""Tampering by someone who owns the database."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.log.tools import filled, is_postgres, owner, row, story, unguarded
from tracestore.log import chain
from tracestore.log.log import Head, Log
from tracestore.log.schema import COLUMNS
from tracestore.log.verify import verify
from tracestore.replay.errors import TracestoreError

INSERT = f"INSERT INTO records ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"


@pytest.fixture
def log(target):
    with filled(target) as log:
        yield log


def verdict(log, head=None):
    result = verify(log, head)
    return result.ok, result.records, result.first_bad_seq


def insert(sql, sealed):
    sql(INSERT, *sealed[:6], sealed[6].decode(), *sealed[7:])


def test_the_hash_bytes_never_change():
    body = b'{"kind":"run","agent":"a","id":"r","at":"2026-01-01T00:00:00Z"}'
    digest = chain.digest(bytes(range(16)), body)
    assert digest.hex() == "673141feba9be3c8468cc5d57fd07c55810a43ec424c398910a81888f5fd17b9"
    linked = chain.link(chain.GENESIS, 1, 1767225600000000, digest)
    assert linked.hex() == "cbe8b5fe08db12ac7c24049f5201a02d4997bf6a903d998fa3354ee65fba781d"


def test_a_sound_log_verifies_against_any_of_its_heads(log):
    log.append([row("half", meta={"text": "\ud83d \0"}), row("old", at="0001-01-01T00:00:00Z")])
    for seq in (0, 3, 9):
        assert verdict(log, Head(seq, log.hash_at(seq))) == (True, 9, None)
    assert verify(log, f" {str(log.head()).upper()}\r\n", deep=True).problems == []


def corruptions(value, sqlite):
    if isinstance(value, bytes):
        yield from (bytes([value[0] ^ 1]) + value[1:], value[:-1])
    elif isinstance(value, str):
        yield value + " "
    else:
        yield 100 if value is None else value + 100
        yield -1 - (value or 0)
    if sqlite:  # Which lets a column hold any type.
        yield "text" if isinstance(value, bytes) else b"\xff"


@pytest.mark.parametrize("column", COLUMNS)
def test_each_column_of_each_record_is_covered(log, target, column):
    change = f"UPDATE records SET {column} = ? WHERE seq = ?"
    head = log.head()
    with unguarded(target) as sql:
        for seq, value in sql(f"SELECT seq, {column} FROM records").fetchall():
            wrongs = list(corruptions(value, column != "seq" and not is_postgres(target)))
            for wrong in wrongs + [None] * (column == "state_version" and value is not None):
                sql(change, wrong, seq)
                # The last record, moved below the first, leaves no gap: only a head places it.
                saved = head if column == "seq" and seq == head.seq else None
                assert verify(log, saved).first_bad_seq == seq, wrong
                sql(change, value, wrong if column == "seq" else seq)
    assert verdict(log) == (True, 7, None)


def test_altering_any_byte_of_any_record_fails(tmp_path):
    path, rows = tmp_path / "store.db", story()
    with filled(path) as log, unguarded(path) as sql:
        sql("PRAGMA synchronous = OFF")

        @given(st.integers(1, 7), st.sampled_from([*COLUMNS[1:4], "body"]), st.data())
        def check(seq, column, data):
            value = getattr(rows[seq - 1], column)
            altered = bytearray(value if column == "body" else value.encode())
            altered[data.draw(st.integers(0, len(altered) - 1))] ^= data.draw(st.integers(1, 255))
            change = f"UPDATE records SET {column} = CAST(? AS TEXT) WHERE seq = ?"
            sql(change, altered, seq)
            found = verify(log).first_bad_seq
            sql(change, value, seq)
            assert found == seq

        check()


def test_a_column_that_was_altered_is_named(log, target):
    with unguarded(target) as sql:
        sql("UPDATE records SET agent = 'desk-2' WHERE seq = 5")
    assert verify(log).problems == [
        "Record 5 was altered: its column `agent` holds 'desk-2', and its body says 'desk-1'."
    ]


def test_bytes_cannot_move_between_the_salt_and_the_body(log, target):
    sealed = next(log.sealed(1))
    with unguarded(target) as sql:
        moved = sealed[8] + sealed[6][:1], sealed[6][1:].decode()
        sql("UPDATE records SET salt = ?, body = ? WHERE seq = 1", *moved)
    assert "does not match its hash" in verify(log).problems[0]


@pytest.mark.parametrize("closed_up", [False, True])
def test_a_deletion(log, target, closed_up):
    with unguarded(target) as sql:
        sql("DELETE FROM records WHERE seq = 4")
        for seq in (5, 6, 7) if closed_up else ():
            sql("UPDATE records SET seq = seq - 1 WHERE seq = ?", seq)
    assert verdict(log) == (False, 6, 4)


def test_a_reordering(log, target):
    with unguarded(target) as sql:
        for old, new in ((3, 99), (5, 3), (99, 5)):
            sql("UPDATE records SET seq = ? WHERE seq = ?", new, old)
    assert verdict(log) == (False, 7, 3)


@pytest.mark.parametrize("seq", [-5, 0, 4, 8])
def test_an_insertion(log, target, seq):
    [forged] = chain.extend(seq - 1, chain.GENESIS, 0, chain.salted([row("forged")]))
    with unguarded(target) as sql:
        for later in (7, 6, 5, 4) if seq == 4 else ():
            sql("UPDATE records SET seq = seq + 1 WHERE seq = ?", later)
        insert(sql, forged)
    assert verdict(log) == (False, 8, seq)


@pytest.mark.parametrize("kept", [0, 5])
def test_a_cut_tail_shows_only_against_a_head(log, target, kept):
    head = log.head()
    with unguarded(target) as sql:
        sql("DELETE FROM records WHERE seq > ?", kept)
    assert verdict(log) == (True, kept, None)
    assert verdict(log, head) == (False, kept, kept + 1)


def test_a_recomputed_chain_shows_only_against_a_head(log, target):
    head, rows = log.head(), story()
    rows[0] = row("run", "desk-1", build="innocent")
    with unguarded(target) as sql:
        sql("DELETE FROM records")
        for sealed in chain.extend(0, chain.GENESIS, 0, chain.salted(rows)):
            insert(sql, sealed)
    assert verdict(log) == (True, 7, None)
    assert verdict(log, head) == (False, 7, 7)


def test_each_missing_trigger_is_reported(log, target):
    with owner(target) as sql:
        for trigger in log.database.triggers:
            off = "ALTER TABLE records DISABLE" if is_postgres(target) else "DROP"
            sql(f"{off} TRIGGER {trigger}")
            assert verdict(log) == (False, 7, None)
            assert trigger in verify(log).problems[0]


def test_a_trigger_rewritten_to_let_an_edit_through_is_reported(log, target):
    name = "records_no_update"
    if is_postgres(target):
        again = f"CREATE OR REPLACE TRIGGER {name} BEFORE {{}} EXECUTE FUNCTION records_refuse()"
        rewrites = [
            again.format("UPDATE OF salt ON records"),
            again.format("UPDATE ON records WHEN (false)"),
            again.format("TRUNCATE ON records"),
            again.format("UPDATE ON records") + "; CREATE OR REPLACE FUNCTION records_refuse() "
            "RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; RAISE EXCEPTION ''; END $$",
        ]
    else:
        again = f"CREATE TRIGGER {name} BEFORE {{}} BEGIN SELECT RAISE(ABORT, 'no'){{}}; END"
        rewrites = [
            again.format("UPDATE OF salt ON records", ""),
            again.format("UPDATE ON records WHEN 0", ""),
            again.format("DELETE ON records", ""),
            again.format("UPDATE ON records", " WHERE 0"),
        ]
    with owner(target) as sql:
        for rewrite in rewrites:
            if not is_postgres(target):
                sql(f"DROP TRIGGER {name}")
            sql(rewrite)
            sql("UPDATE records SET ts = ts")
            assert verdict(log) == (False, 7, None)
            assert name in verify(log).problems[0]


def test_an_added_trigger_that_can_swallow_appends_is_reported(log, target):
    swallow = "CREATE TRIGGER swallow BEFORE INSERT ON RECORDS"
    with owner(target) as sql:
        if is_postgres(target):
            sql("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
            sql("CREATE TRIGGER watch AFTER INSERT ON records EXECUTE FUNCTION f()")
            assert verify(log).ok, "one that only watches is the owner's business"
            sql(f"{swallow} FOR EACH ROW EXECUTE FUNCTION f()")
        else:
            sql(f"{swallow} BEGIN SELECT RAISE(IGNORE); END")
    assert verdict(log) == (False, 7, None)
    assert "swallow" in verify(log).problems[0]


def test_an_unreadable_index_is_blamed_on_no_record(tmp_path):
    path = tmp_path / "store.db"
    filled(path)
    data = path.read_bytes()
    page = data.rindex(b"desk-1x1") // 4096 * 4096
    path.write_bytes(data[:page] + bytes(4096) + data[page + 4096 :])
    with Log(path) as log:
        result = verify(log, deep=True)
    assert (result.ok, result.records, result.first_bad_seq) == (False, 7, None)


def test_deep_finds_an_index_that_hides_a_record(tmp_path):
    path = tmp_path / "store.db"
    filled(path)
    data = path.read_bytes()
    assert data.count(b"desk-1x1") == 2, "once in the table, and then in the index"
    path.write_bytes(b"desk-1x2".join(data.rsplit(b"desk-1x1", 1)))
    with Log(path) as log:
        assert log.find("desk-1", "x1") is None
        assert "records_by_id" in verify(log, deep=True).problems[0]


def test_a_damaged_file_fails_with_no_traceback(tmp_path):
    path = tmp_path / "store.db"
    filled(path, [row(f"r{n}", build="x" * 400) for n in range(1200)])
    data = path.read_bytes()
    page = data.index(b'"id":"r700"') // 4096 * 4096
    path.write_bytes(data[:page] + bytes(4096) + data[page + 4096 :])
    with Log(path) as log:
        result = verify(log)
    assert not result.ok and 690 < result.first_bad_seq <= 701


@pytest.mark.parametrize("head", ["7", "7:abc", "x:" + "0" * 64, "-1:" + "0" * 64])
def test_a_malformed_head_is_bad_input(head):
    with pytest.raises(TracestoreError, match="SEQ:HASH"):
        verify(Log(":memory:"), head)
