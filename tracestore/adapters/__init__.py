"""One line that records a framework's agent, and lets the gate judge its orders.

Each function takes a `Recorder` that was opened with `desk=`. With `enforce`, a stale result is
marked as stale in the prompt unless `mark_stale` is false. Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tracestore.replay.errors import TracestoreError

if TYPE_CHECKING:
    from tracestore.recorder.recorder import Recorder

__all__ = ["langchain", "openai_agents", "pydantic_ai"]

_Agent = TypeVar("_Agent")


def langchain(rec: "Recorder", *, mark_stale: bool = True) -> Any:
    """Middleware for `create_agent`. Put it last in the list, so that it sees the final prompt."""
    return _module("langchain").Recording(_watch(rec, mark_stale))


def pydantic_ai(rec: "Recorder", *, mark_stale: bool = True) -> Any:
    """A capability for Pydantic AI's `Agent`."""
    return _module("pydantic_ai").Recording(_watch(rec, mark_stale))


def openai_agents(rec: "Recorder", agent: _Agent, *, mark_stale: bool = True) -> _Agent:
    """A copy of an OpenAI Agents `Agent` that is recorded, as are those that it hands off to."""
    return cast(_Agent, _module("openai_agents").recorded(_watch(rec, mark_stale), agent))


def _watch(rec: "Recorder", mark_stale: bool) -> Any:
    from tracestore.adapters.watch import Watch

    return Watch(rec, mark_stale)


def _module(framework: str) -> Any:
    try:
        return import_module(f"{__name__}.for_{framework}")
    except ImportError as error:
        raise TracestoreError(
            f"This adapter needs its framework, in a version that it knows ({error}). "
            f'Install it with: pip install "tracestore[{framework.replace("_", "-")}]"'
        ) from error
