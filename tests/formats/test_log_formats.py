"""Stores and sealed exports that a release wrote. Add one for each new format; never remake one."""

import shutil
from pathlib import Path

import pytest

from tracestore.log import schema, sealed
from tracestore.store import Store

HERE = Path(__file__).parent
HEADS = {
    1: "10:59a199866b7658ce41f3abd72501b6f35c96a939e306261f4e79604ccd755db9",
    2: "11:8e23ca23abc4bdd9227c9b7aed5811df8f6434b057ff8a3c8c3d21d0ab9c7da4",
}


def assert_whole(store, version):
    assert store.verify(HEADS[version], deep=True).problems == []
    records = list(store.records())
    assert len(records) == 10 and len({record.kind for record in records}) == 7
    assert records[3].meta == {"text": "é \0 \ud83d", "exact": 10**24}
    errors = {finding.code for finding in store.audit().findings if finding.severity == "error"}
    assert errors == {"obsolete_claim_used", "limit_breached"}
    assert store.append([*records, records[0].model_copy(update={"id": "new"})]).appended == 1
    assert store.verify(HEADS[version]).ok


@pytest.mark.parametrize("version", range(1, len(schema.REVISIONS) + 1))
def test_a_store_of_each_revision_opens_whole(version, tmp_path):
    with Store(shutil.copy(HERE / f"store-{version}.sqlite", tmp_path), create=False) as store:
        assert_whole(store, version)


@pytest.mark.parametrize("version", range(1, sealed.FORMAT + 1))
def test_a_sealed_export_of_each_format_restores_whole(version, target):
    assert str(Store.restore(HERE / f"sealed-{version}.jsonl", target)) == HEADS[version]
    with Store(target) as store:
        assert_whole(store, version)
        assert store.verify(HEADS[1], allow_erased=True).erased == {1: 0, 2: 1}[version]
