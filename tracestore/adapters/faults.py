"""Keeps a fault of ours away from the agent."""

import logging

from tracestore.recorder.core import Core

logger = logging.getLogger("tracestore")


class Guard:
    """A `with` block whose exception is logged and not raised. `purpose` follows "could not"."""

    __slots__ = ("_core", "_purpose")

    def __init__(self, core: Core, purpose: str) -> None:
        self._core, self._purpose = core, purpose

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            # Its message may quote what the redaction hook would have removed.
            detail = None if self._core.journal.redact else error
            said = "Agent %s could not %s (%s)."
            name = type(error).__name__
            logger.error(said, self._core.agent, self._purpose, name, exc_info=detail)
        return isinstance(error, Exception)
