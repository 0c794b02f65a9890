"""A tool's output as data, however it was wrapped on its way to the model."""

import ast
import re
import warnings
from collections.abc import Iterator

from tracestore.replay.values.codec import InvalidJson, Json, exact, loads

_LONGEST_LITERAL = 1_000_000
_DECIMAL = re.compile(r"Decimal\(('[^']*')\)")


def readings(output: Json) -> Iterator[Json]:
    """What `output` may stand for, the likeliest first.

    Frameworks turn a result into JSON text or Python's own notation. An MCP server gives a block
    of text for each item of a list, and puts a structured result that is no object under `result`.
    """
    if type(output) is str:
        output = _from_text(output)
    if type(output) is dict and type(output.get("content")) is list:
        for name in ("structuredContent", "structured_content"):
            if output.get(name) is not None:
                yield from readings(output[name])
        if _are_text_blocks(output["content"]):
            yield from readings(output["content"])
    blocks = [output] if type(output) is dict else output
    if blocks and _are_text_blocks(blocks):
        items = [_from_text(block["text"]) for block in blocks]
        output = items[0] if len(items) == 1 else items
    if type(output) is dict and output.keys() == {"result"}:
        yield output["result"]
    yield output
    if type(output) is dict:
        yield [output]


def is_error(output: Json) -> bool:
    """Whether `output` is an MCP result that reports an error."""
    return type(output) is dict and True in (output.get("isError"), output.get("is_error"))


def _are_text_blocks(value: Json) -> bool:
    return type(value) is list and all(
        type(block) is dict
        and block.get("type") in ("text", "input_text", "output_text")
        and type(block.get("text")) is str
        for block in value
    )


def _from_text(text: str) -> Json:
    try:
        return loads(text)
    except InvalidJson:
        if not text.startswith(("{", "[")) or len(text) > _LONGEST_LITERAL:
            return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return exact(ast.literal_eval(_DECIMAL.sub(r"\1", text)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, InvalidJson):
        return text
