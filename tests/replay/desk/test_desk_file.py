"""A desk is read as its user saved it, and each mistake is named by its key."""

import pytest

from tests.replay.desk.example import TEXT, written
from tracestore import TracestoreError
from tracestore.desk_file import read_desk

ORDER = {"effects": {"/positions/{symbol}": "{qty}"}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_the_same_desk_as_its_dict(tmp_path, encoding, newline):
    (path := tmp_path / "desk.toml").write_text(TEXT, encoding, newline=newline)
    desk = read_desk(path)
    assert desk == read_desk(written()) == read_desk(desk.written)
    assert desk.ledger == ({"path": "/positions/*"},)


@pytest.mark.parametrize(
    ("desk", "said"),
    [
        ({"tool": {}}, "`tool` is not a key of the desk. Did you mean `tools`?"),
        ({"get_quote": {"shows": {}}}, "Did you mean `tools.get_quote`?"),
        (written(a={"show": {}}), "`tools.a.show` is not a key of the desk. Did you mean `shows`?"),
        (written(a={"zzz": 1}), "The keys here are shows, tolerance"),
        (written(a={"ledger": []}), "`tools.a.ledger` belongs at the top"),
        (written(a={"b": {"depends_on": []}}), '[tools."a.b"]'),
        (written(a="x"), "`tools.a` must be a table"),
        (written(a={"shows": {"price": "/x"}}), '`tools.a.shows` holds "price", which is not a'),
        (written(a={"shows": {"/p": "/x/{symbol"}}), "has a brace"),
        (written(a={"shows": {"/p": "/x/*"}}), "each `*` on the right needs one on the left"),
        (written(a={"shows": {"/*": "/x"}}), "Each `*` on the left needs"),
        (written(a={"shows": {"/p": "/x"}, "tolerance": "0,5%"}), "`tools.a.tolerance` is"),
        (written(a={"tolerance": 1}), "Give the tool its `shows` too"),
        (written(a={"max_age": "30s"}), "a number of seconds"),
        (written(a={"max_age": 1e300}), "a number of seconds"),
        (written(a={"depends_on": [5]}), "`tools.a.depends_on` takes text"),
        (written(a={"needs": []}), "Give the tool its `effects` too"),
        (written(a={"effects": {}}), "`tools.a.effects` is empty"),
        (written(a={"effects": {"/x/*": 1}}), "in place of `*`"),
        (written(a={"effects": {"/x": "qty"}}), 'Write it like "{qty}"'),
        (written(a=ORDER | {"needs": ["risk_chek"]}), "Did you mean `risk_check`?"),
        (written(a=ORDER | {"order_id": "id"}), '`tools.a.order_id` holds "id"'),
        (written(a=ORDER | {"max_age": 3}), "This one has `effects`"),
        ({"volatile": ["/market/*"]}, "`volatile` cannot hold"),
        ({"ledger": ["/positions/{symbol}"]}, 'Write "*" for every name'),
        ({"fills": ORDER}, "`fills.at` is missing"),
        ({"fills": {"at": "t", "orderid": "o"}}, "Did you mean `order_id`?"),
    ],
)
def test_a_mistake_is_named(desk, said):
    with pytest.raises(TracestoreError) as raised:
        read_desk(desk)
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "No such file"),
        (b"[tools.a]\nshows = { /price = '/x' }", "line 2"),
        ("ledger =\xa0[]".encode(), r"'ledger =\xa0[]'"),
        (b"\n", "is empty"),
        (b"# caf\xe9", "Save it as UTF-8"),
        (b"[tools.a]\nshow = 1", "Did you mean `shows`?"),
        (b"#" * (2**20 + 1), "too large"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(tmp_path, content, said):
    path = tmp_path / "desk.toml"
    if content:
        path.write_bytes(content)
    with pytest.raises(TracestoreError, match=r"desk\.toml: ") as raised:
        read_desk(path)
    assert said in str(raised.value)
