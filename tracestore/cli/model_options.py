"""The options that say how a model is reached, which `experiment` and `plan` share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="NAME",
        help="A model, as the endpoint names it. Repeat it to compare. The key is OPENAI_API_KEY.",
    ),
    click.option(
        "--base-url",
        envvar="OPENAI_BASE_URL",
        metavar="URL",
        help="An OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. "
        "Default: OPENAI_BASE_URL.",
    ),
    click.option("--max-tokens", type=int, metavar="N", help="The longest reply. Default: 2048."),
    click.option(
        "--timeout", type=float, metavar="SECONDS", help="The wait for one reply. Default: 120."
    ),
    click.option(
        "--no-schema",
        is_flag=True,
        help="Do not have the endpoint enforce the reply's form, so that a model may reason first.",
    ),
)


def model_options(command: _Command) -> _Command:
    """`--model`, and the options that `take_settings` reads."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_settings(models: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
    """Remove the model options from a command's, and return those that were given, for Python."""
    given = {name: options.pop(name) for name in ("base_url", "max_tokens", "timeout")}
    given["schema"] = not options.pop("no_schema")
    if models and given["base_url"] is None:
        raise click.UsageError("Say where the model is, as in --base-url http://127.0.0.1:8080/v1.")
    return {name: value for name, value in given.items() if value is not None}
