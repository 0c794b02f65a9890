"""The cause of an incident, in one sentence."""

from collections.abc import Sequence
from decimal import Decimal

from tracestore.replay.history.facts import CommitFact, RequestFact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.admission import admit_claim
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.checks import commits, states
from tracestore.replay.rules.findings import Finding
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import EXACT, amount
from tracestore.replay.values.comparison import Change, equal
from tracestore.replay.values.pointers import value_at

_OTHER_CAUSES = (
    commits.duplicate_counted,
    commits.unanswered_treated_as_resolved,
    commits.action_not_rebound,
    commits.deadline_missed,
)
"""What else can lead a commit astray than a stale claim, the most telling first."""
_VERSIONS_BACK = 16


def headline(links: Links, findings: Sequence[Finding]) -> str:
    """One sentence that states the cause of the incident to which `findings` belong."""
    history = links.history
    root = history.facts[findings[0].incident or findings[0].record_id]
    if isinstance(root, CommitFact):
        return _bad_commit(links, root, findings)
    if isinstance(root, StateFact):
        return _bad_state(links, root)
    return f"In {history.agent}, {findings_on(links, root)[0].message}"


def _bad_commit(links: Links, commit: CommitFact, findings: Sequence[Finding]) -> str:
    case, agent = commits.CommitCase(links.history, commit), links.history.agent
    others = (text.removeprefix(commit.id)[1:-1] for rule in _OTHER_CAUSES for text in rule(case))
    cause, changes = _stale_claim(case) or (next(others, None), [])
    for pointer, held, total, how in commits.breaches(case):
        verb = _verb(links, commit, pointer, EXACT.subtract(total, held))
        named = [(one.path, amount(one.after)) for one in changes] == [(pointer, held)]
        what = "that" if named else f"{pointer} from {held:f}"
        harm = f"its {commit.action_type} {verb} {what} to {total:f}, {how}"
        link = "so" if any(one.path == pointer for one in changes) else "and"
        return f"{agent} {cause}, {link} {harm}." if cause else f"{agent} overran a limit: {harm}."
    for finding in findings:
        if state := links.history.find(finding.record_id, StateFact):
            for pointer, total, how in states.new_breaches(states.StateCase(links, state)):
                return f"{agent} {cause}, and {pointer} ended at {total:f}, {how}."
    return f"{agent} {cause}."


def _verb(links: Links, commit: CommitFact, pointer: str, effect: Decimal) -> str:
    """What the action did, as far as its fills bear that out."""
    if links.filled(commit).get(pointer) == effect:
        return "took"
    return "would have taken" if links.execution(commit) == "blocked" else "set out to take"


def _stale_claim(case: commits.CommitCase) -> tuple[str, list[Change]] | None:
    """A clause on the first stale claim that was relied on, and what changed under it."""
    history = case.history
    for (response, claim), disposition in case.cited.items():
        request = history.find(response.request_id, RequestFact)
        if request is None or disposition not in ("recompute", "refresh"):
            continue
        record = history.record(response.id)
        assert record.kind == "response"
        named = (one for one in record.claims or () if one.id == claim.id)
        text = next((one.text for one in named), None)
        relied = f"relied on {shown(text, 120) if text else 'an answer'} from {request.tool}"
        admission = admit_claim(history, claim, response, case.commit)
        if len(admission.changes) != 1:
            return f"{relied}, but {admission.reason}", admission.changes
        [change] = admission.changes
        went = f"{change.path} had gone from {shown(change.before)} to {shown(change.after)}"
        return f"{relied}, but {went} since it asked", [change]
    return None


def _bad_state(links: Links, fact: StateFact) -> str:
    case, agent = states.StateCase(links, fact), links.history.agent
    unreconciled = next(states.unreconciled_change(case), None)
    if unreconciled is None:
        return f"In {agent}, {next(states.state_over_limit(case))}"
    source = written_from(links, fact)
    if source is None:
        return f"In {agent}, {unreconciled}"
    return (
        f"{agent} seems to have written version {fact.version} from the outdated version {source}, "
        f"which undid the changes in between: {unreconciled}"
    )


def written_from(links: Links, fact: StateFact) -> int | None:
    """For an unreconciled state, an older version from which it would reconcile, if one is near.

    That is the mark of a writer that read a state, and saved it after others had moved on.
    """
    case, versions = states.StateCase(links, fact), links.history.states
    if (mismatch := next(states.mismatches(case), None)) is None:
        return None
    pointer = mismatch[0]
    wrong = value_at(case.before, pointer)
    for _ in range(_VERSIONS_BACK):
        if case.previous is None:
            break
        case.previous = versions.predecessor(case.previous)
        case.before = versions.get(case.previous)
        differs = case.before is not None and not equal(value_at(case.before, pointer), wrong)
        if differs and not any(states.mismatches(case)):
            return case.previous
    return None
