import json
import pickle
from io import BytesIO

import pytest

from tests.support import at
from tracestore import Store, TracestoreError
from tracestore.replay.errors import COMMAND_LINE, InvalidRecord, NewerFormat, faults_of, worded
from tracestore.replay.values.codec import InvalidJson, loads

FILL = {"kind": "outcome", "agent": "a", "id": "x", "at": at(0), "status": "executed"}


def raised(call, *arguments, **options):
    with pytest.raises(TracestoreError) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.fixture
def store():
    with Store(":memory:") as store:
        yield store


@pytest.mark.parametrize(
    ("change", "flag", "argument"),
    [
        ({"at": "2026-03-02 10:00"}, "Add one, or pass --timezone.", "or pass `timezone=`."),
        ({"agent": None}, "Add it, or pass --agent NAME.", 'or pass `agent="NAME"`.'),
        ({"venue": "X"}, " --keep-unknown moves", " `keep_unknown=` moves"),
    ],
)
def test_each_edge_offers_only_its_own_options(cli, store, tmp_path, change, flag, argument):
    path = tmp_path / "fills.jsonl"
    path.write_text(f"{json.dumps(FILL | {'id': 'good'})}\n{json.dumps(FILL | change)}")
    said = cli("ingest", path, exits=2).stderr
    assert flag in said and "--skip-bad FILE" in said
    said = str(raised(store.ingest, BytesIO(path.read_bytes())))
    assert argument in said and "--" not in said
    said = str(raised(store.append, FILL | change))
    assert said.startswith("Record 1: ") and "--" not in said and "=" not in said


def test_a_users_text_is_never_taken_for_part_of_the_message(cli, tmp_path):
    path = tmp_path / "fills.jsonl"
    path.write_text(json.dumps(FILL | {"status": "is not a field of {}"}))
    said = cli("ingest", path, exits=2).stderr
    assert '"is not a field of {}"' in said and "--keep-unknown" not in said


def test_a_place_leaves_the_class_and_the_fields(store):
    assert type(raised(store.append, FILL | {"format": 99})) is NewerFormat
    error = raised(store.append, [FILL, FILL | {"at": None}])
    assert [(fault.field, fault.code) for fault in faults_of(error)] == [(("at",), "missing")]
    assert error.args == ("Record 2: `at` is missing. Add it.",)


def test_errors_come_back_whole_from_another_process(store):
    errors = [raised(store.append, FILL | {"at": "2026-03-02 10:00"}), raised(loads, '{"a": "b')]
    assert [type(error) for error in errors] == [InvalidRecord, InvalidJson]
    for error in errors:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
        assert worded(copy, COMMAND_LINE) == worded(error, COMMAND_LINE)
