"""The planning lab's results as text. The `plan` commands import this as they run."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import floor, isclose, log10, prod

from tracestore.cli.output import print_table, say
from tracestore.replay.planning import experiment
from tracestore.replay.planning.conditions import TippingPoint
from tracestore.replay.planning.estimates import ScenarioEstimate, ToolEstimate, UpstreamEstimate
from tracestore.replay.planning.grading import SUPPORT
from tracestore.replay.planning.numbers import FEWEST_FOR_A_MEAN, EstimatedRate, figure
from tracestore.replay.planning.scenario import MAX_TOOLS, STATUSES
from tracestore.replay.planning.scores import AgentGrade, Marks
from tracestore.replay.planning.values import PlanOption, named
from tracestore.replay.text.wording import counted

_MOST_OPTIONS = 16
_SCORES = {
    "ev_consistency": "EV consistency",
    "deadline_compliance": "deadlines",
    "factual_support": "factual support",
    "policy_validity": "validity",
}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """The first `names` columns are text, and the rest are figures."""
    print_table(header, rows, right=header[names:])


def options(ranked: list[PlanOption], explain: bool) -> None:
    shown = ranked
    if not explain:
        shown = [one for rank, one in enumerate(ranked) if rank < _MOST_OPTIONS or not one.tools]
    _table(
        ["ask", "wait", "P(no gain)", "E[gain]", "- cost", "- fallback", "= value"],
        (
            [
                named(one.tools),
                f"{one.wait_s:f} s",
                *map(figure, (one.p_no_gain, one.expected_gain, one.cost, one.fallback_loss)),
                figure(one.value),
            ]
            for one in shown
        ),
    )
    if len(shown) < len(ranked):
        say(f"--explain shows all {len(ranked):,} options.")
    _shorter_waits(ranked, explain)
    say()
    alone = {one.tools[0]: float(one.p_no_gain) for one in ranked if len(one.tools) == 1}
    for one in shown if explain else shown[:4]:
        if one.tools:
            say(f"{named(one.tools)}: {_arithmetic(one)}", hang=4)
        if not isclose(apart := prod(alone[tool] for tool in one.tools), one.p_no_gain):
            chances = f"{figure(one.p_no_gain)}, against {figure(apart)} if they failed apart"
            say(f"Shared upstream: P(no gain) is {chances}.", indent=4)


def _shorter_waits(ranked: list[PlanOption], explain: bool) -> None:
    hurried = [one for one in ranked if one.best_value > one.value]
    if not hurried:
        return
    hurried.sort(key=lambda one: (-one.best_value, len(one.tools)))
    say()
    say("These are worth more with a shorter wait, which keeps the fallback:")
    _table(
        ["ask", "best value"],
        (
            [named(one.tools, one.best_waits), figure(one.best_value)]
            for one in hurried[: None if explain else _MOST_OPTIONS]
        ),
    )
    best = hurried[0] if hurried[0].best_value > ranked[0].value else ranked[0]
    asked = named(best.tools, best.best_waits)
    say(
        f"The best of all is to ask {asked}, which is worth {figure(best.best_value)}.",
        style="bold",
    )


def _arithmetic(option: PlanOption) -> str:
    gains = [
        f"{figure(chance.probability)} x {figure(chance.gain, 0)}"
        for chance in option.best_gain
        if chance.gain
    ]
    text = f"{' + '.join(gains) or 0} - {figure(option.cost, 0)}"
    if option.fallback_loss:
        fallback = option.fallback_loss / option.p_no_gain
        text += f" - {figure(option.p_no_gain)} x {figure(fallback, 0)}"
    return f"{text} = {figure(option.value)}"


def tipping_points(points: list[TippingPoint]) -> None:
    say()
    if not points:
        say("No reliability, cost or outage, changed alone, changes the best option.")
        return
    print_table(
        ["if", "now", "goes", "the best is to ask"],
        (
            [
                one.condition,
                figure(one.now),
                f"{one.direction} {figure(one.at)}",
                named(one.tools, one.waits),
            ]
            for one in points
        ),
        right=["now"],
    )


def results(played: list[experiment.PolicyResult]) -> None:
    _scores("policy", [(one.policy, one) for one in played])
    say()
    episodes = counted(played[0].episodes, "episode")
    say(f"Realised value over {played[0].policy}, paired in {episodes}:")
    _means([(one.policy, one.mean_value, one.interval) for one in played])
    if played[0].mean_payoff is not None:
        say()
        say(f"Payoff by the truth, less costs, over {played[0].policy}:")
        _means([(one.policy, one.mean_payoff, one.payoff_interval) for one in played])
    elif any(fault.score == SUPPORT for one in played for fault in one.faults):
        say(
            "These are the assumed gains, in which a wrong bet loses no more than the fallback. "
            "To see what it costs, give each action a `payoff`."
        )
    if played[0].interval is None:
        say(f"Too few episodes for an interval: it takes {FEWEST_FOR_A_MEAN}.")
    for one in played:
        _remarks(one.policy, one, "episode")


def _means(means: list[tuple[str, float | None, tuple[float, float] | None]]) -> None:
    # As many decimals as the narrowest interval needs.
    widths = [interval[1] - interval[0] for _, _, interval in means if interval]
    places = max([2, *(-floor(log10(width)) for width in widths if width)])
    rows = []
    for policy, mean, interval in means:
        ends = " to ".join(f"{end:.{places}f}" for end in interval or ())
        rows.append([policy, "-" if mean is None else f"{mean:.{places}f}", ends or "-"])
    _table(["policy", "mean", "95% interval"], rows)


def grades(graded: list[AgentGrade]) -> None:
    if not graded:
        say("No decision carries a `plan`, so nothing was graded. Record one with the decision.")
        return
    _scores("agent", [(one.agent, one) for one in graded])
    for one in graded:
        _remarks(f"{one.agent} ({counted(one.decisions, 'decision')})", one, "decision")


def _scores(subject: str, marked: list[tuple[str, Marks]]) -> None:
    _table(
        [subject, "EV consistency", "deadlines", "support", "validity", "regret"],
        (
            [
                name,
                *(_score(marks.scores[score]) for score in _SCORES),
                "-" if marks.regret is None else figure(marks.regret),
            ]
            for name, marks in marked
        ),
    )


def _score(share: float | None) -> str:
    """One fault in a million must not read as 1.000."""
    return "-" if share is None else f"{share if share == 1 else min(share, 0.999):.3f}"


def _remarks(title: str, marks: Marks, noun: str) -> None:
    remarks = [
        (f"Fails {_SCORES.get(one.score, 'all scores')}", one.count, one.first, one.message)
        for one in marks.faults
    ]
    remarks += [("Unnecessary", one.count, one.first, one.message) for one in marks.unnecessary]
    remarks += [("Fragile", one.count, one.first, one.message) for one in marks.fragile]
    if remarks or marks.ungraded:
        say()
        say(title, style="bold")
    for label, count, first, message in remarks:
        say(f"{label} in {counted(count, noun)}, first {first}: {message}", indent=2, hang=2)
    untold: dict[tuple[int, str], list[str]] = {}
    for one in marks.ungraded:
        untold.setdefault((one.count, one.reason), []).append(_SCORES[one.score])
    for (count, reason), scores in untold.items():
        what = "any score" if len(scores) == len(_SCORES) else " or ".join(scores)
        say(f"Cannot grade {what} in {counted(count, noun)}: {reason}.", indent=2, hang=2)


def sweeps(swept: list[experiment.PolicySweep]) -> None:
    for index, sweep in enumerate(swept):
        if index:
            say()
        say(f"{sweep.policy}: {_verdict(sweep)}", style="bold")
        print_table(
            [sweep.condition, "best to ask", "worth", "it asks", "regret"],
            (
                [
                    figure(point.at),
                    named(point.best, point.best_waits),
                    figure(point.best_value),
                    _asked(point),
                    "-" if point.regret is None else figure(point.regret),
                ]
                for point in sweep.points
            ),
            right=[sweep.condition, "worth", "regret"],
        )
        if failure := next((point.failure for point in sweep.points if point.failure), None):
            say(failure)
        if reasons := [point.ungraded for point in sweep.points if point.ungraded]:
            say(f"Cannot grade {counted(len(reasons), 'point')}. At the first, {reasons[0]}.")


def _asked(point: experiment.SweepPoint) -> str:
    if point.tools is None:
        return "(no plan)" if point.ungraded else "(failed)"
    return named(point.tools, point.waits)


def _verdict(sweep: experiment.PolicySweep) -> str:
    points = [point for point in sweep.points if point.ungraded is None]
    if not points:
        return "it gave no plan to grade."
    steps = list(pairwise(points))
    due = sum(
        (one.best, one.best_waits.keys()) != (other.best, other.best_waits.keys())
        for one, other in steps
    )
    made = sum(_asked(one) != _asked(other) for one, other in steps)
    if sweep.follows:
        if due:
            return "its plan changes when it should."
        return "its plan is the best throughout, but the best option never changes in this range."
    missed = sum(point.regret != 0 for point in points)
    return (
        f"its plan is not the best at {missed} of {len(points)} points. The best option "
        f"changes {counted(due, 'time')}, and its own choice {counted(made, 'time')}."
    )


def estimate(found: ScenarioEstimate, out: str | None) -> None:
    if not found.tools:
        say("Too few receipts: no request has been recorded.")
    for index, tool in enumerate(found.tools):
        if index:
            say()
        _tool(tool)
    for upstream in found.upstreams:
        say()
        _upstream(upstream)
    if found.scenario:
        say()
        if sum(tool.outcomes is not None for tool in found.tools) > MAX_TOOLS:
            say(f"A scenario holds the {MAX_TOOLS} most used tools. Choose others with --tool.")
        if out is None:
            say("--out FILE saves these figures as a scenario to fill in.")
        else:
            say(f"Saved {out}. Receipts cannot tell the gains or the fallback: fill in its nulls.")


def _rate(rate: EstimatedRate) -> str:
    return f"{rate.p:.3f} ({rate.low:.3f} to {rate.high:.3f})"


def _tool(tool: ToolEstimate) -> None:
    title = tool.tool
    if tool.wait_s is not None:
        title += f" within {tool.wait_s:f} s: {counted(tool.fitted_on, 'receipt')} to fit on, "
        title += f"{tool.held_out:,} held out, {tool.in_flight:,} in flight"
    say(title, style="bold", hang=2)
    columns: dict[str, list[str]] = {}
    if tool.outcomes:
        columns["fitted (95% interval)"] = [_rate(tool.outcomes[status]) for status in STATUSES]
    if tool.given:
        columns["given"] = [f"{tool.given.predicted[status]:.3f}" for status in STATUSES]
    if tool.observed and columns:
        columns["held out (95% interval)"] = [_rate(tool.observed[status]) for status in STATUSES]
    if columns:
        _table(["status", *columns], zip(STATUSES, *columns.values(), strict=True))
    for label, assessed in (("Fitted", tool.fitted), ("Given", tool.given)):
        if assessed:
            say(
                f"{label}: Brier score {assessed.brier:.3f}, calibration error "
                f"{assessed.calibration_error:.3f}."
            )
    for text in tool.notes:
        say(text)


def _upstream(found: UpstreamEstimate) -> None:
    say(f"Upstream {found.upstream}: {', '.join(found.tools)}", style="bold", hang=2)
    if found.joint_failure and found.joint_error:
        say(
            f"In {counted(found.decisions, 'decision')} that asked two or more, none answered in "
            f"{_rate(found.joint_failure)}, against {found.if_independent:.3f} if they failed "
            f"apart. All gave an error in {_rate(found.joint_error)}, which an outage of "
            f"{found.outage:.3f} accounts for."
        )
    for text in found.notes:
        say(text)
