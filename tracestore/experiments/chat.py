"""A model that is asked each prompt once, whose replies are read, and whose lapses are counted."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from tracestore.experiments.replies import Completion, Prompt, ReplyCache, key_of, objects_in
from tracestore.experiments.settings import ModelSettings, ProviderFailure
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.planning.views import PolicyUnusable

if TYPE_CHECKING:
    from tracestore.experiments.endpoint import Endpoint

_Read = TypeVar("_Read")

MOST_FAILURES_IN_A_ROW = 12
_GIVEN_UP = f"it was not asked, as {MOST_FAILURES_IN_A_ROW} calls in a row had failed"
_MOST_REASONS = 5


class NoUsableReply(Exception):
    """The provider failed, or the reply cannot be read. The message is a clause that says which."""

    def __init__(self, reason: str, text: str | None = None) -> None:
        super().__init__(reason)
        self.text = text
        """The reply, if there was one."""


@dataclass(frozen=True, slots=True)
class Lapse:
    """Calls that gave nothing to score, for one reason."""

    reason: str
    count: int
    example: str | None


@dataclass(frozen=True, slots=True)
class CallCounts:
    """Each different prompt counts once, whether the cache or the endpoint answered it."""

    total: int
    unreadable: int
    failed: int
    lapses: list[Lapse]
    """The commonest reasons for the unreadable and the failed ones."""
    refused_settings: list[str]


class ChatModel:
    """Any thread may ask. An `offline` one knows only the cache, and notes what it would send."""

    def __init__(self, name: str, settings: ModelSettings, *, offline: bool = False) -> None:
        if not name.strip() or not name.isprintable():
            raise TracestoreError(Option("model"), " must be the name of a model.")
        self.name, self._settings, self._offline = name, settings, offline
        self.sent: set[str] = set()
        """The keys of the prompts that the cache did not hold."""
        self._cache, self._lock = ReplyCache(), threading.Lock()
        self._endpoint: Endpoint | None = None
        self._unusable: PolicyUnusable | None = None
        self._known: dict[str, Completion | str] = {}
        """Each prompt's reply, or why the provider gave none."""
        self._lapses: dict[str, tuple[str, str | None]] = {}
        self._proven, self._failures_in_a_row = False, 0

    def close(self) -> None:
        if self._endpoint is not None:
            self._endpoint.close()

    def ask(self, prompt: Prompt, read: Callable[[Any], _Read]) -> tuple[_Read, Completion]:
        """The last object in the reply for which `read` raises no ValueError, as read.

        Raises NoUsableReply, or PolicyUnusable for a wrong URL, model or key.
        """
        settings = self._settings
        key = key_of(settings.shown_url, self.name, settings.max_tokens, settings.schema, prompt)
        if key not in self._known:
            self._known.setdefault(key, self._cache.get(key) or self._fetch(key, prompt))
        reply = self._known[key]
        if isinstance(reply, str):
            self._lapses[key] = reply, None
            raise NoUsableReply(reply)
        reason = "the reply holds no JSON object" if reply.text.strip() else "the reply is empty"
        for found in reversed(list(objects_in(reply.text))):
            try:
                return read(found), reply
            except ValueError:
                reason = "the reply's JSON is not of the form that was asked for"
        if reply.cut_off:
            reason = f"the reply was cut off at the limit of {settings.max_tokens:,} tokens"
        self._lapses[key] = reason, reply.text
        raise NoUsableReply(reason, reply.text)

    def _fetch(self, key: str, prompt: Prompt) -> Completion | str:
        self.sent.add(key)
        if self._offline:
            return "it is not in the cache"
        # The first call goes alone, so that a wrong name or key costs one request.
        with self._lock:
            if self._unusable:
                raise self._unusable
            if not self._proven:
                try:
                    reply = self._complete(key, prompt)
                except PolicyUnusable as error:
                    self._unusable = error
                    raise
                self._proven = True
                return reply
        return self._complete(key, prompt)

    def _complete(self, key: str, prompt: Prompt) -> Completion | str:
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            return _GIVEN_UP
        if self._endpoint is None:
            self._cache.prepare()
            self._endpoint = _connect(self.name, self._settings)
        try:
            completion = self._endpoint.complete(prompt)
        except ProviderFailure as failure:
            self._failures_in_a_row += 1
            return str(failure)
        self._failures_in_a_row = 0
        self._cache.put(key, completion)
        return completion

    def counts(self) -> CallCounts:
        lapses = [self._lapses[key] for key in sorted(self._lapses)]
        reasons, examples = Counter(reason for reason, _ in lapses), dict(lapses)
        failed = sum(text is None for _, text in lapses)
        replies = [reply for reply in self._known.values() if isinstance(reply, Completion)]
        return CallCounts(
            total=len(self._known),
            unreadable=len(lapses) - failed,
            failed=failed,
            lapses=[
                Lapse(reason, count, (text := examples[reason]) and text[:500])
                for reason, count in reasons.most_common(_MOST_REASONS)
            ],
            refused_settings=sorted({name for reply in replies for name in reply.refused}),
        )


def _connect(name: str, settings: ModelSettings) -> Endpoint:
    try:
        from tracestore.experiments.endpoint import Endpoint
    except ModuleNotFoundError as error:
        if error.name != "openai":
            raise
        raise PolicyUnusable(
            "Asking a model needs one more package. Install tracestore with the extra "
            "`experiment`, or run: pip install openai"
        ) from None
    return Endpoint(name, settings)
