"""Tools' status distributions, fitted on earlier receipts and assessed on later ones."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from math import prod

from tracestore.replay.planning.numbers import MICROS, EstimatedRate, decimal, micros, rate
from tracestore.replay.planning.receipts import Ended, Past, PastReceipts
from tracestore.replay.planning.scenario import MAX_TOOLS, STATUSES, Scenario, Status
from tracestore.replay.records.models import ANSWERS
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import Json

FEWEST_TO_FIT = 20
FEWEST_TO_ASSESS = 10
_PLACES = 4


@dataclass(frozen=True, slots=True)
class HoldoutScore:
    """How some probabilities did on the held-out receipts. For both figures, lower is better."""

    predicted: dict[Status, float]
    brier: float
    """From 0 to 2: the mean over receipts of the squared error, summed over the statuses."""
    calibration_error: float
    """From 0 to 1: the share of probability that would have to move to match what happened."""


@dataclass(frozen=True, slots=True)
class ToolEstimate:
    """A figure that has too few receipts behind it is None, and `notes` says so."""

    tool: str
    notes: list[str]
    upstream: str | None = None
    cost: Decimal | None = None
    wait_s: Decimal | None = None
    fitted_on: int = 0
    held_out: int = 0
    in_flight: int = 0
    outcomes: dict[Status, EstimatedRate] | None = None
    observed: dict[Status, EstimatedRate] | None = None
    """The statuses of the held-out receipts."""
    fitted: HoldoutScore | None = None
    given: HoldoutScore | None = None
    """How the user's own probabilities did."""


@dataclass(frozen=True, slots=True)
class UpstreamEstimate:
    """From the decisions that asked two or more of an upstream's tools."""

    upstream: str
    tools: list[str]
    decisions: int
    notes: list[str]
    joint_failure: EstimatedRate | None = None
    """How often none of those asked gave an answer in time."""
    if_independent: float | None = None
    """What that would be if they failed apart."""
    joint_error: EstimatedRate | None = None
    """How often all of them gave `error`."""
    outage: float | None = None
    """The outage that accounts for `joint_error`, beyond errors that meet by chance."""


@dataclass(frozen=True, slots=True)
class ScenarioEstimate:
    tools: list[ToolEstimate]
    upstreams: list[UpstreamEstimate]
    scenario: dict[str, Json] | None
    """A scenario with `null` for what receipts cannot tell. None if no tool has a figure."""


def estimate(
    receipts: PastReceipts,
    waits: Mapping[str, Fraction | None],
    holdout: float,
    given: Scenario | None,
) -> ScenarioEstimate:
    """Estimate each tool in `waits`. None stands for the wait that its requests mostly allow."""
    tools, fitted = [], {}
    for name, wait_s in waits.items():
        past = receipts.tools.get(name, Past())
        if wait_s is None and past.deadlines:
            wait_s = Fraction(past.deadlines.most_common(1)[0][0], 1000)
        tool, fitted[name] = _tool(name, past, wait_s, receipts.now, holdout)
        if given and name in given.by_name and tool.observed:
            own = {status: float(share) for status, share in given.by_name[name].outcomes}
            tool = replace(tool, given=_assess({s: own[s] for s in STATUSES}, tool.observed))
        tools.append(tool)
    served: dict[str, list[ToolEstimate]] = {}
    for tool in tools:
        if tool.upstream is not None and tool.outcomes:
            served.setdefault(tool.upstream, []).append(tool)
    upstreams = [_upstream(name, on, fitted) for name, on in served.items() if len(on) > 1]
    return ScenarioEstimate(tools, upstreams, _scenario(tools, upstreams))


def _tool(
    name: str, past: Past, wait_s: Fraction | None, now: int, holdout: float
) -> tuple[ToolEstimate, list[Ended]]:
    notes = []
    if past.untimed:
        notes.append(f"Left out {counted(past.untimed, 'request')} with times made up on import.")
    if wait_s is None:
        why = "No request states a `deadline`: pass --wait." if past.asked else "Too few receipts."
        return ToolEstimate(name, [*notes, why]), []
    ended, in_flight, unwatched = past.ended(micros(wait_s), now)
    if unwatched:
        notes.append(
            f"Left out as in flight: {counted(unwatched, 'older request')} whose agent stopped "
            "recording within the wait. If no answer ever came, the figures flatter the tool."
        )
    split = len(ended) - round(len(ended) * holdout)
    earlier, later = ended[:split], ended[split:]
    outcomes = _rates(earlier) if len(earlier) >= FEWEST_TO_FIT else None
    observed = _rates(later) if len(later) >= FEWEST_TO_ASSESS else None
    if outcomes is None:
        notes.append(f"Too few receipts to fit on: {len(earlier)}, and it takes {FEWEST_TO_FIT}.")
    if observed is None and holdout:
        notes.append(f"Too few receipts held out: {len(later)}, and it takes {FEWEST_TO_ASSESS}.")
    if len(past.upstreams) > 1:
        notes.append(f"Its requests name {len(past.upstreams)} upstreams. The commonest is taken.")
    predicted = {status: share.p for status, share in (outcomes or {}).items()}
    return ToolEstimate(
        name,
        notes,
        past.upstreams.most_common(1)[0][0] if past.upstreams else None,
        decimal(round(past.spent / past.priced, 12)) if past.priced else None,
        decimal(Fraction(micros(wait_s), MICROS)),
        len(earlier),
        len(later),
        in_flight,
        outcomes,
        observed,
        _assess(predicted, observed) if predicted and observed else None,
    ), earlier


def _rates(ended: list[Ended]) -> dict[Status, EstimatedRate]:
    counts = Counter(request.status for request in ended)
    return {status: rate(counts[status], len(ended)) for status in STATUSES}


def _assess(predicted: dict[Status, float], observed: dict[Status, EstimatedRate]) -> HoldoutScore:
    pairs = [(predicted[status], observed[status].p) for status in STATUSES]
    brier = sum(seen * (1 - said) ** 2 + (1 - seen) * said**2 for said, seen in pairs)
    return HoldoutScore(predicted, brier, sum(abs(said - seen) for said, seen in pairs) / 2)


def _upstream(
    name: str, tools: list[ToolEstimate], fitted: Mapping[str, list[Ended]]
) -> UpstreamEstimate:
    occasions: dict[int, dict[str, Status]] = {}
    for tool in tools:
        for _, occasion, status in fitted[tool.tool]:
            # A retry is a second chance, which the scenario's options do not have.
            occasions.setdefault(occasion, {}).setdefault(tool.tool, status)
    together = [statuses for statuses in occasions.values() if len(statuses) > 1]
    names, count = [tool.tool for tool in tools], len(together)
    if count < FEWEST_TO_FIT:
        note = f"Too few decisions asked two of its tools: {count}, and it takes {FEWEST_TO_FIT}."
        return UpstreamEstimate(name, names, count, [note])
    failed = sum(all(s not in ANSWERS for s in statuses.values()) for statuses in together)
    errors = sum(set(statuses.values()) == {"error"} for statuses in together)
    shares = {tool.tool: tool.outcomes for tool in tools if tool.outcomes}
    mixes = Counter(tuple(statuses) for statuses in together)
    fails = {tool: 1 - own["complete"].p - own["partial"].p for tool, own in shares.items()}
    apart = sum(times * prod(fails[tool] for tool in mix) for mix, times in mixes.items()) / count
    outage = _outage({tool: own["error"].p for tool, own in shares.items()}, mixes, errors)
    joint = rate(failed, count), apart, rate(errors, count), outage
    return UpstreamEstimate(name, names, count, [], *joint)


def _outage(errors: dict[str, float], mixes: Counter[tuple[str, ...]], joint: int) -> float:
    """The outage at which as many decisions would see only errors as did, found by bisection."""
    low, high = 0.0, min(errors.values())
    for _ in range(40):
        outage = (low + high) / 2
        own = {tool: (error - outage) / (1 - outage) for tool, error in errors.items()}
        expected = sum(
            times * (outage + (1 - outage) * prod(own[tool] for tool in mix))
            for mix, times in mixes.items()
        )
        low, high = (outage, high) if expected < joint else (low, outage)
    return round(low, 9)


def _scenario(tools: list[ToolEstimate], upstreams: list[UpstreamEstimate]) -> Json:
    known = sorted((tool for tool in tools if tool.outcomes), key=lambda tool: -tool.fitted_on)
    drafts = list(_drafts(known[:MAX_TOOLS]))
    if not drafts:
        return None
    outages = {one.upstream: one.outage for one in upstreams}
    served: dict[str, Json] = {}
    for name in filter(None, dict.fromkeys(draft["upstream"] for draft in drafts)):
        # Under a lone tool, an outage cannot be told from its own errors, and changes no value.
        outage = outages.get(name, 0.0)
        errors = [draft["outcomes"]["error"] for draft in drafts if draft["upstream"] == name]
        served[name] = {"outage": None if outage is None else min(_rounded(outage), *errors)}
    return {
        "name": "estimated",
        "expires_after_s": None,
        "fallback": {"value": None, "available_for_s": None},
        "upstreams": served,
        "tools": drafts,
    }


def _drafts(tools: list[ToolEstimate]) -> Iterator[dict[str, Json]]:
    for tool in tools:
        shares = {status: _rounded(share.p) for status, share in (tool.outcomes or {}).items()}
        shares[max(shares, key=shares.__getitem__)] += 1 - sum(shares.values())
        yield {
            "name": tool.tool,
            "cost": tool.cost,
            "gain": None,
            "wait_s": tool.wait_s,
            "upstream": tool.upstream,
            "outcomes": shares,
        }


def _rounded(share: float) -> Decimal:
    return decimal(round(Fraction(share), _PLACES))
