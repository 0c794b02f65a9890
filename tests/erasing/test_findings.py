"""An erasure changes no finding, or else says so."""

import json
import random
from urllib.parse import quote

import pytest

from tests.benchmarks.fleet import Fleet
from tests.erasing.tools import (
    PAYLOADS,
    SECRET,
    all_bytes,
    by_id,
    leaky,
    stored,
    verdicts,
    with_customer,
)
from tests.importers.otlp.building import late_answer, lines, request
from tests.strategies import tangled_trace
from tests.support import CASES, SAMPLES, Trace, at, desk, read_lines
from tracestore import CommitRefused, Recorder, Store, TracestoreError
from tracestore.erasing.texts import Texts
from tracestore.replay.records.erased import is_marker
from tracestore.replay.values.codec import encode


@pytest.fixture
def erase(tmp_path):
    """Erases into a fresh file, and checks the proof and the findings."""

    def run(old, same_findings=True, **choice):
        path = tmp_path / f"clean-{len([*tmp_path.iterdir()])}.db"
        result = old.erase(path, reason="why", **choice)
        with Store(path) as new:
            assert new.verify(old.head(), allow_erased=True).problems == []
            assert (verdicts(new) == verdicts(old)) == same_findings
            told = {gap.agent for gap in new.audit().unchecked if gap.code.startswith("erased")}
            assert told >= set(result.agents)
        return result, path

    return run


def planted(record, rng):
    """The record with the secret, by chance, in its payload or in its `meta`."""
    name = PAYLOADS.get(record["kind"])
    if name and rng.random() < 0.4:
        return {**record, name: [record.get(name), SECRET]}
    return {**record, "meta": {"key": SECRET}} if rng.random() < 0.3 else record


def seeded(rng, agent):
    """Few values, so that many requests and responses repeat one another."""
    for record in tangled_trace(rng, 60, agent).data:
        name = PAYLOADS.get(record["kind"])
        yield {**record, name: rng.choice([10, 10.0, {"a": 1}])} if name else record


@pytest.fixture(scope="module")
def corpus():
    rng = random.Random(1)
    files = [
        one for at in (SAMPLES, CASES / "traces", CASES / "desk") for one in at.glob("*.jsonl")
    ]
    records = [record for file in sorted(files) for record in read_lines(file)]
    records += [record for number in range(30) for record in seeded(rng, f"tangle-{number}")]
    records += Fleet(2, incident_rate=0.2).records(200)
    with Store(":memory:") as store:
        store.append(planted({**record, "agent": f"{record['agent']}."}, rng) for record in records)
        yield store


def test_a_planted_secret_on_the_worked_cases_and_seeded_traces(erase, corpus):
    result, path = erase(corpus, containing=SECRET)
    assert len({code for _, _, code, *_ in verdicts(corpus)}) > 20
    assert (result.records > 1000, result.not_erasable, result.changed_findings) == (True, 0, [])
    assert SECRET.encode() not in all_bytes(path)


@pytest.mark.parametrize(
    "choice",
    [
        {"before": "2100-01-01T00:00Z", "include_incidents": True},
        {"before": at(20), "include_incidents": True},
        {"before": at(40)},
        {"ids": ["q0", "r1", "r4", "q5"]},
    ],
)
def test_other_choices_on_the_same(erase, corpus, choice):
    assert erase(corpus, **choice)[0].records > 50


def test_spans_keep_their_runs(erase, tmp_path):
    (tmp_path / "spans").write_bytes(lines(request(*late_answer(), resource={"key": SECRET})))
    with Store(":memory:") as store:
        store.ingest(tmp_path / "spans", format="otlp")
        _, path = erase(store, containing=SECRET)
        assert verdicts(store)
    assert SECRET.encode() not in all_bytes(path)


def test_a_refusal_by_the_gate_stays_an_incident(erase, tmp_path):
    order = {"effects": {"/portfolio/X": 50}, "params": SECRET, "rationale": SECRET}
    with Recorder(tmp_path / "old.db", "desk") as rec:
        rec.set("", desk())
        with rec.decision() as d, pytest.raises(CommitRefused):
            d.commit_sync("buy", enforce=True, **order)
    with Store(tmp_path / "old.db") as store:
        result, path = erase(store, containing=SECRET)
        assert "limit_breached" in {code for _, _, code, *_ in verdicts(store)}
    assert (result.warnings, SECRET.encode() in all_bytes(path)) == ([], False)


def test_equal_outputs_stay_equal_and_their_marker_follows_from_nothing(erase):
    trace = (
        Trace().answer("a", output={"n": 10, "m": 1}).answer("b", "q2", output={"m": 1, "n": 10.0})
    )
    with stored(":memory:", trace.answer("c", output={"n": 10, "m": True})) as store:
        first, second = (by_id(erase(store, agent="desk-1")[1]) for _ in range(2))
    assert is_marker(first["a"].output)
    assert first["c"].output != first["a"].output == first["b"].output != second["b"].output


def test_a_repeat_goes_with_a_chosen_record_or_holds_back_an_old_one(erase):
    trace = (
        Trace().ask().answer(output="price", meta={"m": 1}).answer("again", output="price", t=50)
    )
    with stored(":memory:", trace.answer("other", output="else", t=2)) as store:
        result, path = erase(store, ids="again")
        assert [id for id, one in by_id(path).items() if one.erased] == ["r1", "again"]
        assert "repeated by 1 record" in result.warnings[0]
        records = by_id(erase(store, before=at(10))[1])
    assert (records["r1"].output, records["r1"].meta) == ("price", {"erased": True})
    assert is_marker(records["other"].output)


def test_before_keeps_incidents_unless_told_otherwise(erase):
    with stored(":memory:", leaky()) as store:
        result, path = erase(store, before=at(12))
        assert [id for id, one in by_id(path).items() if one.erased] == ["run", "f", "q2", "r2"]
        assert "incidents stay whole" in result.warnings[0]
        result, _ = erase(store, before=at(12), containing=SECRET)
        assert "A text stays in 5 records" in " ".join(result.warnings)
        _, path = erase(store, before=at(12), include_incidents=True)
    assert SECRET.encode() not in all_bytes(path)


def test_only_the_chosen_agent(erase):
    other = Trace("desk-2").ask("theirs", input=SECRET)
    with stored(":memory:", leaky(), other) as store:
        result, path = erase(store, agent="desk-1", containing=SECRET)
    assert (result.agents, by_id(path)["theirs"].input) == (["desk-1"], SECRET)
    assert (result.not_erasable, "A text stays in 1 record" in result.warnings[0]) == (0, True)


@pytest.mark.parametrize("name", ["ada@example.com", "Zoë"])
def test_a_name_in_states_keys_and_pointers(erase, name):
    with stored(":memory:", with_customer(name)) as store:
        result, path = erase(store, containing=name)
        assert "obsolete_claim_used" in {code for _, _, code, *_ in verdicts(store)}
    assert name.encode() not in all_bytes(path)
    assert "give the same findings" in result.warnings[0]
    with Store(path) as new:
        state = new.state("desk-1").state
        assert state["customers"] == {state["owner"]: {"tier": 2}}
        assert new.append(with_customer(name).data).appended == 0


def test_a_key_stays_if_only_some_records_are_chosen(erase):
    with stored(":memory:", with_customer("ada")) as store:
        result, path = erase(store, containing="ada", ids="s1")
    assert (result.not_erasable, is_marker(by_id(path)["s1"].snapshot["owner"])) == (1, True)
    assert "position 1 (snapshot)" in result.warnings[0]


def test_an_audit_that_turns_clean_says_so(erase):
    with stored(":memory:", Trace().snapshot(1, desk("16.4242")).commit(buy=5)) as store:
        result, path = erase(store, same_findings=False, containing="16.4242")
    assert {one.code: one.lost for one in result.changed_findings} == {
        "limit_breached": True,
        "unverifiable": False,
    }
    assert "no longer finds limit_breached on c1 of desk-1" in result.warnings[0]
    with Store(path) as new:
        report = new.audit()
    assert (report.incidents, "erased_facts" in {gap.code for gap in report.unchecked}) == (
        [],
        True,
    )


def test_an_id_cannot_be_erased(cli, tmp_path):
    trace = Trace().ask(f"q-{SECRET}")
    with stored(tmp_path / "traces.db", trace) as store:
        with pytest.raises(
            TracestoreError, match=r"cannot be erased from 1 record: position 1 \(id"
        ):
            store.erase(tmp_path / "new.db", containing=SECRET, reason="why")
        store.append(trace.answer(request=f"q-{SECRET}", output=SECRET).data)
    command = ["erase", "--into", "new.db", "--reason", "why", "--containing-file", "-"]
    said = " ".join(cli(*command, stdin=SECRET, exits=1).output.split())
    assert ("position 2 (request_id)" in said, SECRET in said) == (True, False)
    assert is_marker(by_id(tmp_path / "new.db")["r1"].output)


def test_markers_and_digests_match_no_text_by_chance_but_an_old_reason_does(erase):
    with stored(":memory:", Trace().ask(input="gone").add("run", "r")) as store:
        _, path = erase(store, ids="q1")
    with Store(path) as store:
        entry = next(store.tail(lines=1)).record
        store.append(Trace().ask("q2", "d2", t=9, input="new").data)
        by_chance = [by_id(path)["q1"].input[9:20], entry["remains"][:12]]
        result, _ = erase(store, containing=["new", *by_chance])
        assert (result.records, result.warnings) == (1, [])
        told = store.erase(containing=["new", "why"], dry_run=True).warnings
    assert "position 3 (reason)" in told[0]


TEXT = 'Zoë "Z" a/b+c\\'


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize(
    "value",
    [
        f"to {TEXT}.",
        TEXT.upper(),
        {TEXT: 1},
        json.dumps({"name": TEXT}),
        json.dumps(json.dumps([TEXT], ensure_ascii=False)),
        json.dumps(TEXT).replace("/", "\\/"),
        f"https://example.com/?q={quote(TEXT, safe='')}",
        TEXT.replace("ë", "e\u0308"),
    ],
)
def test_a_text_is_found_however_it_is_spelt(value, others):
    texts = Texts([TEXT, *(f"Zo{number}" for number in range(others))])
    assert texts.within(encode(value))
    assert not texts.within(encode(value).replace(b"Zo", b"Jo").replace(b"ZO", b"JO"))
