"""The user's own code, named as MODULE:NAME."""

import os
import sys
from importlib import import_module, invalidate_caches
from typing import Any

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.text.wording import listed


def load_callable(reference: str) -> Any:
    """The object that "MODULE:NAME" names. The working directory comes first on the path."""
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise TracestoreError(f"{reference!r} is not MODULE:NAME, such as my_agent:step.")
    if module_name.endswith(".py"):
        module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if (here := os.getcwd()) not in sys.path:
        sys.path.insert(0, here)
    invalidate_caches()
    try:
        found: Any = import_module(module_name)
    except (Exception, SystemExit) as error:
        raise TracestoreError(
            f"Cannot import {module_name} from {here}: {type(error).__name__}: {error}"
        ) from error
    for step in name.split("."):
        if not hasattr(found, step):
            names = nearest(step, [known for known in dir(found) if not known.startswith("_")])
            hint = f" Nearest: {listed(names)}." if names else ""
            raise TracestoreError(f"{module_name} has no {name}.{hint}")
        found = getattr(found, step)
    return found
