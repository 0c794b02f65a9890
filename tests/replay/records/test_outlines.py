import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import tangled_trace
from tests.support import SAMPLES, Trace, read_lines
from tracestore import TracestoreError
from tracestore.replay.records.outlines import PAYLOADS, read_outline
from tracestore.replay.records.parsing import body_of, parse_record


def assert_outlines(records):
    for record in records:
        outline = read_outline(body_of(record))
        assert isinstance(outline, msgspec.Struct)
        fields = msgspec.to_builtins(outline, builtin_types=[type(record.at)])
        assert parse_record(fields) == record.model_copy(
            update={name: None for name in PAYLOADS if hasattr(record, name)}
        )
        assert getattr(outline, "decision_id", None) == getattr(record, "decision_id", None)


@given(st.randoms(use_true_random=True))
def test_an_outline_is_its_record_less_the_payloads(rng):
    assert_outlines(tangled_trace(rng).add("decision", "lone").records())


def test_so_it_is_for_the_samples():
    for path in SAMPLES.glob("*.jsonl"):
        assert_outlines(map(parse_record, read_lines(path)))


def test_half_an_emoji_is_read_and_a_newer_format_is_refused():
    [record] = Trace().ask(tool="\ud83d", cost=0.1).records()
    assert read_outline(body_of(record)).tool == "\ud83d"
    newer = body_of(Trace().run().records()[0])[:-1] + b',"format":3}'
    with pytest.raises(TracestoreError, match="Upgrade tracestore"):
        read_outline(newer)
