"""Rendering. Every value is escaped and cut, and a page can load nothing but what it holds."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tracestore.replay.records.erased import is_marker
from tracestore.replay.text.escaping import safe
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import Json, dumps
from tracestore.web.address import url
from tracestore.web.readable import on_one_line, readable

_LONGEST_TEXT = 1200
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_BEFORE_AMOUNT = re.compile(
    f"(?<=[{_RIGHT_TO_LEFT}])(?=[^\\w\\s{_RIGHT_TO_LEFT}]{{0,3}} [^\\w\\n]{{0,4}}[0-9])"
)

_EXECUTIONS = {
    "executed": "Executed",
    "unknown": "Outcome not recorded",
    "blocked": "Blocked",
    "no_action": "No action taken",
    None: "State at fault",
}


def cut(text: str, most: int) -> str:
    """The start of a long text, with its full size."""
    return text if len(text) <= most else f"{text[:most]}… (cut: {len(text):,} characters in all)"


def render(template: str, package: str = "tracestore.web", /, **values: Any) -> bytes:
    """A page from the `templates` folder of `package`. It may build on the templates here."""
    return _environment(package).get_template(template).render(**values).encode()


@cache
def policy(package: str = "tracestore.web") -> str:
    """The Content-Security-Policy: our own style and script, by their hashes, and nothing else."""
    style, script = (
        b64encode(sha256(text.encode()).digest()).decode()
        for text in (_style(package), _asset("page.js"))
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'self'"
    )


def _asset(name: str, package: str = "tracestore.web") -> str:
    return files(package).joinpath("templates", name).read_text("utf-8")


def _style(package: str) -> str:
    """Another package's `page.css` follows the one here."""
    return "".join(_asset("page.css", one) for one in dict.fromkeys(["tracestore.web", package]))


def _printed(value: Any) -> Any:
    """What every `{{ }}` goes through before it is escaped."""
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return _keeping_signs(safe(cut(value, _LONGEST_TEXT))) if plain else value


def _keeping_signs(text: str) -> str:
    """After a Hebrew or Arabic name, a browser would draw "+6" as "6+". A mark ends the name."""
    return text if text.isascii() else _BEFORE_AMOUNT.sub("\u200e", text)


def _whole(text: str) -> Markup:
    """Text that keeps its length and its lines."""
    return escape("\n".join(map(safe, text.split("\n"))))


def _prose(text: str) -> Markup:
    """The same for what someone wrote, in which tabs and any line ending are ordinary."""
    return _whole(text.replace("\r\n", "\n").expandtabs())


def _exact(text: str) -> Markup:
    """A field's value, which the form must send back just as it is."""
    return Markup("").join(one if safe(one) == one else Markup("&#%d;") % ord(one) for one in text)


def _readable(value: Json) -> str:
    return _keeping_signs(readable(value))


def _url(path: str, /, **parameters: object) -> Markup:
    return escape(url(path, **parameters))


def _anchor(id: str) -> str:
    """The name of a record's place in a page, whatever characters its id has."""
    return "at-" + sha256(id.encode(errors="replace")).hexdigest()[:10]


def _when(moment: datetime) -> str:
    utc = moment.astimezone(UTC).replace(tzinfo=None)
    places = "microseconds" if utc.microsecond % 1000 else "milliseconds"
    return utc.isoformat(" ", places if utc.microsecond else "seconds")


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tracestore.web")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printed,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        whole=_whole, when=_when, counted=counted, cut=cut, grouped="{:,}".format
    )
    environment.filters.update(
        prose=_prose,
        readable=_readable,
        on_one_line=on_one_line,
        anchor=_anchor,
        exact=_exact,
        as_json=dumps,
    )
    environment.tests.update(erased=is_marker)
    environment.globals.update(
        url=_url,
        policy=policy(package),
        style=Markup(_style(package)),
        script=Markup(_asset("page.js")),
        executions=_EXECUTIONS,
    )
    return environment
