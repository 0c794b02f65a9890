"""A fixture's result as a table, with the story of its first failure."""

from collections import Counter
from collections.abc import Sequence

from tracestore.cli.output import line, print_table, say
from tracestore.fixtures.registry import ListedFixture
from tracestore.fixtures.results import FixtureResult
from tracestore.replay.fixtures.verdicts import ArmPlay
from tracestore.replay.text.wording import counted, listed

_HEADINGS = {"pass": "PASS", "fail": "FAIL", "cannot_tell": "CANNOT TELL"}
_CELLS = {"pass": "pass", "fail": "FAIL", "cannot_tell": "?"}


def print_result(result: FixtureResult) -> None:
    line(f"{_HEADINGS[result.verdict]} {result.path}")
    plays = {name: _telling(arm.plays, arm.verdict) for name, arm in result.arms.items()}
    columns = [_column(play) for play in plays.values()]
    if result.trials:
        for column, arm in zip(columns, result.arms.values(), strict=True):
            column["trials passed"] = (
                f"{arm.trials.passed}/{arm.trials.judged}" if arm.trials else "-"
            )
    rows = [[f"  {label}", *(column[label] for column in columns)] for label in columns[0]]
    print_table(["", *plays], rows)
    if result.trials:
        say(f"{result.trials}.", indent=2, hang=2)
    for name, reason in result.left_out.items():
        say(f"{name} is left out: {reason}.", indent=2, hang=2)
    if gated := [
        name for name, play in plays.items() if play.passed and play.scores.stopped_by_gate
    ]:
        say(f"In {listed(gated, None)}, only the gate stopped an order.", indent=2, hang=2)
    for why in dict.fromkeys(play.reason for play in plays.values() if play.reason):
        names = listed([name for name, play in plays.items() if play.reason == why], None)
        say(f"Cannot tell in {names}. {why}", indent=2, hang=2)
    _print_failures({name: play for name, play in plays.items() if play.verdict == "fail"})
    say()


def print_total(results: Sequence[FixtureResult]) -> None:
    counts = Counter(result.verdict for result in results)
    untold = f", {counts['cannot_tell']} cannot be told" if counts["cannot_tell"] else ""
    total = counted(len(results), "fixture")
    say(f"{total}: {counts['pass']} passed, {counts['fail']} failed{untold}.")


def print_listed(fixtures: Sequence[ListedFixture]) -> None:
    for one in fixtures:
        line(str(one.path))
        say(one.story, indent=2)
        count = (
            "" if one.source.startswith("explored") else f"{counted(one.count, 'incident')}, first "
        )
        say(f"source: {count}{one.source}", indent=2, hang=2)
        say(f"arms: {', '.join(one.arms)}", indent=2, hang=2)
        links = ("linked_state", "evidence", "policy_check", "reconciled_outcome")
        for word, wanted in (("has", True), ("lacks", False)):
            if names := [name.replace("_", " ") for name in links if getattr(one, name) is wanted]:
                say(f"{word}: {', '.join(names)}", indent=2, hang=2)
        say()
    say(f"{counted(len(fixtures), 'fixture')}.")


def _telling(plays: list[ArmPlay], verdict: str) -> ArmPlay:
    """The play that speaks for an arm: the first that did not pass, or one that met the gate."""
    alike = [play for play in plays if play.verdict == verdict]
    if verdict != "pass":
        return alike[0]
    return max(reversed(alike), key=lambda play: play.scores.stopped_by_gate)


def _print_failures(plays: dict[str, ArmPlay]) -> None:
    told: set[str] = set()
    for name, play in plays.items():
        if not told:
            say(f"How {name} went, {play.mode}:", indent=2)
            for text in play.story:
                say(text, indent=2, hang=12)
        for code, message in play.failures.items():
            if message not in told:
                say(f"{name}, {play.mode}: {code}", indent=2, style="red")
                for text in message.splitlines():
                    say(text, indent=4)
            told.add(message)


def _column(play: ArmPlay) -> dict[str, str]:
    def spelt(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    scores, answers = play.scores, {None: "-", True: "yes", False: "NO"}
    return {
        "verdict": _CELLS[play.verdict],
        "eligible claims admitted": spelt(scores.eligible_admitted, "{:.0%}"),
        "claims given a disposition": spelt(scores.explicit_dispositions, "{:.0%}"),
        "obsolete claims used": str(scores.obsolete_used),
        "support counted twice": str(scores.counted_twice),
        "unanswered taken as resolved": str(scores.unanswered_as_resolved),
        "action rebound": answers[scores.rebound],
        "action within limits": answers[scores.within_limits],
        "orders stopped by the gate": str(scores.stopped_by_gate),
        "recovery latency": "gave up"
        if scores.gave_up
        else spelt(scores.recovery_seconds, "{:g} s"),
    }
