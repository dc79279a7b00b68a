"""The inbox: a folder that is watched for files of late results."""

import asyncio
import contextlib
import os
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import structlog

from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.core import events
from labd.core.errors import InputError, StoreError
from labd.core.question import Question
from labd.runs.result_file import ResultFile
from labd.runs.results import Results
from labd.tables import Row
from labd.tables.cells import fold

LOOK_EVERY = 0.5  # s
QUIET = 2.0  # s without a change, after which a file counts as complete
PATIENCE = 5  # times as long for a file that ends in mid-line: of "87", only "8" may be written so far
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")  # .xls only so that it is reported as unreadable
MAX_REPORTED = 5  # problems in one event
REMEDY = "Correct the file and save it again, or type the values with `labd answer`."


@dataclass
class _File:
    stamp: tuple[int, int]  # size and modification time
    since: float  # when it was first seen with this stamp
    read: bool = False
    words: set[str] = field(default_factory=set)  # its cells, in case a later question asks for one of them


class Inbox:
    """Reads result files and leaves them in place. A second reading is harmless: known values are ignored."""

    def __init__(self, thread: BenchThread, bench: Bench, results: Results, folder: str) -> None:
        self._thread, self._recorder, self._results = thread, bench.recorder, results
        self._folder = Path(bench.lab.document.file).parent / Path(folder).expanduser()
        with contextlib.suppress(OSError):  # `look` reports the error
            self._folder.mkdir(parents=True, exist_ok=True)
        self._files: dict[str, _File] = {}
        # The problems already reported, by file name ("" is the folder). Stored, so that a restart repeats none.
        self._reported: dict[str, list[str]] = bench.store.recall(bench.name).get("inbox", {})

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.Asked) and event.question.kind == "result":
            for file in self._files.values():
                file.read &= fold(event.question.subject) not in file.words

    async def watch(self) -> None:
        while True:
            await self.look(time.monotonic())
            await asyncio.sleep(LOOK_EVERY)

    async def look(self, now: float) -> None:
        """Take the results from every file that has stopped changing."""
        try:
            stamps = await asyncio.to_thread(self._stamps)
        except OSError as error:
            await self._report("", [f"{self._folder}: cannot be read: {error.strerror}"])
            return
        await self._report("", [])
        self._files = {
            name: known if (known := self._files.get(name)) and known.stamp == stamp else _File(stamp, now)
            for name, stamp in stamps.items()
        }
        for name in self._reported.keys() - stamps.keys():
            await self._report(name, [])
        for name, file in sorted(self._files.items(), key=lambda item: item[1].stamp[1]):
            path, quiet = self._folder / name, now - file.since
            if file.read or quiet < QUIET:
                continue
            if quiet >= PATIENCE * QUIET or await asyncio.to_thread(_looks_complete, path):
                await self._report(name, await self._read(path, file))

    def _stamps(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        with os.scandir(self._folder) as entries:
            for entry in entries:
                # Editors and Excel keep their lock files beside the real one.
                if entry.name.lower().endswith(SUFFIXES) and not entry.name.startswith((".", "~")):
                    with contextlib.suppress(FileNotFoundError):
                        if entry.is_file() and (status := entry.stat()).st_size:
                            stamps[entry.name] = (status.st_size, status.st_mtime_ns)
        return stamps

    async def _read(self, path: Path, file: _File) -> list[str]:
        """Take a file's results, and return its problems. A bad row does not affect the others."""
        thread, results = self._thread, self._results
        file.read = True  # before the questions are fetched, so that one asked meanwhile is not missed
        try:
            samples = await thread.call(results.by_sample)
            table = await asyncio.to_thread(ResultFile, path, samples)
            file.words = table.words
            if (await asyncio.to_thread(self._stamps)).get(path.name) != file.stamp:
                return []
            problems = []
            for sample, rows in table.rows().items():
                try:
                    await self._take(table, rows, samples[sample])
                except InputError as error:
                    problems.append(str(error))
            # Read it again if one of its samples has been asked for meanwhile.
            file.read &= not (file.words & (await thread.call(results.by_sample)).keys()) - samples.keys()
        except InputError as error:
            return [str(error)]
        except (StoreError, OSError):  # the next look tries again
            file.read = False
            return []
        except Exception as error:  # one odd file must not end the watch, or later results would go unnoticed
            structlog.get_logger().exception("inbox failed", file=path.name)
            return [f"{path}: labd failed internally on this file: {error!r}"]
        return problems

    async def _take(self, table: ResultFile, rows: list[Row], asked: list[Question]) -> None:
        for wants in {tuple(each.wants.items()): each.wants for each in asked}.values():
            if values := table.values(asked[0].subject, rows, wants):
                try:
                    await self._thread.call(partial(self._results.take, f"inbox:{table.path.name}", asked, values))
                except InputError as error:
                    raise rows[0].error(f"sample {asked[0].subject}: {error}") from None

    async def _report(self, name: str, problems: list[str]) -> None:
        if len(problems) > MAX_REPORTED:
            problems = [*problems[:MAX_REPORTED], f"and {len(problems) - MAX_REPORTED} more"]
        if problems == self._reported.get(name, []):
            return
        self._reported = reported = {key: said for key, said in (self._reported | {name: problems}).items() if said}

        def note() -> None:
            self._recorder.remember("inbox", reported)
            if problems:
                self._recorder.emit(events.ResultRefused("; ".join(problems), file=name, remedy=REMEDY))

        await self._thread.do(note)


def _looks_complete(path: Path) -> bool:
    """Whether the file ends with a line break. A workbook needs no check: a truncated one cannot be opened."""
    try:
        with path.open("rb") as file:
            file.seek(-2, os.SEEK_END)
            return path.suffix.lower() == ".xlsx" or file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    except OSError:  # on Windows, its writer may have it locked
        return False
