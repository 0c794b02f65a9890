"""Scenario and schedule files."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from tracestore.importers.documents import Bad, Document
from tracestore.importers.sources import open_source
from tracestore.replay.errors import TracestoreError, located
from tracestore.replay.planning.scenario import Scenario, parse_scenario
from tracestore.replay.planning.schedule import Draw, Header, parse_draw, parse_header

File: TypeAlias = str | os.PathLike[str]
ScenarioSource: TypeAlias = File | Mapping[str, Any]


def _documents(file: File) -> Iterator[Document]:
    with open_source(file) as (source, _):
        for document in source.documents():
            if isinstance(document, Bad):
                raise TracestoreError(f"{file}:{document.line}: {document.reason}")
            yield document


@contextmanager
def _at(file: File, line: int = 0) -> Iterator[None]:
    try:
        yield
    except TracestoreError as error:
        raise located(error, os.fspath(file), line) from None


def read_scenario(source: ScenarioSource) -> Scenario:
    if isinstance(source, Mapping):
        return parse_scenario(source)
    documents = list(islice(_documents(source), 2))
    with _at(source):
        if len(documents) != 1:
            holds = "more than one" if documents else "none"
            raise TracestoreError(f"a scenario is one JSON object, and this file holds {holds}.")
        return parse_scenario(documents[0].value)


def saved_draws(file: File, scenario: Scenario) -> tuple[Header, Iterator[Draw]]:
    """A schedule's header and its episodes. The whole file is checked before any is given."""
    if os.path.exists(file) and not os.path.isfile(file):
        raise TracestoreError(f"{file}: a schedule must be a plain file, as it is read twice.")
    header, checked = _schedule(file, scenario)
    count = sum(1 for _ in checked)
    if count != header.episodes:
        raise TracestoreError(
            f"{file}: `episodes` is {header.episodes:,}, but the file holds {count:,}. "
            "It was cut off or edited."
        )
    return _schedule(file, scenario)


def _schedule(file: File, scenario: Scenario) -> tuple[Header, Iterator[Draw]]:
    documents = _documents(file)
    first = next(documents, Document(1, 0, None))
    with _at(file, first.line):
        header = parse_header(first.value, scenario)

    def episodes() -> Iterator[Draw]:
        for episode, document in enumerate(documents, 1):
            with _at(file, document.line):
                draw = parse_draw(document.value, scenario, episode)
            yield draw

    return header, episodes()


def write_new(file: File, chunks: Iterable[bytes]) -> None:
    """Write a file whole or not at all. One that is there with other content is never replaced."""
    path = Path(file)
    if path.is_dir() or not path.parent.is_dir():
        raise TracestoreError(f"{file}: name a file in a folder that exists.")
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.part")
    try:
        with partial.open("wb") as out:
            out.writelines(chunks)
        if path.exists() and not filecmp.cmp(path, partial, shallow=False):
            raise TracestoreError(
                f"{file} is already there, with other content. Delete it, or name another file."
            )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
