import pytest

from tests.planning.scenarios import earnings, limited, tool
from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.scenario import data_of, parse_scenario


def with_tool(**changes):
    data = earnings()
    data["tools"][1] |= changes
    return data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_tool(outcomes={"complete": 0.8, "error": 0.1}), "`tools[1].outcomes` must sum to 1"),
        (with_tool(outcomes={"complete": 90, "error": 10}), "`tools[1].outcomes.complete` is a pr"),
        (with_tool(outcomes={"complete": 1}), "`tools[1].outcomes.error` of headline is 0, below"),
        (with_tool(outcomes={"compete": 1}), "Did you mean `complete`?"),
        (with_tool(upstream="wire"), "`tools[1].upstream` of headline is wire"),
        (with_tool(wait_s=61), "`tools[1].wait_s` of headline is 61, past the expiry"),
        (with_tool(cost=-1), "`tools[1].cost` must not be negative"),
        (with_tool(cost=True), "`tools[1].cost` must be a number"),
        (with_tool(cost=float("nan")), "`tools[1].cost` must be a number"),
        (with_tool(gain="1e999999999"), "`tools[1].gain` must be a number"),
        (with_tool(gain="1e-500"), "`tools[1].gain` has more than 40 digits"),
        (with_tool(gain=None), "`tools[1].gain` is missing"),
        (with_tool(name="transcript"), "the `name` transcript twice"),
        (earnings(tools=[tool(f"t{n}", 1, 1, 1, {"late": 1}) for n in range(11)]), "limit is 10"),
        (earnings(upstreams={"vendor": {"outage": 2}}), "`upstreams.vendor.outage` is a probab"),
        (earnings(expires_after_s=0), "`expires_after_s` must be more than 0"),
        (earnings(p_confirmed=1.5), "`p_confirmed`"),
        (earnings(fallback={"value": 1, "available_for_s": 1, "action": "x"}), "`fallback.action`"),
        (earnings(actions={"buy": {"/X": "lots"}}), "`actions.buy.effects./X` must be a number"),
        (earnings(actions=["buy"]), "`actions` needs one name for each"),
        (earnings(state={"mandate": {"limits": {"X": 5}}}), "`state.mandate.limits` must be"),
        ([], "a scenario must be an object"),
    ],
)
def test_a_bad_scenario_is_refused_by_field(data, message):
    with pytest.raises(TracestoreError) as refusal:
        parse_scenario(data)
    assert message in str(refusal.value)


def test_probabilities_that_a_program_worked_out_are_accepted():
    thirds = dict.fromkeys(["complete", "error", "late"], 1 / 3)
    assert float(parse_scenario(with_tool(outcomes=thirds)).tools[1].outcomes.late) == 1 / 3


@pytest.mark.parametrize(
    "actions",
    [
        {"buy": {"/X": 5}},
        {"buy": {"effects": {"/X": 5}}, "hold": {"effects": {}}},
        [{"name": "buy", "effects": {"/X": 5}}, {"name": "hold"}],
        [{"type": "buy", "effects": {"/X": 5}}],
    ],
)
def test_actions_in_each_natural_form(actions):
    scenario = parse_scenario(earnings(actions=actions))
    assert data_of(scenario.actions) == {
        "buy": {"effects": {"/X": 5}, "rests_on": "yes"},
        "hold": {"effects": {}, "rests_on": "nothing"},
    }
    assert scenario.fallback.action == "hold"


@pytest.mark.parametrize("data", [earnings(), limited()])
def test_a_scenario_written_out_reads_back_the_same(data):
    written = data_of(parse_scenario(data))
    assert data_of(parse_scenario(written)) == written
