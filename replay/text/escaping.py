"""Users' text made harmless to show."""

import re

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """`text` on one line, with whatever a terminal or a page would act on spelt out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
