"""From the policies that a user names to ones that can be played."""

import asyncio
from collections.abc import Iterable, Mapping
from inspect import iscoroutine, iscoroutinefunction
from typing import Any

from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.experiment import Maker
from tracestore.replay.planning.policies import BUILT_IN
from tracestore.replay.planning.values import Values
from tracestore.replay.planning.views import Policy, Receipts
from tracestore.replay.text.wording import listed
from tracestore.user_code import load_callable


class _Own:
    """A user's policy. One object serves a whole run, so it sets up a model's client once."""

    def __init__(self, name: str, policy: Any, runner: asyncio.Runner) -> None:
        if not all(callable(getattr(policy, method, None)) for method in ("plan", "act")):
            raise TracestoreError(
                f"{name} is no policy: it needs plan(scenario) and act(plan, receipts)."
            )
        try:
            self._policy = policy() if isinstance(policy, type) else policy
        except (Exception, SystemExit) as error:
            raise TracestoreError(
                f"Cannot make {name} with no arguments: {type(error).__name__}: {error}"
            ) from error
        if any(map(iscoroutinefunction, (policy.plan, policy.act))) and _in_event_loop():
            raise TracestoreError(
                f"{name} is async, and an event loop is already running here. Give the lab a "
                "thread of its own: await asyncio.to_thread(lab.run, ...)."
            )
        self._runner = runner

    def __call__(self, values: Values) -> Policy:
        return self

    def plan(self, scenario: Any, /) -> Any:
        return self._finished(self._policy.plan(scenario))

    def act(self, plan: Any, receipts: Receipts, /) -> Any:
        return self._finished(self._policy.act(plan, receipts))

    def _finished(self, returned: Any) -> Any:
        return self._runner.run(returned) if iscoroutine(returned) else returned


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def makers(policies: Any, runner: asyncio.Runner) -> dict[str, Maker]:
    """By name. `policies` is one policy, a list of them, or a mapping that gives them names."""
    if isinstance(policies, Mapping):
        named = dict(policies)
    else:
        named = {}
        many = isinstance(policies, Iterable) and not isinstance(policies, str)
        for policy in policies if many else [policies]:
            name = policy if isinstance(policy, str) else _name_of(policy)
            if named.setdefault(name, policy) != policy:
                raise TracestoreError(f"Two policies are called {name}. Pass a dict of names.")
    return {str(name): _maker(str(name), policy, runner) for name, policy in named.items()}


def _name_of(policy: object) -> str:
    return getattr(policy, "__name__", type(policy).__name__)


def _maker(name: str, policy: Any, runner: asyncio.Runner) -> Maker:
    if name in BUILT_IN and policy != name:
        raise TracestoreError(f"{name} is a built-in policy. Give yours another name.")
    if not isinstance(policy, str):
        return _Own(name, policy, runner)
    if policy in BUILT_IN:
        return BUILT_IN[policy]
    if ":" not in policy:
        raise TracestoreError(
            f"There is no policy {policy}. Built in are {listed(BUILT_IN)}; name your own as "
            "MODULE:NAME."
        )
    return _Own(name, load_callable(policy), runner)
