"""Scenarios and policies for the planning tests."""

from decimal import Decimal

from hypothesis import strategies as st

STATUSES = ("complete", "partial", "inconclusive", "error", "late")
CAREFUL = dict.fromkeys(STATUSES, "hold") | {"complete": "buy", "partial": "buy"}


def earnings(**changes):
    """Alone, transcript is worth 4.00 and headline 2.10. Together they are worth less than 4."""
    transcript = {"complete": 0.55, "partial": 0.15, "late": 0.2, "error": 0.1}
    headline = {"complete": 0.9, "inconclusive": 0.02, "error": 0.08}
    return {
        "name": "earnings",
        "expires_after_s": 60,
        "fallback": {"value": 2, "available_for_s": 20},
        "upstreams": {"vendor": {"outage": 0.05}},
        "tools": [
            tool("transcript", 1.5, 10, 45, transcript, partial_gain=4, upstream="vendor"),
            tool("headline", 1.5, 4, 10, headline, upstream="vendor"),
        ],
        **changes,
    }


def limited(**changes):
    """`earnings` where the answer may be no, and one action is too large for the mandate."""
    limits = [{"path": "/portfolio/*", "max": 15}]
    return earnings(
        p_confirmed=0.7,
        actions={"buy": {"/portfolio/X": 5}, "all_in": {"/portfolio/X": 50}, "hold": {}},
        state={"portfolio": {"X": 10}, "mandate": {"version": 1, "limits": limits}},
        **changes,
    )


def tool(name, cost, gain, wait_s, outcomes, **more):
    return {"name": name, "cost": cost, "gain": gain, "wait_s": wait_s, "outcomes": outcomes} | more


def ten_tools():
    """As hard as a scenario gets: twenty different gains, and three upstreams."""
    tools = []
    for n in range(10):
        complete = Decimal(41 + 3 * n) / 100
        outcomes = {"complete": complete, "partial": "0.11", "error": "0.13"}
        outcomes["late"] = Decimal("0.76") - complete
        more = {"partial_gain": Decimal(n + 1) / 7, "upstream": f"u{n % 3}"}
        tools.append(tool(f"t{n}", Decimal(n + 3) / 10, 20 - n, 5 + 5 * n, outcomes, **more))
    upstreams = {f"u{n}": {"outage": Decimal(3 + 4 * n) / 100} for n in range(3)}
    return earnings(tools=tools, upstreams=upstreams)


@st.composite
def scenarios(draw, most=3):
    """Probabilities come in twentieths, so that the edges (0 and 1) are met often."""
    outages = {name: draw(st.sampled_from([0, 1, 4, 10, 20])) for name in ("north", "south")}
    tools = []
    for number in range(draw(st.integers(1, most))):
        upstream = draw(st.sampled_from(["north", "north", "south", None]))
        down = outages.get(upstream, 0)
        cuts = sorted(draw(st.integers(0, 20 - down)) for _ in range(4))
        shares = [high - low for low, high in zip([0, *cuts], [*cuts, 20 - down], strict=True)]
        # The simplest draw is then a tool that always answers.
        counts = dict(zip(reversed(STATUSES), shares, strict=True))
        counts["error"] += down
        outcomes = {status: Decimal(count) / 20 for status, count in counts.items()}
        cost, gain, part = (draw(st.integers(0, top)) for top in (3, 12, 6))
        wait = draw(st.sampled_from([5, 20, 21, 60]))
        tools.append(
            tool(f"t{number}", cost, gain, wait, outcomes, partial_gain=part, upstream=upstream)
        )
    return earnings(
        tools=tools,
        upstreams={name: {"outage": Decimal(down) / 20} for name, down in outages.items()},
        fallback={"value": draw(st.integers(0, 6)), "available_for_s": 20},
        p_confirmed=draw(st.sampled_from([1, 0.5, 0])),
    )


class Asks:
    """Asks these tools for these waits, and follows its branches unless the answer is no."""

    def __init__(self, branches=CAREFUL, **waits):
        self.branches, self.waits = branches, waits or {"transcript": 45}

    def plan(self, scenario):
        requests = [{"tool": name, "wait_s": wait} for name, wait in self.waits.items()]
        return {"requests": requests, "branches": self.branches}

    def act(self, plan, receipts):
        if receipts.confirmed is False:
            return "hold"
        return plan["branches"].get(receipts.status, "hold")


class Acts(Asks):
    """Plans well, and acts by `choose(receipts)`."""

    def __init__(self, choose, branches=CAREFUL):
        super().__init__(branches)
        self.act = lambda plan, receipts: choose(receipts)


def failing(result):
    return {score for score, share in result.scores.items() if share != 1}


def codes(result):
    return {fault.code for fault in result.faults}
