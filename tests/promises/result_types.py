"""The types that a user meets in what the public functions and methods return."""

import ast
import functools
import inspect
import sys
import typing

import tracestore


def _is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "tracestore"


@functools.cache
def _namespace(module_name):
    """A module's names, with those that it imports only for type checkers."""
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(node.body, []), module_name, "exec"), names)
    return names


def hints(thing):
    """The annotations of a class or a function, resolved."""
    return typing.get_type_hints(thing, localns=_namespace(thing.__module__))


def classes_in(annotation):
    """Our classes that an annotation names, at any depth."""
    if inspect.isclass(annotation) and _is_ours(annotation):
        yield annotation
    for part in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(part)


def members(kind):
    """The type that each public field, property and method of a class gives, by name."""
    found = dict(hints(kind))
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if inspect.isroutine(function) and _is_ours(function):
            found[name] = hints(inspect.unwrap(function)).get("return")
    entered = ("__enter__", "__aenter__", "__iter__", "__await__")
    return {name: kind for name, kind in found.items() if name[0] != "_" or name in entered}


def reachable():
    """Each class that a public name is or leads to, with the way to it."""
    waiting, found = [], {}
    for name in tracestore.__all__:
        thing = getattr(tracestore, name)
        waiting.append((name, hints(thing)["return"] if inspect.isfunction(thing) else thing))
    for way, annotation in waiting:
        for kind in classes_in(annotation):
            if kind not in found:
                found[kind] = way
                waiting += [(f"{way}.{name}", inner) for name, inner in members(kind).items()]
    return found
