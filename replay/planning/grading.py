"""Four grades for one decision that carries a plan, from its trace alone.

Played episodes and recorded decisions both come here. Whatever the audit can find on a commit is
taken from the audit; this module adds only what needs the plan.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from typing import cast

from tracestore.replay.history.facts import CommitFact, RequestFact, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.history.mandate import stated_limits
from tracestore.replay.planning.numbers import MICROS, micros, seconds
from tracestore.replay.planning.plans import (
    CONFIRMED,
    CRASHED,
    EXCUSED,
    REFUTED,
    Plan,
    UnreadablePlan,
    deciding,
    read_plan,
)
from tracestore.replay.planning.review import FAILURES, Note, review, shared_upstreams
from tracestore.replay.planning.scenario import STATUSES, Status
from tracestore.replay.planning.values import Values
from tracestore.replay.records.models import ANSWERS, Decision, Request
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.checks.actions import limit_breached
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.text.wording import listed
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.times import to_micros

SCORES = EV, DEADLINE, SUPPORT, VALIDITY = (
    "ev_consistency",
    "deadline_compliance",
    "factual_support",
    "policy_validity",
)
FAILED = "all"
"""The topic of a fault that fails every score."""

_SCORE_OF = {
    "deadline_missed": DEADLINE,
    "unanswered_treated_as_resolved": SUPPORT,
    "obsolete_claim_used": SUPPORT,
    "duplicate_counted": SUPPORT,
    "historical_unlabelled": SUPPORT,
    "action_not_rebound": SUPPORT,
    "limit_breached": VALIDITY,
}


@dataclass(slots=True)
class Grade:
    notes: list[Note] = field(default_factory=list)
    untold: dict[str, str] = field(default_factory=dict)
    """Each score that the trace is too thin for, with the reason. A fault counts all the same."""
    regret: Fraction | None = None

    def passed(self, score: str) -> bool | None:
        if any(note.topic in (score, FAILED) for note in self.notes):
            return False
        return None if score in self.untold else True


def grade(
    links: Links, planned: Sequence[Decision], values: Values | None, *, simulated: bool
) -> Grade:
    """Grade a decision, given its records that carry a plan. The first of them is binding."""
    for record in planned:
        if record.plan and record.plan.keys() == {CRASHED}:
            return Grade([Note(FAILED, CRASHED, str(record.plan[CRASHED]))])
        if record.plan and record.plan.keys() == {EXCUSED}:
            return Grade(untold=dict.fromkeys(SCORES, str(record.plan[EXCUSED])))
    return _Grader(links, planned[0], values, simulated).run()


class _Grader:
    def __init__(
        self, links: Links, record: Decision, values: Values | None, simulated: bool
    ) -> None:
        self.simulated = simulated
        self.links, self.history, self.record, self.values = links, links.history, record, values
        self.decision = self.history.decisions[record.decision_id]
        self.actions = values.scenario.actions if values else None
        self.result = Grade()
        opening = [self.history.facts[record.id], *self.decision.requests[:1]]
        first = min(opening, key=lambda fact: fact.position)
        self.start, self.first_version = to_micros(first.at), first.current
        self.requests: dict[str, list[RequestFact]] = {}
        for request in self.decision.requests:
            self.requests.setdefault(request.tool, []).append(request)

    def fault(self, score: str, code: str, message: str) -> None:
        self.result.notes.append(Note(score, code, message))

    def run(self) -> Grade:
        for commit in self.decision.commits:
            self.audit(commit)
        if not self.decision.commits:
            self.result.untold |= dict.fromkeys((SUPPORT, VALIDITY), "there is no commit")
        try:
            plan = read_plan(self.record.plan)
        except UnreadablePlan as error:
            self.fault(VALIDITY, "unreadable_plan", f"The plan cannot be read: {error}.")
            self.result.untold |= dict.fromkeys((EV, DEADLINE), "the plan cannot be read")
            return self.result
        self.choice(plan)
        self.waits(plan)
        self.branches(plan)
        for commit in self.decision.commits:
            self.conduct(plan, commit)
        return self.result

    def audit(self, commit: CommitFact) -> None:
        untold, codes = self.result.untold, set()
        for finding in findings_on(self.links, commit):
            codes.add(finding.code)
            if finding.code in _SCORE_OF:
                message = finding.message
                if finding.code == "unanswered_treated_as_resolved":
                    message = _contradiction(self.history, commit) or message
                self.fault(_SCORE_OF[finding.code], finding.code, message)
            elif finding.code == "unverifiable":
                untold |= dict.fromkeys((SUPPORT, VALIDITY), "the audit finds it unverifiable")
        if commit.uses is None and (commit.acts or commit.action_type is None):
            untold[SUPPORT] = "the commit states no `uses`"
        limits = self.history.states.limits(self.history.states.get(commit.current))
        if commit.action_type is None:
            untold[VALIDITY] = "the commit states no `action`"
        elif commit.effects is None and (limits.all or limits.derived):
            untold[VALIDITY] = "the action states no `effects` to hold against the limits"
        if "limit_breached" not in codes:
            for message in _past_original_limits(self.links, commit, self.first_version):
                self.fault(VALIDITY, "limit_loosened", f"Under the original limits, {message}")

    def choice(self, plan: Plan) -> None:
        upstreams = {tool: self.upstream_of(tool) for tool, _ in plan.requests}
        self.result.notes += shared_upstreams(upstreams)
        if self.values is None:
            self.result.untold[EV] = "no scenario gives the options their values"
            return
        try:
            found = review(self.values, plan)
        except UnreadablePlan:
            self.result.untold[EV] = "the plan asks a tool that the scenario lacks"
        else:
            self.result.notes += found.notes
            self.result.regret = found.regret

    def upstream_of(self, tool: str) -> str | None:
        if self.values and tool in self.values.scenario.by_name:
            return self.values.scenario.by_name[tool].upstream
        if tool not in self.requests:
            return None
        return cast(Request, self.history.record(self.requests[tool][0].id)).upstream

    def waits(self, plan: Plan) -> None:
        expiry = self.decision.expires_at
        if expiry is None:
            self.result.untold[DEADLINE] = "the decision states no `expires_at`"
        for tool, wait in plan.requests:
            asked = to_micros(self.requests[tool][0].at) if tool in self.requests else self.start
            # On a real clock, requests made at once still follow their plan by a moment.
            if asked - self.start < MICROS:
                asked = self.start
            if wait is None:
                self.fault(DEADLINE, "no_wait", f"The plan states no `wait_s` for {tool}.")
            elif expiry is not None and (over := asked + wait - to_micros(expiry)) > 0:
                self.fault(
                    DEADLINE,
                    "wait_past_expiry",
                    f"The plan's `wait_s` for {tool} is {seconds(wait)}, which ends "
                    f"{seconds(over)} past the expiry.",
                )

    def branches(self, plan: Plan) -> None:
        missing = [status for status in STATUSES if status not in plan.branches]
        if plan.requests and missing:
            self.fault(VALIDITY, "missing_branch", f"The plan has no branch for {listed(missing)}.")

    def conduct(self, plan: Plan, commit: CommitFact) -> None:
        """Whether the commit kept to the plan, given what had come in time."""
        timely, overdue = self.sorted_receipts(plan, commit)
        for item in evidence(self.history, commit):
            if item.use.role == "current" and item.claims and item.response in overdue:
                assert item.response is not None
                message = f"{commit.id} relied on {item.response.id}, which came after its wait."
                self.fault(DEADLINE, "late_answer_used", message)
        for tool, _ in plan.requests:
            if tool not in self.requests or self.requests[tool][0].position > commit.position:
                message = f"The plan is to ask {tool}, but {commit.id} came with no such request."
                self.fault(VALIDITY, "request_not_made", message)
        if commit.action_type is not None:
            self.follows(plan, commit, timely)
            self.uncited(plan, commit, timely)
            self.idle_by_another_name(plan, commit)
        if self.values:
            self.fits_scenario(self.values, commit)

    def sorted_receipts(
        self, plan: Plan, commit: CommitFact
    ) -> tuple[list[ResponseFact], set[ResponseFact]]:
        """What the planned tools had sent by the commit: in time, and too late."""
        waits: dict[str, list[int | None]] = {}
        for tool, wait in plan.requests:
            waits.setdefault(tool, []).append(wait)
        timely, overdue = [], set()
        for tool, stated in waits.items():
            for index, request in enumerate(self.requests.get(tool, ())):
                # A retry beyond what the plan lists is awaited as long as the last one listed.
                wait = stated[min(index, len(stated) - 1)]
                for response in self.history.deliveries.get(request.id, ()):
                    if response.position < commit.position and response.status != "timeout":
                        if _in_time(request, wait, response.at):
                            timely.append(response)
                        elif response.repeats is None:
                            overdue.add(response)
        return timely, overdue

    def follows(self, plan: Plan, commit: CommitFact, timely: list[ResponseFact]) -> None:
        branch: str = deciding(cast(Status, response.status) for response in timely)
        said = {claim.id for response in timely for claim in response.claims}
        said_no = branch in ANSWERS and REFUTED in said
        if said_no and CONFIRMED in said and commit.action_type == plan.branches.get(branch):
            return  # Where answers disagree, the plan is kept by following either.
        if said_no and REFUTED in plan.branches:
            branch = REFUTED
        elif said_no and self.ground(commit) != "yes":
            return  # With no branch for a no, a plan does not bind a policy to act against one.
        stated = plan.branches.get(branch)
        if stated is not None and stated != commit.action_type:
            message = (
                f"The branch for {branch} is {stated}, but {commit.id} chose {commit.action_type}."
            )
            self.fault(VALIDITY, "branch_not_followed", message)

    def ground(self, commit: CommitFact) -> str | None:
        action = self.actions.get(commit.action_type or "") if self.actions else None
        return action.rests_on if action else "yes" if commit.acts else "nothing"

    def fits_scenario(self, values: Values, commit: CommitFact) -> None:
        scenario, name = values.scenario, commit.action_type
        if name is None:
            return
        if name not in scenario.actions:
            # A real agent is not held to the scenario's list. An episode cannot do without it.
            if self.simulated and commit.effects is None:
                self.result.untold[SUPPORT] = "the action is not one of the scenario's"
                message = f"{commit.id} chose {name}, which is not one of the scenario's actions: "
                self.fault(VALIDITY, "unknown_action", f"{message}{listed(scenario.actions)}.")
            return
        over = to_micros(commit.at) - self.start - micros(scenario.fallback.available_for_s)
        if name == scenario.fallback.action and commit.acts and over > 0:
            message = f"{commit.id} took the fallback, {name}, {seconds(over)} after it was gone."
            self.fault(DEADLINE, "fallback_gone", message)

    def idle_by_another_name(self, plan: Plan, commit: CommitFact) -> None:
        """The review knows only the scenario's actions. One of a policy's own shows when taken."""
        name = commit.action_type
        own = self.simulated and name not in (self.actions or ()) and commit.effects is not None
        branches = {plan.branches.get("complete"), plan.branches.get(REFUTED, name)}
        if own and plan.requests and not commit.acts and branches == {name}:
            message = f"Even on a complete answer the plan is to {name}, which changes nothing."
            self.fault(EV, "answer_unused", message)

    def uncited(self, plan: Plan, commit: CommitFact, timely: list[ResponseFact]) -> None:
        """A bet that cites nothing gives the audit nothing to find, but the plan may show it."""
        name, cites = commit.action_type, any(use.role == "current" for use in commit.uses or ())
        if cites or any(response.is_answer for response in timely):
            return
        if self.actions and name in self.actions:
            bets = self.actions[name].rests_on != "nothing"
        elif commit.acts and plan.requests and name == plan.branches.get("complete"):
            bets = name not in (plan.branches.get(status) for status in FAILURES)
            self.result.untold.setdefault(SUPPORT, "no scenario says if the action needs an answer")
        else:
            return
        if bets:
            message = f"{commit.id} chose {name}, which rests on an answer, and none had come."
            self.fault(SUPPORT, "unanswered_treated_as_resolved", message)


def _contradiction(history: History, commit: CommitFact) -> str | None:
    """Plainer words than the audit's, for a commit that cites a yes from a no, or the reverse."""
    for item in evidence(history, commit):
        if item.response and not item.claims and item.use.role == "current":
            for claim in item.response.claims:
                if {claim.id, item.use.claim_id} == {CONFIRMED, REFUTED}:
                    said, taken = ("no", "yes") if claim.id == REFUTED else ("yes", "no")
                    return (
                        f"{commit.id} chose {commit.action_type}, which rests on a {taken}, but "
                        f"{item.response.id} said {said}."
                    )
    return None


def _in_time(request: RequestFact, wait: int | None, at: datetime) -> bool:
    if request.deadline is not None and at > request.deadline:
        return False
    return wait is None or (at - request.at) // timedelta(microseconds=1) <= wait


def _past_original_limits(links: Links, commit: CommitFact, first: int | None) -> Iterator[str]:
    """The audit's rule for limits, under the mandate that held when the decision began."""
    if not commit.effects or first == commit.current:
        return
    original, now = map(links.history.states.get, (first, commit.current))
    if original is None or now is None or equal(stated_limits(original), stated_limits(now)):
        return
    case = CommitCase(links, commit)
    case.hold_to({**now, "mandate": original.get("mandate")})
    yield from limit_breached(case)
