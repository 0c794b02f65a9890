"""What heads and sealed exports prove of an erased store, and what faults leave behind."""

import io
import json
import re
import subprocess
import sys
from glob import glob
from hashlib import sha256

import pytest

from tests.erasing.tools import SECRET, all_bytes, leaky, stored
from tests.log.tools import contents, is_postgres, owner, python, unguarded
from tests.support import ROOT, Trace
from tracestore import Store, StoreDamaged, TracestoreError
from tracestore.log.erasures import MOST_PER_ENTRY
from tracestore.processes import ProcessPool


@pytest.fixture
def old(tmp_path):
    with stored(tmp_path / "old.db", leaky()) as store:
        yield store


@pytest.fixture
def new(old, target):
    old.erase(target, containing=SECRET, reason="leaked key")
    with Store(target) as store:
        yield store


def sealed(store):
    store.export_sealed(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def check_sealed(tmp_path):
    """Runs the verifier that the docs give."""
    page = (ROOT / "docs" / "log.md").read_text("utf-8")
    code = re.search(r'title="check_sealed.py"\n(.*?)```', page, re.DOTALL)[1]

    def check(export):
        (tmp_path / "export").write_bytes(export)
        command = [sys.executable, "-S", "-c", code, tmp_path / "export"]
        return subprocess.run(command, capture_output=True, text=True)

    return check


def test_a_head_from_before_passes_only_when_erasures_are_allowed(cli, old, new, target):
    failed = cli("--db", target, "verify", "--head", old.head(), exits=1)
    assert re.search(r"leaked\s+key.*forged.*--allow-erased", failed.stdout, re.DOTALL)
    passed = cli("--db", target, "verify", "--head", old.head(), "--allow-erased")
    assert "Position 13 erased the payloads of 7 records" in passed.stdout
    result = new.verify(new.head())
    assert (result.ok, result.erased, result.erasures[0].reason) == (True, 7, "leaked key")
    assert not new.verify(f"12:{'0' * 64}", allow_erased=True).ok


def test_a_head_from_before_the_first_erased_record_needs_no_leave(tmp_path):
    trace = Trace().ask(input="kept")
    with stored(tmp_path / "a.db", trace) as store:
        head = store.head()
        store.append(trace.answer(output="gone").data)
        store.erase(tmp_path / "b.db", ids="r1", reason="why")
    with Store(tmp_path / "b.db") as store:
        assert store.verify(head).ok


@pytest.mark.parametrize(
    ("edit", "seq", "says"),
    [
        ("UPDATE records SET body = replace(body, 'risk', 'fine') WHERE seq = 3", 3, "altered"),
        ("DELETE FROM records WHERE seq = 13", 1, "no erasure in the chain"),
        ("UPDATE records SET body = replace(body, 'leaked', 'old') WHERE seq = 13", 13, "hash"),
        ("UPDATE records SET body = '' WHERE seq = 3", 3, "lost its body"),
        ("UPDATE records SET ts = 0 WHERE seq = 3", 3, "column `ts`"),
    ],
)
def test_an_edit_fails_and_cannot_be_exported_or_erased_away(
    new, target, tmp_path, edit, seq, says
):
    with unguarded(target) as sql:
        sql(edit)
    result = new.verify(allow_erased=True)
    assert (result.ok, result.first_bad_seq, says in result.problems[0]) == (False, seq, True)
    if "column" not in says:
        with pytest.raises(StoreDamaged):
            sealed(new)
    with pytest.raises(StoreDamaged):
        new.erase(tmp_path / "again.db", agent="desk-1", reason="why")
    assert not (tmp_path / "again.db").exists()


def test_a_body_taken_out_beside_a_real_erasure_fails(new, target):
    with unguarded(target) as sql:
        [(salt, body)] = sql("SELECT salt, body FROM records WHERE seq = 11").fetchall()
        forged = '{"erased":"payloads",' + body[1:].replace("harmless answer", "")
        salt = bytes(16) + sha256(salt + body.encode()).digest()
        sql("UPDATE records SET body = ?, salt = ? WHERE seq = 11", forged, salt)
    assert new.verify(allow_erased=True).first_bad_seq == 11


def test_an_edited_store_is_not_erased(old, tmp_path):
    with unguarded(tmp_path / "old.db") as sql:
        sql("UPDATE records SET body = replace(body, 'risk', 'fine') WHERE seq = 3")
    with pytest.raises(StoreDamaged, match="position 3"):
        old.erase(tmp_path / "new.db", agent="desk-1", reason="why")
    assert not [*tmp_path.glob("*new.db*")]


def test_the_sealed_export_restores_and_the_docs_check_both_formats(old, new, check_sealed):
    before, after = sealed(old), sealed(new)
    assert [json.loads(one.splitlines()[0])["tracestore_sealed"] for one in (before, after)] == [
        1,
        2,
    ]
    assert check_sealed(before).stdout == f"{old.head()}\n"
    assert check_sealed(after).stdout == f"{new.head()}\n"
    assert (old.head().hash.encode() in after, SECRET.encode() in after) == (True, False)


def test_a_restored_export_is_the_same_store(old, new, tmp_path):
    assert Store.restore(io.BytesIO(sealed(new)), tmp_path / "copy.db") == new.head()
    with Store(tmp_path / "copy.db") as copy:
        assert (sealed(copy), copy.verify(old.head()).ok) == (sealed(new), False)


@pytest.mark.parametrize("fault", ["remains", "no entry", "format"])
def test_a_forged_export_is_refused(old, tmp_path, check_sealed, fault):
    old.erase(tmp_path / "new.db", containing=SECRET, reason="why")
    with Store(tmp_path / "new.db") as store:
        lines = sealed(store).splitlines(keepends=True)
    if fault == "remains":
        lines[3] = lines[3].replace(b"risk", b"fine")
    elif fault == "format":
        lines[0] = lines[0].replace(b":2,", b":1,")
    else:
        lines = [sealed(old).splitlines(keepends=True)[0].replace(b":1,", b":2,"), *lines[1:-1]]
    assert check_sealed(b"".join(lines)).returncode == 1
    with pytest.raises(TracestoreError, match="Nothing was restored"):
        Store.restore(io.BytesIO(b"".join(lines)), tmp_path / "copy.db")
    assert not (tmp_path / "copy.db").exists()


def test_a_record_can_be_erased_twice_and_the_first_entry_then_tests_no_guess(
    tmp_path, check_sealed
):
    trace = Trace().snapshot(1, {"owner": "Ada"}, meta={"note": "x"})
    with stored(tmp_path / "a.db", trace) as store:
        heads = [store.head(), store.erase(tmp_path / "b.db", agent="desk-1", reason="one").head]
    with Store(tmp_path / "b.db") as store:
        heads.append(store.erase(tmp_path / "c.db", containing="Ada", reason="two").head)
    with Store(tmp_path / "c.db") as store:
        assert [store.verify(head).ok for head in heads] == [False, False, True]
        assert [one.reason for one in store.verify(heads[0], allow_erased=True).erasures] == [
            "one",
            "two",
        ]
        assert check_sealed(sealed(store)).returncode == 0
    for earlier in ("a.db", "b.db"):
        with owner(tmp_path / earlier) as sql:
            [(salt,)] = sql("SELECT salt FROM records WHERE seq = 1")
        assert salt[:16] not in all_bytes(tmp_path / "c.db")


def test_many_records_on_several_processes(tmp_path, check_sealed):
    trace = Trace()
    for number in range(2 * MOST_PER_ENTRY + 10):
        trace.ask(f"q{number}", f"d{number}", input=None if number % 1000 == 7 else "same")
    with stored(tmp_path / "a.db", trace) as store, ProcessPool(2) as pool:
        result = store.erase(tmp_path / "b.db", agent="desk-1", reason="why", executor=pool)
    with Store(tmp_path / "b.db") as store:
        [erasure] = store.verify(result.old_head, allow_erased=True).erasures
        assert (erasure.records, erasure.last_seq - erasure.seq) == (len(trace.data) - 9, 2)
        assert len({record.input for record in store.records()}) == 2
        assert check_sealed(sealed(store)).stdout == f"{result.head}\n"


def assert_nothing_made(target):
    if is_postgres(target):
        with owner(target) as sql:
            assert not sql("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchall()
    else:
        assert not glob(f"{target}*")


def test_a_store_that_grows_meanwhile_gives_no_new_one(old, target):
    def write(done, total):
        old.append(Trace().run("late").data)

    with pytest.raises(TracestoreError, match="grown from 12 records to 13"):
        old.erase(target, agent="desk-1", reason="why", progress=write)
    assert_nothing_made(target)


FAULTS = """
import io, os, resource, signal, sys
from tracestore import Store, TracestoreError

def fault(done, total):
    if sys.argv[3] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

try:
    Store(sys.argv[1]).erase(sys.argv[2], agent="desk-1", reason="why", progress=fault)
except TracestoreError as error:
    print(error)
"""


def test_a_kill_leaves_no_store_and_the_next_run_works(old, target, tmp_path):
    old.close()
    before = (tmp_path / "old.db").read_bytes()
    assert python(FAULTS, tmp_path / "old.db", target, "kill").wait() == -9
    assert_nothing_made(target)
    assert old.erase(target, agent="desk-1", reason="why").records == 10
    assert ((tmp_path / "old.db").read_bytes(), [*tmp_path.glob(".*")]) == (before, [])


def test_a_full_disk_leaves_nothing(old, tmp_path):
    old.close()
    before = contents(tmp_path)
    said, _ = python(FAULTS, tmp_path / "old.db", tmp_path / "new.db", "full").communicate()
    assert "full" in said
    assert contents(tmp_path).items() >= before.items()
    assert not [*tmp_path.glob("*new.db*")]
