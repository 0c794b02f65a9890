"""Importing files: check all of the input, then append it in short batches."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import tzinfo

from tracestore.decoding import encoding_of
from tracestore.importers.appending import append_in_turns, check_agent_name, existing_log
from tracestore.importers.conflicts import InputFile, Sieve
from tracestore.importers.formats import AUTO, TRANSCRIPTS, Options, format_named
from tracestore.importers.otlp.joining import Joiner
from tracestore.importers.rejects import OPENING, Rejects
from tracestore.importers.sources import File, listed_files, open_source, total_size
from tracestore.importers.spool import Spool
from tracestore.importers.workers import Workers
from tracestore.log.log import Log
from tracestore.replay.errors import PYTHON, Edge, Option, TracestoreError
from tracestore.replay.text.wording import listed
from tracestore.replay.values.pointers import tokens


@dataclass(frozen=True)
class Ingested:
    """What an import did or, in a dry run, would do."""

    appended: int
    already_present: int
    skipped: int
    """Bad records that `skip_bad` set aside."""
    errors: list[str]
    """Why, for the first few of them."""
    differing: int
    """Converted records, among those already present, whose content is not what the log has."""
    differences: list[str]
    """How, for the first few of them."""
    passed_over: dict[str, int]
    """What in a converted file gave no record."""


def ingest(
    store: Log | str | os.PathLike[str],
    files: File | Iterable[File],
    *,
    format: str = "native",
    agent: str | None = None,
    timezone: tzinfo | None = None,
    keep_unknown: bool = False,
    messages: str | None = None,
    skip_bad: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    workers: int = 1,
    edge: Edge = PYTHON,
    progress: Callable[[int, int | None], object] = lambda done, total: None,
) -> Ingested:
    """Append the records in `files`, which are paths or binary streams.

    Bad input raises TracestoreError, appends nothing and creates no store. After a crash, the same
    call finishes the job. `workers` above 1 starts that many processes for a large file.
    `edge` words the reasons for bad records.
    """
    inputs = listed_files(files)
    edge = edge._replace(offers=("agent", "timezone"))
    options = _checked(Options(format, agent, timezone, keep_unknown, messages, edge))
    with ExitStack() as stack:
        target, log = existing_log(store, stack)
        if skip_bad is not None:
            _refuse_overwriting(skip_bad, inputs, target)
        rejects = stack.enter_context(Rejects(skip=skip_bad is not None))
        spool = stack.enter_context(Spool())
        with Workers(workers, options) as readers:
            read, passed_over = _read(inputs, readers, spool, rejects, progress)
        sieve = Sieve(spool, read, rejects)
        sieve.sift(log if log and log.head().seq else None)
        rejects.refuse()
        appended = sieve.new
        if not dry_run:
            if skip_bad is not None:
                rejects.save(skip_bad)
            if log is None:
                log = stack.enter_context(Log(store))  # type: ignore[arg-type]
            converted = all(file.converted for file in read)
            appended = append_in_turns(
                log,
                (row for number in range(spool.size) for row in spool.rows(number)),
                sieve.new,
                sieve.differs if converted else None,
                lambda done, total: progress(total + done, 2 * total),
            )
        return Ingested(
            appended,
            sieve.present + sieve.new - appended,
            rejects.count,
            rejects.first,
            sieve.differing,
            sieve.differences,
            dict(sorted(passed_over.items())),
        )


def _checked(options: Options) -> Options:
    if options.format != AUTO:
        format_named(options.format)
    if not isinstance(options.timezone, tzinfo | None):
        raise TracestoreError('`timezone` must be a tzinfo, such as ZoneInfo("Europe/Paris").')
    if options.keep_unknown and options.format not in ("native", AUTO):
        raise TracestoreError(
            Option("keep_unknown"),
            " is for ",
            Option("format", "native"),
            ". The others always keep.",
        )
    if options.messages is not None:
        if options.format not in (*TRANSCRIPTS, AUTO):
            openai, others = Option("format", "openai"), listed([*TRANSCRIPTS[1:], AUTO])
            raise TracestoreError(Option("messages"), " needs ", openai, f", or one of {others}.")
        try:
            tokens(options.messages)
        except ValueError:
            raise TracestoreError(
                Option("messages"),
                f" {options.messages!r} is not a JSON Pointer. Write it like /traj.",
            ) from None
    if options.agent is not None:
        check_agent_name(options.agent, "agent")
    return options


def _refuse_overwriting(skip_bad: str | os.PathLike[str], inputs: list[File], store: str) -> None:
    taken = os.path.realpath(skip_bad) in (store, f"{store}-wal", f"{store}-shm")
    for file in inputs:
        with suppress(OSError):
            found = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
            taken |= os.path.samestat(found, os.stat(skip_bad))
    if taken:
        raise TracestoreError(
            Option("skip_bad"),
            f" would write over {skip_bad}, which is in use here. Name another file.",
        )
    if os.fspath(skip_bad) == "-":
        raise TracestoreError(
            Option("skip_bad"), " needs the name of a file to write, such as bad.jsonl."
        )
    if os.path.isfile(skip_bad) and _holds_traces(skip_bad):
        # As after `--skip-bad *.jsonl`, which takes the first input for the flag's file.
        raise TracestoreError(
            Option("skip_bad"),
            f" would write over {skip_bad}, which holds other data. It takes the name of a file "
            "to write, apart from the files to read: ",
            Option("skip_bad", "bad.jsonl"),
            ".",
        )


def _holds_traces(path: str | os.PathLike[str]) -> bool:
    """Whether a file is protobuf, or JSON that is not an earlier import's rejects."""
    with open_source(path) as (source, _):
        start = source.peek()
    if format_named("otlp").is_binary(start):
        return True
    text = start.decode(encoding_of(start), "replace")
    return text.lstrip()[:1] in ("{", "[") and not start.startswith(OPENING)


def _read(
    inputs: Sequence[File],
    readers: Workers,
    spool: Spool,
    rejects: Rejects,
    progress: Callable[[int, int | None], object],
) -> tuple[list[InputFile], Counter[str]]:
    """Spool the inputs. Returns them and what they passed over."""
    total, done = total_size(inputs), 0
    files: list[InputFile] = []
    passed_over: Counter[str] = Counter()
    understood = False
    with Joiner() as joiner:
        for number, file in enumerate(inputs):
            with open_source(file) as (source, stored):
                for batch in readers.batches(source):
                    for bad in batch.bad:
                        rejects.add(source.name, *bad)
                    spool.add(number, batch)
                    joiner.add(batch.loose)
                    passed_over += batch.passed_over
                    understood |= batch.understood or batch.size > 0
                    progress(done + stored.position, total and 2 * total)
                files.append(InputFile(source.name, batch.converted))
                done += stored.position
        if joiner:
            for number in range(spool.size):
                spool.keep_only(number, list(map(joiner.joined, spool.rows(number))))
            passed_over += Counter(joiner.unjoined())
    if not understood:
        _refuse_nothing(files, passed_over, rejects)
    return files, passed_over


def _refuse_nothing(files: list[InputFile], passed_over: Counter[str], rejects: Rejects) -> None:
    """Raise, unless the input is empty. Nothing in it was understood."""
    if rejects.count:
        nothing = "Nothing in the input could be read, so nothing was appended."
        raise TracestoreError("\n".join([*rejects.first, nothing]))
    if passed_over:
        seen = "; ".join(f"{what}: {number:,}" for what, number in passed_over.items())
        raise TracestoreError(
            f"Nothing in {listed(file.name for file in files)} gives a record. Found only {seen}. "
            "Import the spans, and any log events with them in the same command."
        )
