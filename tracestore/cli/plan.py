"""`plan`: value a scenario's options, play and grade policies, and estimate tools."""

import shlex
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from tracestore.cli.model_options import model_options, take_settings
from tracestore.cli.options import agent_option, json_option, open_store, store_target
from tracestore.cli.output import line, print_json, progress, say

_scenario = click.argument("scenario", metavar="SCENARIO")
_policies = click.option(
    "--policy",
    "policies",
    multiple=True,
    default=["best-value", "most-reliable", "assume-resolved"],
    metavar="NAME",
    help="none, best-value, most-reliable, assume-resolved, or your own as MODULE:NAME. "
    "Repeat it to compare. Default: the built-in ones.",
)
record_option = click.option(
    "--record", metavar="PATH", help="Keep the episodes, in a store of their own."
)


def refuse_working_store(record: str | None) -> None:
    """Raises if `--record` names the store that real agents use by default."""
    # To name one store twice on the command line is no accident.
    db_source = click.get_current_context().find_root().get_parameter_source("db")
    if record is not None and db_source is not click.core.ParameterSource.COMMANDLINE:
        from tracestore.planning import stores

        stores.refuse_working_store(record, store_target())


def store_to_paste(record: str) -> str:
    """A store as a command names it. A URL may hold a password, so it is not repeated."""
    return "URL" if "://" in record else shlex.quote(record)


def _with_models(policies: list[str], models: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """The policies by name, with a prompted planner for each model."""
    named: dict[str, Any] = {policy: policy for policy in policies}
    given = take_settings(models, options)
    if models:
        from tracestore.experiments.planner import PromptedPlanner

        named |= {model: PromptedPlanner(model, **given) for model in models}
    return named


@click.group()
def plan() -> None:
    """Grade how an agent plans around late, partial and failed answers.

    A scenario's amounts are hypothetical utilities, not a market edge.
    """


@plan.command()
@_scenario
@click.option("--explain", is_flag=True, help="Show every option in full, also in the JSON.")
@json_option
def value(scenario: str, explain: bool, as_json: bool) -> None:
    """Work out what each choice of tools is worth, and which is best."""
    from dataclasses import asdict

    from tracestore.cli import plan_text
    from tracestore.planning.lab import Lab

    lab = Lab(scenario)
    options = lab.options()
    if not as_json:
        plan_text.options(options, explain)
        plan_text.tipping_points(lab.tipping_points())
    elif explain:
        print_json([asdict(options[0]) | {"tipping_points": lab.tipping_points()}, *options[1:]])
    else:
        keys = ("tools", "value", "best_waits", "best_value")
        print_json([{key: getattr(option, key) for key in keys} for option in options])


@plan.command()
@_scenario
@click.option("--out", required=True, metavar="FILE", help="The file to write.")
@click.option(
    "--episodes", default=1000, metavar="N", show_default=True, help="The episodes to draw."
)
@click.option("--seed", default=0, metavar="S", show_default=True, help="The random seed.")
@json_option
def schedule(scenario: str, out: str, episodes: int, seed: int, as_json: bool) -> None:
    """Draw the luck of each episode, and save it for `plan run`."""
    from tracestore.planning.lab import Lab
    from tracestore.replay.text.wording import counted

    Lab(scenario).save_schedule(out, episodes=episodes, seed=seed)
    if as_json:
        print_json({"path": out, "episodes": episodes, "seed": seed})
    else:
        say(f"Saved {counted(episodes, 'episode')} from seed {seed} in {out}.")


@plan.command()
@_scenario
@_policies
@click.option(
    "--episodes",
    type=int,
    metavar="N",
    help="The episodes to play. Default: 1000, or all of --schedule.",
)
@click.option("--seed", type=int, metavar="S", help="The random seed. Default: 0.")
@click.option("--schedule", metavar="FILE", help="Play this saved schedule.")
@record_option
@model_options
@json_option
def run(
    scenario: str, policies: list[str], models: list[str], as_json: bool, **settings: Any
) -> None:
    """Play policies on a virtual clock, and grade them."""
    from tracestore.cli import plan_text
    from tracestore.planning.lab import Lab

    lab, record = Lab(scenario), settings["record"]
    refuse_working_store(record)
    named = _with_models(policies, models, settings)
    # What a policy prints must not end up among the results.
    with progress("Playing") as advance, redirect_stdout(sys.stderr):
        results = lab.run(named, progress=advance, **settings)
    if as_json:
        print_json(results)
        return
    plan_text.results(results)
    if record is not None:
        say()
        say(f"The episodes are kept as agents {', '.join(str(one.agent) for one in results)}:")
        store = store_to_paste(record)
        line(f"  tracestore --db {store} audit --agent {shlex.quote(str(results[-1].agent))}")


@plan.command()
@_scenario
@_policies
@click.option(
    "--vary",
    required=True,
    metavar="CONDITION",
    help="TOOL.reliability, TOOL.cost, TOOL.gain, UPSTREAM.outage, fallback.value or "
    "fallback.available_for_s.",
)
@click.option("--from", "start", metavar="X", help="Its first value. Default: 0.")
@click.option("--to", "stop", metavar="X", help="Its last value. Default: the top of its range.")
@click.option("--steps", default=11, metavar="N", show_default=True, help="How many values.")
@model_options
@json_option
def sweep(
    scenario: str, policies: list[str], models: list[str], as_json: bool, **settings: Any
) -> None:
    """Vary one condition, and see whether plans follow it."""
    from tracestore.cli import plan_text
    from tracestore.planning.lab import Lab

    named = _with_models(policies, models, settings)
    with redirect_stdout(sys.stderr):
        sweeps = Lab(scenario).sweep(named, **settings)
    if as_json:
        print_json(sweeps)
    else:
        plan_text.sweeps(sweeps)


@plan.command()
@agent_option
@click.option("--scenario", metavar="FILE", help="The scenario by which to grade expected value.")
@json_option
def grade(agent: str | None, scenario: str | None, as_json: bool) -> None:
    """Grade the store's decisions that carry a plan."""
    from tracestore.cli import plan_text
    from tracestore.planning.lab import Lab

    graded = Lab.grade(open_store(), agent=agent, scenario=scenario)
    if as_json:
        print_json(graded)
    else:
        plan_text.grades(graded)


def _waits(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    waits = {tool: seconds for tool, _, seconds in (text.rpartition("=") for text in texts)}
    if "" in waits and len(texts) > 1:
        raise click.BadParameter("give one wait for all tools, or TOOL=SECONDS for each.")
    return waits.get("", waits or None)


@plan.command()
@click.option(
    "--wait",
    "wait_s",
    multiple=True,
    callback=_waits,
    metavar="[TOOL=]SECONDS",
    help="A reply that takes longer than this is late. Default: the tool's most common deadline.",
)
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Only these tools.")
@agent_option
@click.option(
    "--holdout",
    default=0.3,
    metavar="SHARE",
    show_default=True,
    help="The share of the latest calls that is kept back to test the estimates.",
)
@click.option("--against", metavar="SCENARIO", help="Assess this scenario's probabilities too.")
@click.option("--out", metavar="FILE", help="Save the estimates as a scenario to fill in.")
@json_option
def estimate(out: str | None, as_json: bool, **settings: Any) -> None:
    """Estimate how often each tool answers in time, from past calls."""
    from tracestore.cli import plan_text
    from tracestore.cli.output import note
    from tracestore.planning.files import write_new
    from tracestore.planning.lab import Lab
    from tracestore.replay.values.codec import dumps

    found = Lab.estimate(open_store(), **settings)
    if out is not None and found.scenario:
        write_new(out, [f"{dumps(found.scenario, indent=2)}\n".encode()])
    if as_json:
        print_json(found)
    else:
        plan_text.estimate(found, out)
    if out is not None and not found.scenario:
        note(f"No tool has a figure, so {out} was not written.")
