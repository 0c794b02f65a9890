"""Exports, plain and sealed, and what `restore` takes."""

import io
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.log.tools import contents, filled, row, story, unguarded
from tests.support import ROOT
from tracestore.log import chain
from tracestore.log.log import Appended, Log
from tracestore.log.sealed import export_native, export_sealed, restore
from tracestore.log.verify import verify
from tracestore.replay.errors import TracestoreError
from tracestore.store import Store

ODD = row("odd", meta={"text": '\ud83d \0 \u2028 \x85 "\\ \N{ROCKET}', "long": "x" * 40_000})


def sealed_bytes(log):
    export_sealed(log, out := io.BytesIO())
    return out.getvalue()


@pytest.fixture(scope="module")
def lines():
    return sealed_bytes(filled(":memory:", [*story(), ODD])).splitlines(keepends=True)


def test_from_sqlite_to_postgres_and_back(lines, postgres_url, tmp_path):
    data = b"".join(lines)
    for target in (tmp_path / "first.db", postgres_url, tmp_path / "back.db"):
        head = restore(io.BytesIO(data), target)
        with Log(target) as log:
            assert verify(log, head).ok and head.seq == 8
            data = sealed_bytes(log)
            assert data == b"".join(lines)
            assert log.append([ODD, row("next")]) == Appended(1, 1)


def test_an_empty_log_moves_too(target):
    assert restore(io.BytesIO(sealed_bytes(Log(":memory:"))), target).seq == 0


def test_an_export_is_one_moment_while_writers_go_on(target):
    class Busy(io.BytesIO):
        def write(self, data):
            log.append([row(f"r{self.tell()}")])
            return super().write(data)

    with filled(target) as log:
        head = export_sealed(log, out := Busy())
        assert (head.seq, log.head().seq) == (7, 15)
    assert restore(io.BytesIO(out.getvalue()), ":memory:") == head


def test_line_ends_and_a_byte_order_mark_do_not_matter(lines):
    saved = b"\xef\xbb\xbf" + b"\r\n\r\n".join(line.rstrip() for line in lines)
    assert restore(io.BytesIO(saved), ":memory:").seq == 8


def damaged(lines):
    yield from (lines[:count] for count in range(len(lines)))
    yield [*lines[:-1], lines[-1][:-9]]
    yield lines[1:]
    yield lines[:3] + lines[4:]
    yield [*lines[:2], lines[3], lines[2], *lines[4:]]
    yield [*lines, lines[-1]]
    for place in (0, 1, 5):
        line = json.loads(lines[place])
        for key, value in line.items():
            for wrong in (value + 1, 2**70) if isinstance(value, int) else (value[:-2] + "zz", ""):
                changed = json.dumps(line | {key: wrong}).encode() + b"\n"
                yield [*lines[:place], changed, *lines[place + 1 :]]


def test_a_damaged_export_is_refused_and_leaves_nothing(lines, tmp_path):
    for copy in damaged(lines):
        with pytest.raises(TracestoreError):
            restore(io.BytesIO(b"".join(copy)), tmp_path / "store.db")
        assert contents(tmp_path) == {}


def test_the_verifier_in_the_docs_agrees(lines, tmp_path):
    page = (ROOT / "docs/log.md").read_text()
    [source] = re.findall(r'title="check_sealed.py"\n(.*?)```', page, re.DOTALL)
    assert len(source.splitlines()) <= 50
    names = {"__name__": "check_sealed"}
    exec(source, names)
    head = restore(io.BytesIO(b"".join(lines)), ":memory:")
    for copy in damaged(lines):
        with pytest.raises((SystemExit, ValueError, KeyError, OverflowError, StopIteration)):
            names["check"](iter(copy))
    (tmp_path / "backup").write_bytes(b"".join(lines))
    alone = [sys.executable, "-I", "-S", "-c", source, tmp_path / "backup"]
    assert subprocess.check_output(alone, text=True).split()[-1] == str(head)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:4], "cut off: it ends after record 3 of 8"),
        (lambda lines: [lines[0], lines[1].replace(b"desk", b"disk")], ":2: record 1 is damaged"),
        (lambda lines: [b'{"tracestore_sealed":3,"new":1}'], "format 3.*Upgrade tracestore"),
        (lambda lines: [story()[0].body], "tracestore ingest"),
    ],
)
def test_a_refusal_names_its_cause(lines, change, message):
    with pytest.raises(TracestoreError, match=message):
        restore(io.BytesIO(b"".join(change(lines))), ":memory:")


def test_a_forged_chain_with_a_repeated_id_restores_no_record(target):
    forged = filled(":memory:", [])
    with forged.database.writing() as connection:
        connection.execute("DROP TRIGGER records_no_replace")
        forged.database.insert(
            connection, chain.extend(0, chain.GENESIS, 0, chain.salted([ODD] * 2))
        )
    with pytest.raises(TracestoreError, match="twice"):
        restore(io.BytesIO(sealed_bytes(forged)), target)
    with Log(target) as log:
        assert log.head().seq == 0


def test_restore_needs_an_empty_store(lines, target):
    filled(target)
    with pytest.raises(TracestoreError, match="already holds 7 records"):
        restore(io.BytesIO(b"".join(lines)), target)


def test_a_broken_chain_does_not_replace_a_good_backup(target, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    with filled(target) as log:
        export_sealed(log, folder / "backup")
        before = contents(folder)
        with unguarded(target) as sql:
            sql("DELETE FROM records WHERE seq = 3")
        with pytest.raises(TracestoreError, match="breaks at record 3"):
            export_sealed(log, folder / "backup")
    assert contents(folder) == before


def test_a_private_backup_stays_private(tmp_path):
    (tmp_path / "backup").touch(0o600)
    export_sealed(filled(":memory:"), tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600


def test_an_export_never_overwrites_its_store(tmp_path):
    with filled(tmp_path / "store.db") as log, pytest.raises(TracestoreError, match="store itself"):
        export_native(log, tmp_path / "store.db")


TEXT = st.lists(st.sampled_from('a "\\é\0\ud83d\u2028\x85\r\n\N{ROCKET}'), max_size=6).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | TEXT
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8
)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["a", "é b"]), st.datetimes(), VALUES), max_size=4))
def test_export_then_ingest_changes_nothing(specs):
    first, second = Store(":memory:"), Store(":memory:")
    first._log.append(story())
    for number, (agent, time, value) in enumerate(specs):
        common = {"agent": agent, "id": f"r{number}", "at": f"{time.isoformat()}Z"}
        first.append([{"kind": "response", "request_id": "q", "output": value, **common}])
    first.export(out := io.BytesIO())
    assert second.ingest(io.BytesIO(out.getvalue())).appended == 7 + len(specs)
    assert first.ingest(io.BytesIO(out.getvalue())).appended == 0
    assert list(second.records()) == list(first.records())
    second.export(again := io.BytesIO())
    assert again.getvalue() == out.getvalue()
