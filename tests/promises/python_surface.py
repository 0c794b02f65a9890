"""The Python API: names, signatures, and the fields of whatever a call returns."""

import dataclasses
import inspect
import typing
from collections.abc import Iterator

import pydantic

import tracestore
from tests.promises.pinning import DEMANDS, SCENARIO, keys
from tests.promises.result_types import hints

_MADE_BY_USERS = {"Store", "Recorder", "Lab", "Reply", "CommitRefused"}
"""Of the other classes, users only read the instances that the library makes."""


def python_lines():
    for name in tracestore.__all__:
        thing = getattr(tracestore, name)
        yield f"python {name}"
        if inspect.isclass(thing):
            yield from _class_lines(name, thing)
        elif inspect.isfunction(thing):
            yield from _signature_lines(name, thing)
    with tracestore.Recorder(":memory:", "desk") as rec, rec.decision() as d:
        for thing in (rec, d, d.request("tool"), tracestore.CommitRefused("why")):
            for member in vars(thing):
                if not member.startswith("_"):
                    yield f"python {type(thing).__name__}.{member}"


def _class_lines(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ in tracestore.__all__:
            yield f"python {name}: is a {base.__name__}"
    if issubclass(kind, pydantic.BaseModel):
        yield from _model_lines(name, kind)
        return
    is_result = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    if is_result:
        yield from _field_lines(name, kind)
    if name in _MADE_BY_USERS:
        yield from _signature_lines(name, kind)
    protocols = ("__enter__", "__aenter__", "__bool__")
    for member, value in inspect.getmembers(kind):
        ours = getattr(value, "__module__", "") or ""
        if member in protocols or (isinstance(value, property) and not member.startswith("_")):
            yield f"python {name}.{member}"
        elif ours.startswith("tracestore") and callable(value) and not member.startswith("_"):
            yield from _signature_lines(f"{name}.{member}", value)
            if not inspect.isfunction(inspect.getattr_static(kind, member)):
                yield f"python {name}.{member}: can be called on the class"


def _model_lines(name, kind):
    for field, info in kind.model_fields.items():
        yield from (f"python {name}.{field}: takes {word}" for word in _words(info.annotation))
        if isinstance(info.default, str | int):
            yield f"python {name}.{field}: defaults to {info.default!r}"
        yield f"python {name}.{field}"
        if info.is_required():
            yield f"python {name}:{DEMANDS}{field}"


def _words(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [word for part in typing.get_args(annotation) for word in _words(part)]


def _field_lines(path, annotation):
    """The fields of a result, and those of the results inside it that have no public name."""
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
        if issubclass(annotation, tuple):
            yield f"python {path}: unpacks as {', '.join(annotation._fields)}"
        for field, inner in hints(annotation).items():
            if not field.startswith("_"):
                yield f"python {path}.{field}"
                yield from _field_lines(f"{path}.{field}", inner)
    for part in typing.get_args(annotation):
        yield from _field_lines(path, part)


def _signature_lines(name, function):
    yield f"python {name}: is {'async' if inspect.iscoroutinefunction(function) else 'plain'}"
    if not inspect.isclass(function):
        returned = hints(inspect.unwrap(function)).get("return")
        yield from _field_lines(f"{name}()", returned)
        if (kind := typing.get_origin(returned)) in (list, dict, Iterator):
            yield f"python {name}: returns a {kind.__name__}"
    parameters = inspect.signature(function).parameters.values()
    for place, one in enumerate((one for one in parameters if one.name != "self"), 1):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"python {name}: takes {one.kind.description} arguments"
            continue
        if one.kind is not one.KEYWORD_ONLY:
            yield f"python {name}: argument {place} is {one.name}"
        if one.kind is not one.POSITIONAL_ONLY:
            yield f"python {name}: {one.name}="
        if one.default is one.empty:
            yield f"python {name}:{DEMANDS}{one.name}"
        else:
            yield f"python {name}: {one.name} defaults to {one.default!r}"


def policy_lines():
    """What the lab hands to a user's policy."""
    found = set()

    class Spy:
        def plan(self, scenario):
            found.update(f"policy plan(): scenario.{key}" for key in scenario)
            found.update(f"policy plan(): tool.{key}" for key in scenario.tools[0])
            asks = [{"tool": one.name, "wait_s": one.wait_s} for one in scenario.tools]
            return {"requests": asks, "branches": {}}

        def act(self, plan, receipts):
            found.update(f"policy act(): receipts{key}" for key in keys(list(receipts)))
            members = (name for name in ("status", "confirmed") if hasattr(receipts, name))
            found.update(f"policy act(): receipts.{name}" for name in members)
            return "hold"

    tracestore.Lab(SCENARIO).run(Spy, episodes=10)
    return found
