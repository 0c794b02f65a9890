"""What a claim says of itself: when its source was read, and the ranges in which it holds."""

from datetime import timedelta

from tracestore.replay.history.facts import ClaimFact, Fact, Pointers, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.mandate import Limit
from tracestore.replay.records.models import Claim
from tracestore.replay.rules.staleness import Drift, drift
from tracestore.replay.text.wording import duration
from tracestore.replay.values.amounts import amount, held
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import MISSING, moved, value_at
from tracestore.replay.values.times import format_time

CLOCK_SKEW = timedelta(minutes=1)
"""How far a source's clock may run ahead of the agent's."""


def stated(history: History, claim: ClaimFact, response: ResponseFact) -> Claim | None:
    """The claim as its record has it, with its text and value. An opaque answer has none."""
    record = history.record(response.id)
    assert record.kind == "response"
    return next((one for one in record.claims or () if one.id == claim.id), None)


def ahead(history: History, claim: ClaimFact, response: ResponseFact) -> str | None:
    """A clause that says so, if the claim's source is dated later than its arrival can allow."""
    if claim.source_at is None or response.id in history.inferred:
        return None
    lead = claim.source_at - history.clock(response)
    if lead <= CLOCK_SKEW:
        return None
    return f"its source is dated {format_time(claim.source_at)}, {duration(lead)} after it arrived"


def age(history: History, claim: ClaimFact, response: ResponseFact, now: Fact) -> timedelta | None:
    """The time since the claim's source was read, or else since it first arrived."""
    if claim.source_at is None:
        return history.elapsed(response.repeats or response, now)
    return None if now.id in history.inferred else history.clock(now, response) - claim.source_at


def too_old(history: History, claim: ClaimFact, response: ResponseFact, now: Fact) -> str | None:
    """A clause that says so, if the claim is older than the run allows for its type."""
    most, old = dict(now.settings.max_age).get(claim.type), age(history, claim, response, now)
    if most is None or old is None or old.total_seconds() <= float(most):
        return None
    allowed = duration(timedelta(seconds=float(most)))
    return f"it was {duration(old)} old, and the greatest age of such a claim is {allowed}"


def cached(
    history: History, claim: ClaimFact, response: ResponseFact, now: Fact, masked: Pointers
) -> Drift | None:
    """What has changed, of the claim's own dependencies, since its source was read.

    A time before the first state, or an echoed version that the log lacks, proves nothing.
    """
    versions = [response.echo[1]] if response.echo else []
    if claim.source_at is not None and response.id not in history.inferred:
        versions.append(history.version_at(claim.source_at))
    for version in versions:
        if version in history.states.facts and version != now.current:
            found = drift(history, claim.depends_on or (), version, now, None, masked)
            if found.changed == "yes":
                return None if _is_borne_out(history, claim, response, now) else found
    return None


def _is_borne_out(history: History, claim: ClaimFact, response: ResponseFact, now: Fact) -> bool:
    """Whether it observes one value, and gives the one that the state holds."""
    if claim.type != "observation" or claim.depends_on is None or len(claim.depends_on) != 1:
        return False
    said = stated(history, claim, response)
    if said is None or said.value is None:
        return False
    value = value_at(history.states.get(now.current), claim.depends_on[0])
    number = amount(said.value)
    return equal(said.value, value) or (number is not None and number == held(value))


def in_range(
    history: History, claim: ClaimFact, bound: int | None, now: Fact
) -> tuple[Pointers, str | None]:
    """The pointers that are inside the claim's ranges, and a clause on the first that is not.

    A value that is no amount is neither, so a change there counts as any other does.
    """
    state = history.states.get(now.current)
    inside: dict[str, bool] = {}
    for span in claim.holds_while if state is not None else ():
        found = [
            *moved(span.path, MISSING, state),
            *moved(span.path, history.states.get(bound), {}),
        ]
        for pointer in dict.fromkeys(one[0] for one in found) or _unheld(span, state):
            if (number := held(value_at(state, pointer))) is not None:
                if span.broken_by(number):
                    return (
                        (),
                        f"it holds only while {range_text(span)}, and {pointer} is {number:f}",
                    )
                inside[pointer] = True
    return tuple(inside), None


def _unheld(span: Limit, state: object) -> list[str]:
    """A position that is not held yet is 0, if the state has the place for it."""
    parent, _, name = span.path.rpartition("/")
    return [span.path] if name != "*" and type(value_at(state, parent)) is dict else []


def range_text(span: Limit) -> str:
    if span.min is not None and span.max is not None:
        return f"{span.path} is from {span.min:f} to {span.max:f}"
    if span.min is not None:
        return f"{span.path} is at least {span.min:f}"
    return f"{span.path} is {'any amount' if span.max is None else f'at most {span.max:f}'}"
