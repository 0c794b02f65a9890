"""What the parts of the surface share.

They import nothing else of the tests, so that they can be run on the code of an earlier release.
"""

from pathlib import Path

CASES = Path(__file__).parents[1] / "cases"
SAMPLES = Path(__file__).parents[2] / "sample_traces"
SCENARIO = CASES / "planning" / "catalyst.json"

DEMANDS = " needs "
"""Marks a line that binds the caller. A later release may drop one, but may add none."""
HOLDS = " holds "
"""Marks a line that gives the type of a key's value, which may also be null."""

_USERS_OWN = {
    "left_out",
    "passed_over",
    "state",
    "record",
    "before",
    "after",
    "failures",
    "$defs",
    "discriminator",
}
"""Keys whose members are data or verdicts, and not part of the output's shape."""
_TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list"}


def keys(value, path=""):
    """The path of each key in a JSON value, and the type of what it holds."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            if key not in _USERS_OWN:
                if member is not None:
                    yield f"{path}.{key}{HOLDS}{_TYPES.get(type(member), 'an object')}"
                yield from keys(member, f"{path}.{key}")
