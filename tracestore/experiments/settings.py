"""How a model is reached and asked. None of this needs the `openai` client."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from tracestore.replay.errors import Option, TracestoreError

MAX_TOKENS, TIMEOUT_S = 2048, 120.0


class ProviderFailure(Exception):
    """One call got no reply, after its retries. The message is a clause that says why."""


@dataclass(frozen=True, slots=True)
class ModelSettings:
    base_url: str
    max_tokens: int = MAX_TOKENS
    timeout: float = TIMEOUT_S
    schema: bool = True
    """Whether the endpoint is asked to hold replies to their JSON Schema."""

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.base_url)
            whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            whole = False
        if not whole or not self.base_url.isprintable() or " " in self.base_url:
            raise TracestoreError(
                Option("base_url"), " must be a whole URL, such as http://127.0.0.1:8080/v1."
            )
        if url.path.rstrip("/").endswith("/chat/completions"):
            raise TracestoreError(
                "Leave /chat/completions off the end of ", Option("base_url"), "."
            )
        if not 0 < self.timeout <= 86_400:
            raise TracestoreError(Option("timeout"), " must be above 0 seconds, and at most a day.")
        if self.max_tokens < 1:
            raise TracestoreError(Option("max_tokens"), " must be at least 1.")

    @property
    def shown_url(self) -> str:
        """The URL without a password or a query, either of which may be a secret."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
