"""What users write in their own files: extras, pytest's settings, span attributes, scenarios."""

import inspect
import tomllib
import typing
from pathlib import Path
from unittest.mock import Mock

import pydantic

import tracestore
from tests.promises.pinning import DEMANDS
from tracestore import pytest_plugin
from tracestore.importers.otlp.annotations import EVENT_FIELDS, PREFIX, SPAN_FIELDS
from tracestore.replay.planning.scenario import Scenario

_FOR_DEVELOPERS = {"test", "lint", "bench"}


def setup_lines():
    settings = Path(tracestore.__file__).parents[1] / "pyproject.toml"
    project = tomllib.loads(settings.read_text("utf-8"))["project"]
    yield from (
        f"extra {name}" for name in project["optional-dependencies"].keys() - _FOR_DEVELOPERS
    )
    yield from (f"script {name}" for name in project["scripts"])
    yield from (f"pytest plugin {name}" for name in project["entry-points"]["pytest11"])

    pytest_plugin.pytest_addoption(parser := Mock())
    for flags, options in parser.getgroup().addoption.call_args_list:
        yield from (f"pytest option {flag}: {options.get('action', 'store')}" for flag in flags)
    for (name, *_), options in parser.addini.call_args_list:
        yield f"pytest setting {name}: {options.get('type', 'string')}"

    for kind, fields in SPAN_FIELDS.items():
        yield from (f"otlp {kind or 'other'} span: {PREFIX}{field}" for field in fields)
    for kind, fields in EVENT_FIELDS.items():
        yield from (f"otlp event {PREFIX}{kind}: {field}" for field in fields)

    yield from _model_lines("scenario", Scenario)


def _model_lines(path, annotation):
    if inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel):
        yield f"file {path}"
        for name, field in annotation.model_fields.items():
            yield f"file {path}.{name}"
            if field.is_required():
                yield f"file {path}:{DEMANDS}{name}"
            yield from _model_lines(f"{path}.{name}", field.annotation)
    for part in typing.get_args(annotation):
        yield from _model_lines(path, part)
