"""What a public call returns can be named, and written as JSON."""

import dataclasses
import json

import pydantic
import pytest

import tracestore
from tests.promises.result_types import reachable
from tests.support import CASES, SAMPLES
from tracestore import Lab, Recorder, Store, to_json
from tracestore.replay.values.codec import loads

PUBLIC = [getattr(tracestore, name) for name in tracestore.__all__]


def test_no_annotation_leads_to_a_class_that_users_cannot_import():
    hidden = {way: kind.__name__ for kind, way in reachable().items() if kind not in PUBLIC}
    assert not hidden, "export each from tracestore, and describe it in docs/python.md"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """What the public calls give on the samples."""
    folder, lab = tmp_path_factory.mktemp("results"), Lab(CASES / "planning" / "catalyst.json")
    with pytest.MonkeyPatch.context() as patch, Store(folder / "traces.db") as store:
        patch.setenv("TRACESTORE_CACHE", str(folder))
        found = [store.ingest(sorted(SAMPLES.glob("*.jsonl"))), store.append([])]
        found += [store.head(), store.verify(), store.status(), store.agents(), store.audit()]
        found += [store.stats(), store.query("FROM calls"), store.export_parquet(folder / "out")]
        found += [store.state("desk-7"), store.diff("desk-7", 1, 4), store.admit("desk-7")]
        found += [store.show("desk-7", "add-acme.commit"), store.why("desk-7", "/portfolio/ACME")]
        found += [list(store.records()), list(store.timeline("desk-7")), list(store.tail())]
        found += (fixtures := store.extract_fixtures(folder / "fixtures"))
        found += [tracestore.run_fixture(one.path, "recorded") for one in fixtures]
        found += [lab.options(), lab.tipping_points(), lab.sweep("none", "fallback.value", stop=4)]
        found += lab.run(episodes=60, record=folder / "lab.db")
        found += [Lab.grade(folder / "lab.db"), Lab.estimate(folder / "lab.db")]
    with Recorder(":memory:", "desk") as rec, rec.decision() as decision:
        found += [decision.commit_sync("hold", effects={})]
    return found


def _classes_of(value):
    yield type(value)
    if isinstance(value, pydantic.BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _classes_of(item)


def test_no_result_holds_a_class_that_users_cannot_import(results):
    ours = {kind for kind in _classes_of(results) if kind.__module__.startswith("tracestore")}
    assert len(ours) > 40
    assert not [kind for kind in ours if kind not in PUBLIC]


def test_every_result_goes_to_json(results):
    assert len(json.loads(to_json(results))) == len(results)


def test_a_result_is_written_as_its_command_prints_it(cli):
    cli("ingest", SAMPLES / "late_answer.jsonl")
    with Store("traces.db") as store:
        for result, command in [
            (store.audit(), ["audit"]),
            (store.diff("desk-7", 1, 4), ["diff", "desk-7", 1, 4]),
            (store.timeline("desk-7"), ["timeline", "desk-7"]),
        ]:
            printed = cli(*command, "--json", exits=int(command == ["audit"])).stdout
            assert loads(to_json(result)) == loads(printed)
        assert "".join(f"{to_json(one)}\n" for one in store.records()) == cli("export").stdout
