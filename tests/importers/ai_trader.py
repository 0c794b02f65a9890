"""The real AI-Trader position logs as records, through the converter that the docs show."""

import re

from tests.support import ROOT

NAMES = ["astock-glm-4.6", "crypto-gpt-5", "crypto-qwen3-max", "us-gpt-5"]


def lines(public_data, name):
    return (public_data / "ai-trader" / f"{name}.jsonl").read_text("utf-8").splitlines()


def converted(public_data, name):
    """The records of agent `name`. Version N is line N: {"holdings": {...}, "cash": ...}."""
    page = (ROOT / "docs" / "importing.md").read_text("utf-8")
    namespace = {"__name__": "convert"}
    exec(re.search(r'```python title="convert.py"\n(.*?)```', page, re.DOTALL)[1], namespace)
    return list(namespace["convert"](lines(public_data, name), name))
