"""Chat Completions through the `openai` client, with its errors sorted into two kinds.

A wrong URL, model or key raises `PolicyUnusable`, which ends a run. Whatever may pass, such as a
rate limit or a timeout, raises `ProviderFailure`, which costs one reply.
"""

import json
import os
from contextlib import suppress
from typing import Any

import openai
from pydantic import BaseModel, Field, ValidationError

from tracestore.experiments.replies import Completion, Prompt
from tracestore.experiments.settings import ModelSettings, ProviderFailure
from tracestore.replay.errors import Option, Part, nearest
from tracestore.replay.planning.views import PolicyUnusable
from tracestore.replay.text.wording import listed

RETRIES = 4
_CONNECT_S, _LISTING_S = 4, 8
_OPTIONAL = ("max_tokens", "temperature", "response_format")
"""Reasoning models refuse the first two, and some servers refuse the last."""
_GATEWAY_ERRORS = (502, 503, 504)
_SHORTEST_SECRET = 8
"""A shorter key is a placeholder, and hiding it would garble ordinary words."""
_URL_ADVICE: tuple[Part, ...] = ("Check ", Option("base_url"), ", which usually ends in /v1.")


class _Said(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Alternative(BaseModel):
    message: _Said
    finish_reason: str | None = None


class _ChatReply(BaseModel):
    model: str | None = None
    choices: list[_Alternative] = Field(min_length=1)


class Endpoint:
    """One model behind one URL. Making it checks, within seconds, that the URL answers."""

    def __init__(self, model: str, settings: ModelSettings) -> None:
        self._model, self._settings, self._url = model, settings, settings.shown_url
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PolicyUnusable("OPENAI_API_KEY holds characters that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=self._key or "none",  # A local server needs no key, but the client does.
            timeout=openai.Timeout(settings.timeout, connect=_CONNECT_S),
            max_retries=RETRIES,
        )
        self._refused: frozenset[str] = frozenset()
        self._answered = self._behind_dead_gateway = False
        self._served = self._list_models()

    def close(self) -> None:
        self._client.close()

    def _list_models(self) -> list[str]:
        """The names that the endpoint lists. Not every endpoint has such a list."""
        quick = openai.Timeout(_LISTING_S, connect=_CONNECT_S)
        client = self._client.with_options(timeout=quick, max_retries=0)
        try:
            listing = client.models.with_raw_response.list().content
        except openai.APIConnectionError as error:
            cause = self._clean(str(error.__cause__ or "") or "timed out")
            raise PolicyUnusable(
                f"Nothing answers at {self._url}: {cause}. Start the server, or correct ",
                Option("base_url"),
                ".",
            ) from None
        except openai.APIStatusError as error:
            self._behind_dead_gateway = error.status_code in _GATEWAY_ERRORS
            return []
        with suppress(ValueError, LookupError, TypeError):
            return [str(entry["id"]) for entry in json.loads(listing)["data"]]
        return []

    def complete(self, prompt: Prompt) -> Completion:
        refused = self._refused
        while True:
            request = self._request(prompt, refused)
            try:
                response = self._client.chat.completions.with_raw_response.create(**request)
            except openai.APIConnectionError as error:
                raise self._lost(error) from None
            except openai.APIStatusError as error:
                if (setting := self._refused_setting(error, request)) is None:
                    raise self._sorted(error) from None
                refused |= {setting}
            else:
                choice = self._choice(response.content)
                self._answered, self._refused = True, refused
                text = self._hidden(choice.message.content or choice.message.refusal or "")
                seconds = response.elapsed.total_seconds()
                cut_off = choice.finish_reason == "length"
                return Completion(text, seconds, cut_off, sorted(refused - {"max_tokens"}))

    def _request(self, prompt: Prompt, refused: frozenset[str]) -> dict[str, Any]:
        most = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        request = {"model": self._model, "messages": prompt.messages, "temperature": 0}
        request[most] = self._settings.max_tokens
        if self._settings.schema:
            schema = {"name": "reply", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in request.items() if name not in refused}

    def _refused_setting(self, error: openai.APIStatusError, request: dict[str, Any]) -> str | None:
        """The setting to go without. Once the model has answered, the settings stay as they are."""
        if self._answered or error.status_code not in (400, 422):
            return None
        sent = [name for name in _OPTIONAL if name in request]
        named = [name for name in sent if name in error.message]
        # Servers have many words for a schema that they cannot enforce.
        return next(iter(named), "response_format" if "response_format" in sent else None)

    def _choice(self, body: bytes) -> _Alternative:
        try:
            data = json.loads(body)
            if isinstance(data, dict) and data.get("error"):
                raise ProviderFailure(f"the provider said: {self._words(data)}")
            reply = _ChatReply.model_validate(data)
        except (ValueError, ValidationError):
            if self._answered or self._model in self._served:
                raise ProviderFailure("the provider's answer was no chat completion") from None
            raise PolicyUnusable(
                f"{self._url} answers, but not with a chat completion. ", *_URL_ADVICE
            ) from None
        # A server with one model answers to any name, and the scores would go under that name.
        if self._served == [reply.model] and not str(reply.model).startswith(self._model):
            raise self._no_such_model("")
        return reply.choices[0]

    def _lost(self, error: openai.APIConnectionError) -> ProviderFailure:
        if isinstance(error, openai.APITimeoutError):
            return ProviderFailure(f"no reply came within {self._settings.timeout:g} s")
        return ProviderFailure("the connection to the provider failed")

    def _sorted(self, error: openai.APIStatusError) -> Exception:
        status, words = error.status_code, self._words(error.body)
        said = f"HTTP {status}: {words}" if words else f"HTTP {status}"
        if status == 402 or error.code == "insufficient_quota":
            return PolicyUnusable(f"The account at {self._url} has no credit left ({said}).")
        if status == 401 or (status == 403 and not self._answered):
            state = "refuses the key" if self._key else "needs a key"
            return PolicyUnusable(
                f"{self._url} {state} ({said}). Set OPENAI_API_KEY to one that may use "
                f"{self._model}."
            )
        passing = status in (408, 409, 429) or (status >= 500 and status != 501)
        dead = self._behind_dead_gateway and status in _GATEWAY_ERRORS
        if self._answered or (passing and not dead):
            return ProviderFailure(f"the provider answered {said}")
        if self._model not in self._served and (self._served or "model" in words.lower()):
            return self._no_such_model(f" ({said})")
        if status in (400, 413, 422):
            return PolicyUnusable(f"{self._url} refuses the request for {self._model} ({said}).")
        return PolicyUnusable(f"{self._url} offers no chat completions ({said}). ", *_URL_ADVICE)

    def _no_such_model(self, said: str) -> PolicyUnusable:
        has = f" It has {listed(nearest(self._model, self._served))}." if self._served else ""
        return PolicyUnusable(
            f"{self._url} has no model {self._model}{said}.{has} Correct ", Option("model"), "."
        )

    def _words(self, body: object) -> str:
        """The provider's own message in the body of an error. A web page has none."""
        while isinstance(body, dict):
            body = body.get("error") or body.get("message") or body.get("detail")
        text = "" if body is None else str(body)
        return "" if text.lstrip().startswith("<") else self._clean(text)

    def _clean(self, text: str) -> str:
        return " ".join(self._hidden(text).split())[:300].removesuffix(".")

    def _hidden(self, text: str) -> str:
        """Text that can be stored and sent again: without the key, or half of an emoji."""
        if len(self._key) >= _SHORTEST_SECRET:
            text = text.replace(self._key, "[the key]")
        return text.encode("utf-8", "replace").decode()
