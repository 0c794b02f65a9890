"""Which results of a prompt count for an order."""

from tests.replay.desk.example import written
from tracestore.replay.desk.evidence import PromptEvidence, Result, uses_of
from tracestore.replay.desk.parsing import parse_desk

DESK = parse_desk(
    written(
        get_position={"shows": {"/qty": "/positions/{symbol}"}},
        get_quotes={"shows": {"/*": "/market/*"}},
        exposure={"depends_on": ["/positions"]},
        market_open={"depends_on": []},
        trade={"effects": {"/positions/{symbol}": "{qty}"}},
        buy={"effects": {"/positions/{symbol}": "{qty}"}, "needs": ["market_open"]},
    )
)
A, B, REST = "/positions/A", "/positions/B", "/positions/*"


def read(id, tool, *claims, **arguments):
    return Result(tool, arguments, id, claims)


def risk(id, symbol="A", **more):
    return read(id, "risk_check", "output", symbol=symbol, **more)


def sent(id, symbol="A"):
    return Result("place_order", {"symbol": symbol, "qty": 1}, commit_id=id)


def cited(*replies, symbol="A", tool="place_order", reply=None):
    found = PromptEvidence(DESK, replies).cited(DESK.tools[tool], {"symbol": symbol}, reply)
    return {result.response_id: claims for result, claims in found}


def test_only_the_latest_answer_to_a_question_counts():
    assert cited([risk("r1", qty=5)], [risk("r2", qty=9)], [risk("r3", "B")]) == {"r2": ["output"]}


def test_an_error_does_not_displace_an_answer_but_an_answer_displaces_an_error():
    error = read("e", "risk_check", symbol="A")
    assert cited([risk("r")], [error]) == cited([error], [risk("r")]) == {"r": ["output"]}
    found = PromptEvidence(DESK, [[error]]).cited(DESK.tools["place_order"], {"symbol": "A"})
    assert uses_of(found) == [{"response_id": "e", "role": "excluded"}]
    assert cited([error], [sent("c")]) == {}


def test_of_two_observations_of_one_pointer_only_the_later_counts():
    one, all = read("one", "get_position", A, symbol="A"), read("all", "get_positions", A, B, REST)
    none = read("none", "get_positions", REST)
    assert cited([all], [one]) == cited([none], [one]) == {"one": [A]}
    assert cited([one], [all]) == {"all": [A]}
    assert cited([one], [none]) == {"none": [REST]}


def test_only_what_concerns_the_order_counts():
    prompt = [
        read("p", "get_positions", A, B, REST),
        read("qa", "get_quote", "/market/A", symbol="A"),
        read("qs", "get_quotes", "/market/B", "/market/C"),
        read("news", "research", "output", topic="rates"),
        read("x", "exposure", "output"),
        read("mail", "unlisted", "output", symbol="A"),
    ]
    assert cited(prompt) == {"p": [A], "qa": ["/market/A"], "x": ["output"]}
    assert cited(prompt, symbol="C") == {"p": [REST], "qs": ["/market/C"], "x": ["output"]}


def test_a_list_narrowed_to_another_symbol_does_not_show_this_one_as_zero():
    assert cited([read("p", "get_positions", B, REST, symbol="B")]) == {}


def test_a_needed_tool_counts_though_it_names_no_symbol():
    prompt = [read("open", "market_open", "output")]
    assert (cited(prompt), cited(prompt, tool="buy")) == ({}, {"open": ["output"]})


def test_a_conclusion_serves_the_orders_of_one_reply():
    checks = [risk("a"), risk("b", "B")]
    assert cited(checks, [sent("c")]) == {}
    assert cited(checks, [sent("c")], symbol="B") == {"b": ["output"]}
    assert cited([risk("a"), sent("c")]) == {"a": ["output"]}
    checks[0].served = "first"
    assert (cited(checks, reply="first"), cited(checks, reply="next")) == ({"a": ["output"]}, {})


def test_an_observation_outlives_an_order():
    replies = [read("p", "get_positions", A, REST)], [sent("c1")], [sent("c2", "B")]
    assert cited(*replies) == {"p": [A]}
    assert PromptEvidence(DESK, replies).orders == ["c1", "c2"]


def test_a_conclusion_lapses_once_a_later_turn_has_read_all_that_it_rests_on():
    def counts(conclusion, later, *, run="later", tool="trade", qty=5):
        later.run, arguments = run, {"symbol": "A", "qty": qty}
        found = PromptEvidence(DESK, [[conclusion], [later]]).cited(DESK.tools[tool], arguments)
        return conclusion in dict(found)

    all, none = read("p", "get_positions", A, REST), read("p", "get_positions", REST)
    one, other = (read("p", "get_position", f"/positions/{s}", symbol=s) for s in "AB")
    check, exposure = risk("r", qty=50), read("x", "exposure", "output")
    assert [counts(check, later) for later in (all, none, one)] == [False] * 3
    assert [counts(exposure, later) for later in (all, one)] == [False, True]
    assert counts(check, other)
    assert counts(check, read("error", "get_positions"))
    assert counts(check, all, run=check.run)
    assert counts(check, all, tool="place_order")
    assert counts(check, all, qty="50.0")
    assert counts(read("news", "research", "output", symbol="A"), all)


def test_a_conclusion_does_not_lapse_until_each_change_of_the_mandate_has_been_read():
    def counts(*amended):
        check, later = risk("r"), read("p", "get_positions", A, "/mandate/limits/0/max")
        later.run = "later"
        evidence = PromptEvidence(DESK, [[check], [later]])
        found = evidence.cited(DESK.tools["trade"], {"symbol": "A"}, None, lambda _: amended)
        return check in dict(found)

    assert [counts(), counts("/mandate/limits/0/max")] == [False, False]
    assert counts("/mandate/limits/0/max", "/mandate/restricted")
