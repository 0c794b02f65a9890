import json
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracestore.importers import sources
from tracestore.importers.documents import Bad, Document, Scanner
from tracestore.importers.sources import Source

TEXT = st.text('{}[]",:\\\n é', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=12)
LAYOUTS = [
    lambda items: "".join(json.dumps(item) + "\n" for item in items),
    lambda items: "\ufeff" + "\r\n\r\n".join(json.dumps(x, ensure_ascii=False) for x in items),
    lambda items: "".join(json.dumps(item) for item in items),
    lambda items: ",\n".join(json.dumps(item) for item in items),
    lambda items: "\n".join(json.dumps(item, indent=2) for item in items),
    lambda items: "\n".join(json.dumps(item, indent=0) for item in items),
    lambda items: "\n".join(json.dumps(x, indent=[None, 1][n % 2]) for n, x in enumerate(items)),
    json.dumps,
    lambda items: json.dumps(items, indent="\t"),
    lambda items: "\n".join(json.dumps([item]) for item in items),
]


def scan(text, step=None):
    stream = BytesIO(text.encode() if isinstance(text, str) else text)
    return list(Scanner(lambda size: stream.read(step or size)))


def outline(text):
    return [(one.line, one.value if type(one) is Document else "bad") for one in scan(text)]


@settings(max_examples=20)
@given(OBJECTS, st.integers(100, 700))
def test_every_layout_gives_the_same_values_however_it_arrives(items, step):
    padded = [{"pad": "x" * 1100, **item} for item in items]
    for layout in LAYOUTS:
        assert [one.value for one in scan(layout(items))] == items
        assert scan(layout(padded), step) == scan(layout(padded))


@settings(max_examples=20)
@given(OBJECTS)
def test_pieces_give_what_the_whole_does(monkeypatch, items):
    monkeypatch.setattr(sources, "BLOCK", 40)
    monkeypatch.setattr(Source.peek, "__defaults__", (40,))
    for layout in LAYOUTS:
        source = Source("x", BytesIO(layout(items).encode()))
        found = [one for piece in source.pieces() for one in piece.documents()]
        assert found + list(source.documents()) == scan(layout(items))


def test_lines_and_items_are_counted():
    text = '\n{"a":1}\n\n{\n "a": 2\n}\n[\n {"a":3}, null,\n {"a":4}]\n'
    places = [(one.line, one.item) for one in scan(text)]
    assert places == [(2, 0), (4, 0), (8, 1), (8, 2), (9, 3)]


@pytest.mark.parametrize(
    "broken",
    ['{"a":', '{"a":1,', '{"a":"cut', '{"a":[', '{"a":1', "[INFO] up", "plain", "{'a':1}", "}"],
)
def test_a_broken_line_costs_no_other(broken):
    assert outline(f'{{"n":1}}\n{broken}\n{{"n":2}}\n{{"n":3}}\n') == [
        (1, {"n": 1}),
        (2, "bad"),
        (3, {"n": 2}),
        (4, {"n": 3}),
    ]


def test_a_broken_member_of_an_indented_array_costs_no_other():
    text = '[\n  {\n    "n": "1\n  },\n  {\n    "n": 2,\n  },\n  {\n    "n": 3\n  }\n]\n'
    assert outline(text) == [(2, "bad"), (5, "bad"), (8, {"n": 3})]


def test_a_broken_line_of_arrays_costs_no_other():
    assert outline('[{"n":1},{"n\n[{"n":2}]\n') == [(1, {"n": 1}), (1, "bad"), (2, {"n": 2})]


def test_a_syntax_error_is_placed():
    [bad] = scan('\n{\n  "é": 1\n  "b": 2\n}\n')
    assert bad.line == 2
    assert bad.reason.endswith("at column 3 of line 4.")


@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[4], LAYOUTS[7], LAYOUTS[8]])
def test_a_file_cut_anywhere_in_its_last_record_is_named_so(layout):
    whole = (
        layout([{"n": 1}, {"last": {"é": [1, "}"]}, "b": True}]).replace("\\u00e9", "é").encode()
    )
    for end in range(whole.index(b'"last"'), whole.rindex(b"}") + 1):
        first, last = scan(whole[:end])
        assert first.value == {"n": 1}
        assert "cut off" in last.reason, whole[:end]


def test_an_array_that_never_closes_is_cut_off():
    *_, last = scan('[{"n":1},\n{"n":2}\n')
    assert (type(last), last.line) == (Bad, 2)
    assert "cut off" in last.reason


@pytest.mark.parametrize("text", ['{"a": "1, "b": 2}', '{"a": 1 "b": [2}\n', '{"a":' * 5000])
def test_a_mistyped_last_line_is_not_called_cut_off(text):
    [bad] = scan(text)
    assert "cut off" not in bad.reason


@pytest.mark.parametrize("text", ['{"a": "\\u00', '{"a": "b\\', '{"a": 1.', '{"a": "b\0\0\0'])
def test_other_ways_to_be_cut_off(text):
    [bad] = scan(text)
    assert "cut off" in bad.reason
