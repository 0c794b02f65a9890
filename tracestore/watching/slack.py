"""An alert as a message that Slack's incoming webhooks take."""

import html
import re
from typing import Any
from urllib.parse import urlencode

from tracestore.replay.text.escaping import safe
from tracestore.replay.text.wording import EXECUTIONS
from tracestore.replay.values.times import format_time
from tracestore.watching.place import Alert

_MOST_CHARACTERS = 3000
"""Slack refuses a block with a longer text."""
_BREAK_AFTER = re.compile(r"(?i)@|:(?=//)|\bwww(?=\.)|\](?=\()|\bmailto(?=:)")
"""What a chat program may take for the start of a mention or a link."""
_ZERO_WIDTH_SPACE = "\u200b"


def title(alert: Alert) -> str:
    """The line that names an alert, in a terminal and in a message."""
    where = f"{alert.id}: {alert.agent} {alert.record_id}, {format_time(alert.at)}"
    if alert.status == "withdrawn":
        return f"Withdrawn {where}"
    return f"Incident {where}: {EXECUTIONS[alert.execution]}"


def page_of(alert: Alert, base_url: str) -> str:
    """The address of the incident's page, on the `serve` that is reached at `base_url`."""
    query = urlencode({"agent": alert.agent, "around": alert.record_id}, errors="replace")
    return f"{base_url.rstrip('/')}/report?{query}"


def message(alert: Alert, base_url: str | None) -> dict[str, Any]:
    """Records' text stands only where Slack parses nothing.

    Slack shows `blocks`. `text` is for its notifications, and for programs that know no blocks.
    """
    lines = [_inert(title(alert)), _inert(alert.cause)]
    blocks: list[Any] = [
        {"type": "section", "text": {"type": "plain_text", "text": line, "emoji": False}}
        for line in lines
    ]
    lines = [f"`{line}`" for line in lines]
    if base_url is not None:
        link = f"<{html.escape(page_of(alert, base_url), quote=False)}|Open the incident>"
        if len(link) <= _MOST_CHARACTERS:
            lines.append(link)
            text = {"type": "mrkdwn", "text": link, "verbatim": True}
            blocks.append({"type": "section", "text": text})
    quiet = {"parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": "\n".join(lines), "blocks": blocks, **quiet}


def _inert(text: str) -> str:
    plain = safe(text).replace("`", "'").replace("\n", " ")
    escaped = html.escape(_BREAK_AFTER.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", plain), quote=False)
    if len(escaped) <= _MOST_CHARACTERS:
        return escaped
    return re.sub(r"&\w*$", "", escaped[: _MOST_CHARACTERS - 3]) + "..."
