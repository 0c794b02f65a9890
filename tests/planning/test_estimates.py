from decimal import Decimal

import pytest

from tests.planning.scenarios import Asks, earnings, tool
from tests.support import Trace, at
from tracestore import Lab, Store

KNOWN = earnings(
    upstreams={"vendor": {"outage": 0.15}},
    tools=[
        tool("slow", 1, 9, 40, {"complete": 0.5, "partial": 0.1, "error": 0.2, "late": 0.2}),
        tool("fast", 2, 5, 8, {"complete": 0.65, "inconclusive": 0.1, "error": 0.25}),
    ],
)
for one in KNOWN["tools"]:
    one["upstream"] = "vendor"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    path = tmp_path_factory.mktemp("lab") / "lab.db"
    Lab(KNOWN).run(Asks(slow=40, fast=8), episodes=1000, seed=1, record=path)
    return path


def estimated(*traces, **settings):
    with Store(":memory:") as store:
        store.append(record for trace in traces for record in trace.data)
        return Lab.estimate(store, **settings)


def calls(statuses, agent="desk-1", latency=2, **fields):
    """A request every 100 s. None stands for one that was never answered."""
    trace = Trace(agent)
    for n, status in enumerate(statuses):
        trace.ask(f"q{n}", f"d{n}", t=100 * n, **fields)
        if status:
            trace.answer(f"r{n}", f"q{n}", t=100 * n + latency, status=status)
    return trace


def test_the_intervals_hold_the_true_probabilities_as_often_as_they_claim():
    held = []
    for seed in range(20):
        with Store(":memory:") as store:
            Lab(KNOWN).run(Asks(slow=40, fast=8), episodes=40, seed=seed, record=store)
            found = {one.tool: one.outcomes for one in Lab.estimate(store, holdout=0).tools}
        held += [
            found[one["name"]][status].low <= share <= found[one["name"]][status].high
            for one in KNOWN["tools"]
            for status, share in one["outcomes"].items()
        ]
    assert 0.9 <= sum(held) / len(held) < 1


def test_a_known_distribution_is_recovered(played):
    found = Lab.estimate(played)
    tools = {one.tool: one for one in found.tools}
    for known in KNOWN["tools"]:
        one = tools[known["name"]]
        assert (one.wait_s, one.cost) == (known["wait_s"], known["cost"])
        assert (one.fitted_on, one.held_out, one.in_flight) == (700, 300, 0)
        for status, share in one.outcomes.items():
            # Twice the 95% interval, as ten figures are checked at once.
            assert abs(share.p - known["outcomes"].get(status, 0)) < share.high - share.low < 0.08
    [vendor] = found.upstreams
    for joint, apart in ((vendor.joint_error, 0.05 * 0.1), (vendor.joint_failure, 0.25 * 0.2)):
        assert abs(joint.p - (0.15 + apart / 0.85)) < joint.high - joint.low < 0.07
    assert vendor.if_independent < vendor.joint_failure.low
    assert vendor.outage == pytest.approx(0.15, abs=0.05)


def test_a_shorter_wait_makes_more_receipts_late(played):
    [slow] = Lab.estimate(played, wait_s=20, tools=["slow"]).tools
    assert slow.outcomes["complete"].low <= 0.25 <= slow.outcomes["complete"].high


def test_the_scenario_needs_only_its_nulls_filled(played):
    draft = Lab.estimate(played).scenario
    draft |= {"expires_after_s": 60, "fallback": KNOWN["fallback"]}
    for one in draft["tools"]:
        one["gain"] = {"slow": 9, "fast": 5}[one["name"]]
    values = [
        {frozenset(o.tools): float(o.value) for o in Lab(s).options()} for s in (draft, KNOWN)
    ]
    assert values[0] == pytest.approx(values[1], abs=0.4)


def test_a_users_own_estimates_are_assessed_on_the_same_receipts(played):
    hopeful = earnings(tools=[tool("slow", 1, 9, 40, {"complete": 0.95, "late": 0.05})])
    [slow] = Lab.estimate(played, against=hopeful).tools
    assert slow.given.brier > slow.fitted.brier + 0.2
    assert slow.given.calibration_error > 0.35 > 0.1 > slow.fitted.calibration_error


def test_the_same_luck_met_again_is_counted_once(tmp_path):
    for seed in (1, 1, 2):
        policies = {"one": Asks(slow=40), "other": Asks(slow=40, fast=8)}
        Lab(KNOWN).run(policies, episodes=30, seed=seed, record=tmp_path / "lab.db")
    found = Lab.estimate(tmp_path / "lab.db", holdout=0)
    assert [one.fitted_on for one in found.tools] == [60, 60]
    assert found.upstreams[0].decisions == 60


def test_the_fit_never_sees_the_later_receipts():
    trace = calls(["complete"] * 21 + ["error"] * 7 + ["complete"] * 3 + ["error"] * 9)
    trace.data.reverse()
    [risk] = estimated(trace, wait_s=5).tools
    assert (risk.outcomes["complete"].p, risk.observed["complete"].p) == (0.75, 0.25)
    assert risk.fitted.brier == pytest.approx(0.25 * 2 * 0.25**2 + 0.75 * 2 * 0.75**2)
    assert risk.fitted.calibration_error == 0.5


def test_a_request_in_flight_is_no_failure():
    # The second agent shows that time went on, but not that the first was still listening.
    stopped, other = calls(["complete"] * 29 + [None, None]), Trace("other").run(t=10**6)
    [risk] = estimated(stopped, other, wait_s=5, holdout=0).tools
    assert (risk.fitted_on, risk.in_flight, risk.outcomes["late"].p) == (30, 1, 1 / 30)
    assert "1 older request whose agent stopped" in risk.notes[0]


@pytest.mark.parametrize(
    "give_up",
    [
        lambda trace: trace.answer("r0", "q0", t=5, status="timeout"),
        lambda trace: trace.commit(t=5, decision="d0"),
    ],
    ids=["timeout", "commit"],
)
def test_the_failures_of_short_lived_agents_count_as_their_successes_do(give_up):
    answered = [calls(["complete"], f"lucky-{n}") for n in range(15)]
    failed = [give_up(calls([None], f"unlucky-{n}")) for n in range(15)]
    [risk] = estimated(*answered, *failed, Trace("other").run(t=100), wait_s=10, holdout=0).tools
    assert (risk.outcomes["late"].p, risk.in_flight, risk.notes) == (0.5, 0, [])


def test_quick_answers_among_requests_in_flight_do_not_flatter_a_tool():
    trace = calls(["complete", None] * 20)
    [risk] = estimated(trace, wait_s=1050, holdout=0).tools
    assert (risk.fitted_on, risk.in_flight) == (29, 11)


def test_a_timeout_is_late_and_the_answer_after_it_counts_at_a_longer_wait():
    trace = calls(["timeout"] * 20, latency=5)
    for n in range(20):
        trace.answer(f"again{n}", f"q{n}", t=100 * n + 9)
    for wait, status in ((5, "late"), (9, "complete")):
        assert estimated(trace, wait_s={"risk": wait}, holdout=0).tools[0].outcomes[status].p == 1


@pytest.mark.parametrize(
    ("trace", "wait_s", "note"),
    [
        (calls(["complete"] * 12), 5, "Too few receipts to fit on: 8, and it takes 20."),
        (calls(["complete"] * 40), None, "No request states a `deadline`: pass --wait."),
        (calls(["complete"] * 40, at_inferred=True), 5, "Left out 40 requests with times made up"),
    ],
)
def test_without_enough_to_go_on_there_is_no_figure(trace, wait_s, note):
    found = estimated(trace, wait_s=wait_s)
    [risk] = found.tools
    assert risk.outcomes is risk.fitted is found.scenario is None
    assert risk.notes[0].startswith(note)


def test_tools_never_asked_together_leave_the_outage_open():
    first = calls(["complete"] * 20, upstream="vendor", tool="a", cost="0.25")
    second = calls(["error"] * 20, "desk-2", upstream="vendor", tool="b", deadline=at(0))
    found = estimated(first, second, wait_s=5, holdout=0)
    assert found.upstreams[0].joint_failure is None
    assert found.scenario["upstreams"] == {"vendor": {"outage": None}}
    assert [one["cost"] for one in found.scenario["tools"]] == [Decimal("0.25"), None]
