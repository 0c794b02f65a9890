"""Everything that a user's program can rely on, as one line for each name, flag, key and column.

`python -m tests.promises.surface` adds today's lines to `released.txt`. Run it at a release.
"""

import contextlib
import os
import tempfile
from pathlib import Path

from tests.promises.command_surface import command_lines, environment_lines, output_lines
from tests.promises.pinning import DEMANDS
from tests.promises.python_surface import policy_lines, python_lines
from tests.promises.server_surface import server_lines
from tests.promises.setup_surface import setup_lines

RELEASED = Path(__file__).with_name("released.txt")


def lines():
    """Today's surface. It writes to the working folder."""
    return {
        *command_lines(),
        *output_lines(),
        *environment_lines(),
        *python_lines(),
        *policy_lines(),
        *server_lines(),
        *setup_lines(),
    }


def released():
    return set(RELEASED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["TRACESTORE_CACHE"] = folder
        today = lines()
    kept = {line for line in released() if DEMANDS not in line} if RELEASED.exists() else set()
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(kept | today)), "utf-8")
