"""The cause of an incident, in one sentence."""

from collections.abc import Sequence
from decimal import Decimal

from tracestore.replay.explain.aftermath import aftermath
from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    StateFact,
)
from tracestore.replay.history.links import Links
from tracestore.replay.rules import sources
from tracestore.replay.rules.admission import STALE, ClaimAdmission, admit_claim, rule_on
from tracestore.replay.rules.cases import CommitCase, StateCase
from tracestore.replay.rules.checks import states
from tracestore.replay.rules.checks.declared import SEVERITIES
from tracestore.replay.rules.exposure import Breach
from tracestore.replay.rules.findings import Finding
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import EXACT, amount, same_sign
from tracestore.replay.values.comparison import Change, equal
from tracestore.replay.values.pointers import matches, value_at

_VERSIONS_BACK = 16


def headline(links: Links, findings: Sequence[Finding]) -> str:
    """The cause of the incident to which `findings` belong.

    Every number in it is one that the log holds, or is marked "would have". A finding that has no
    wording of its own here is told by its message.
    """
    history = links.history
    root = history.facts[findings[0].incident or findings[0].record_id]
    own = [one for one in findings if one.record_id == root.id]
    own.sort(key=lambda one: (one.severity != "error", SEVERITIES.get(one.code) != "error"))
    if isinstance(root, CommitFact):
        return _bad_commit(CommitCase(links, root), own, findings)
    if isinstance(root, StateFact) and (source := written_from(links, root)) is not None:
        return (
            f"{history.agent} seems to have written version {root.version} from the outdated "
            f"version {source}, which undid the changes in between: {_first(own[0])}"
        )
    told = f"In {history.agent}, {_first(own[0])}"
    if isinstance(root, StateFact) and own[0].code == "state_over_limit":
        return f"{told.removesuffix('.')}{_unforeseen(links, root)}."
    return told


def _unforeseen(links: Links, state: StateFact) -> str:
    """A clause on how a fill that `state` books got past the limits, if that can be told."""
    for fill in links.booked(state):
        report = links.report(fill)
        if report.target:
            return f"; fill {fill.fill_id} was {fill.status}"
        if report.order and report.after:
            return f"; order {report.order.id} was filled after {report.after} had closed it"
        if report.order and (by := report.order.enlarged_by):
            return f"; order {report.order.id} had been made larger by {by}, unchecked"
    return ""


def _first(finding: Finding) -> str:
    """The message up to the end of its first instance, fit to stand in mid-sentence."""
    text = finding.message
    if finding.code in ("unreconciled_change", "state_over_limit"):
        text = text.partition(". /")[0].removesuffix(".") + "."
    first = text.partition(" ")[0]
    return text[0].lower() + text[1:] if first in ("The", "Cannot") else text


def _bad_commit(case: CommitCase, own: list[Finding], findings: Sequence[Finding]) -> str:
    agent, commit = case.history.agent, case.fact
    cause, changes = _stale_claim(case) or (_other_cause(case, own), [])
    refused = "; the gate refused it" if type(commit) is RefusalFact else ""
    if case.breaches:
        changed = {change.path for change in changes}
        breach = next((one for one in case.breaches if one.pointer in changed), case.breaches[0])
        harm = _harm(case, breach, changes)
        if breach.pending:
            placed = f"{_placed(case, breach)} while {listed(breach.pending_text(past=True))}"
            return f"{agent} {f'{cause}, and ' if cause else ''}{placed}, so {harm}."
        if cause is None:
            return f"{agent} {'was about to overrun' if refused else 'overran'} a limit: {harm}."
        return f"{agent} {cause}, {'so' if breach.pointer in changed else 'and'} {harm}."
    if cause is None:
        return f"In {agent}, {_first(own[0]).removesuffix('.')}{refused}."
    for finding in findings:
        if state := case.history.find(finding.record_id, StateFact):
            for pointer, total, how in states.new_breaches(StateCase(case.links, state)):
                return f"{agent} {cause}, and {pointer} ended at {total:f}, {how}."
    return (
        f"{agent} {cause}{refused and '; the gate refused its '}{refused and commit.action_type}."
    )


def _placed(case: CommitCase, breach: Breach) -> str:
    commit = case.fact
    effects = dict(commit.effects or ())
    place = f" at {breach.pointer}" if len(effects) > 1 else ""
    order = f"an order for {Decimal(effects[breach.pointer]):+f}{place}"
    return f"tried {order}" if type(commit) is RefusalFact else f"placed {order} ({commit.id})"


def _other_cause(case: CommitCase, own: list[Finding]) -> str | None:
    """The first error besides a breach, as a clause whose subject is the agent."""
    commit = case.fact
    for finding in own:
        if finding.code != "limit_breached" and SEVERITIES.get(finding.code) == "error":
            subject, _, rest = finding.message.partition(" ")
            if finding.message.startswith(f"{commit.id} "):
                subject, rest = commit.id, finding.message.removeprefix(f"{commit.id} ")
            elif type(commit) is not RefusalFact or not subject.startswith(commit.decision.id):
                return f"broke the rule {finding.code} ({finding.message.removesuffix('.')})"
            return rest.partition(f". {subject} ")[0].removesuffix(".")
    return None


def _harm(case: CommitCase, breach: Breach, changes: list[Change]) -> str:
    commit, after = case.fact, aftermath(case.links, case.fact, breach)
    total = f"{breach.total:f}, {breach.how}"
    if breach.limit.per_order:
        verb = "moved" if after.came_true else "would have moved"
        harm = f"its {commit.action_type} {verb} {breach.subject} by {total} for one order"
    else:
        named = [(one.path, amount(one.after)) for one in changes] == [
            (breach.subject, breach.held)
        ]
        what = "that" if named and not breach.pending else f"{breach.subject} from {breach.held:f}"
        if breach.pending and not same_sign(
            EXACT.subtract(breach.total, breach.held), breach.effect
        ):
            what = breach.subject  # What was pending went the other way, so "from" would mislead.
        who = "together they" if breach.pending else f"its {commit.action_type}"
        harm = f"{who} {'took' if after.came_true else 'would have taken'} {what} to {total}"
    if after.came_true:
        return harm
    if after.ended is None:
        stayed = after.blocked and not breach.pending and not breach.limit.per_order
        return (
            f"{harm}; {after.fate}" + f", and {breach.subject} stayed at {breach.held:f}" * stayed
        )
    lacking = f" in a state that lacked {listed(after.lacking)}" if after.lacking else ""
    return f"{harm}; {after.fate}, and {breach.subject} ended at {after.ended:f}{lacking}"


def _stale_claim(case: CommitCase) -> tuple[str, list[Change]] | None:
    """A clause on the stale claim that did the most harm, and what changed under it."""
    history = case.history
    stale = [
        (response, claim, admit_claim(history, claim, response, case.fact))
        for (response, claim), disposition in case.cited.items()
        if disposition in STALE
    ]
    if not stale:
        return None
    response, claim, admission = max(stale, key=lambda one: _blame(case, one[2]))
    if case.fact.prompt:
        results = dict.fromkeys(_result(case, one) for one in (response, *(s[0] for s in stale)))
        first, *others = results
        also = f" (and on {listed(others, 3)}, also stale)" if others else ""
        return f"relied on {first}{also}, but {admission.reason}", admission.changes
    relied = f"relied on {_told(case, response, claim)}"
    if len(admission.changes) != 1 or rule_on(history, claim, response, case.fact)[1] == "range":
        return f"{relied}, but {admission.reason}", admission.changes
    [change] = admission.changes
    went = f"{change.path} had gone from {shown(change.before)} to {shown(change.after)}"
    cached = rule_on(history, claim, response, case.fact)[1] == "cached"
    return f"{relied}, but {went} since {'its source was read' if cached else 'it asked'}", [change]


def _result(case: CommitCase, response: ResponseFact) -> str:
    request = case.history.find(response.request_id, RequestFact)
    assert request is not None
    return f"the result {response.id} from {request.tool}"


def _told(case: CommitCase, response: ResponseFact, claim: ClaimFact) -> str:
    said = sources.stated(case.history, claim, response)
    request = case.history.find(response.request_id, RequestFact)
    assert request is not None
    return f"{shown(said.text, 120) if said and said.text else 'an answer'} from {request.tool}"


def _blame(case: CommitCase, claim: ClaimAdmission) -> tuple[bool, bool, bool, bool]:
    """How near a stale claim lies to the harm: to a broken limit, then to what was traded."""
    paths = [change.path for change in claim.changes]
    broken = any(
        path in (breach.pointer, breach.limit.price_pointer(breach.pointer))
        or (breach.limit.total is not None and matches(breach.limit.path, path, case.state))
        for breach in case.breaches
        for path in paths
    )
    cut = bool(case.breaches) and any(path.startswith("/mandate") for path in paths)
    traded = any(pointer in paths for pointer, _ in case.fact.effects or ())
    return broken, cut, traded, claim.type == "conclusion"


def written_from(links: Links, fact: StateFact) -> int | None:
    """For an unreconciled state, an older version from which it would reconcile, if one is near.

    That is the mark of a writer that read a state, booked its own fill, and saved it after others
    had moved on. A state that books no fill may as well be the venue's true figure.
    """
    case, versions = StateCase(links, fact), links.history.states
    if not links.booked(fact) or (mismatch := next(states.mismatches(case), None)) is None:
        return None
    pointer = mismatch[0]
    wrong = value_at(case.before, pointer)
    for _ in range(_VERSIONS_BACK):
        if case.previous is None:
            break
        case.previous = versions.predecessor(case.previous)
        reached = -1 if case.previous is None else versions.facts[case.previous].position
        links.history.looked_back.append((reached, fact.position))
        case.before = versions.get(case.previous)
        differs = case.before is not None and not equal(value_at(case.before, pointer), wrong)
        if differs and not any(states.differences(case)):
            return case.previous
    return None
