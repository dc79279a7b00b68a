"""The folder that is watched for late results."""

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
PATIENCE = 5  # times as long for text that stops in the middle of a line, where 87 may have got as far as 8
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")  # the last only to say that it cannot be read
MAX_TOLD = 5  # problems in one event
REMEDY = "Mend the file and save it again, or type the values with `labd answer`."


@dataclass
class _File:
    stamp: tuple[int, int]  # size, and time of the last change
    since: float  # when it was first seen so
    read: bool = False
    words: set[str] = field(default_factory=set)  # its cells: one may name a sample that is yet to be asked for


class Inbox:
    """Files are left where they are. Reading one again is harmless: a value that its sample has had is ignored."""

    def __init__(self, thread: BenchThread, bench: Bench, results: Results, folder: str) -> None:
        self._thread, self._recorder, self._results = thread, bench.recorder, results
        self._folder = Path(bench.lab.document.file).parent / Path(folder).expanduser()
        with contextlib.suppress(OSError):  # the first look tells of it
            self._folder.mkdir(parents=True, exist_ok=True)
        self._files: dict[str, _File] = {}
        # What has been complained of, so that a restart does not say it all again.
        self._told: dict[str, list[str]] = bench.store.recall(bench.name).get("inbox", {})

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
            await self._tell("", [f"{self._folder}: cannot be read: {error.strerror}"])
            return
        await self._tell("", [])
        self._files = {
            name: known if (known := self._files.get(name)) and known.stamp == stamp else _File(stamp, now)
            for name, stamp in stamps.items()
        }
        for name in self._told.keys() - stamps.keys():
            await self._tell(name, [])
        for name, file in sorted(self._files.items(), key=lambda item: item[1].stamp[1]):
            path, quiet = self._folder / name, now - file.since
            if file.read or quiet < QUIET:
                continue
            if quiet >= PATIENCE * QUIET or await asyncio.to_thread(_whole, path):
                await self._tell(name, await self._read(path, file))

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
        """Returns what is wrong. A bad row spoils no other."""
        thread, results = self._thread, self._results
        file.read = True  # before the questions are fetched, so that one that is put meanwhile is not missed
        try:
            samples = await thread.call(results.by_sample)
            table = await asyncio.to_thread(ResultFile, path, samples)
            file.words = table.words
            if (await asyncio.to_thread(self._stamps)).get(path.name) != file.stamp:
                return []
            problems = []
            for sample, row in table.rows():
                try:
                    await self._take(table, row, samples[sample])
                except InputError as error:
                    problems.append(str(error))
            file.read &= not (file.words & (await thread.call(results.by_sample)).keys()) - samples.keys()
        except InputError as error:
            return [str(error)]
        except (StoreError, OSError):  # the next look tries again
            file.read = False
            return []
        except Exception as error:  # one odd file must not end the watch, and so lose every later result unseen
            structlog.get_logger().exception("inbox failed", file=path.name)
            return [f"{path}: labd failed internally on this file: {error!r}"]
        return problems

    async def _take(self, table: ResultFile, row: Row, asked: list[Question]) -> None:
        for wants in {tuple(each.wants.items()): each.wants for each in asked}.values():
            if values := table.values(row, wants):
                try:
                    await self._thread.call(partial(self._results.take, f"inbox:{table.path.name}", asked, values))
                except InputError as error:
                    raise row.error(f"sample {asked[0].subject}: {error}") from None

    async def _tell(self, name: str, problems: list[str]) -> None:
        if len(problems) > MAX_TOLD:
            problems = [*problems[:MAX_TOLD], f"and {len(problems) - MAX_TOLD} more"]
        if problems == self._told.get(name, []):
            return
        self._told = told = {key: said for key, said in (self._told | {name: problems}).items() if said}

        def note() -> None:
            self._recorder.remember("inbox", told)
            if problems:
                self._recorder.emit(events.ResultRefused("; ".join(problems), file=name, remedy=REMEDY))

        await self._thread.do(note)


def _whole(path: Path) -> bool:
    """Whether it ends as a finished file does. A workbook that is cut short cannot be opened at all."""
    try:
        with path.open("rb") as file:
            file.seek(-2, os.SEEK_END)
            return path.suffix.lower() == ".xlsx" or file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    except OSError:  # on Windows, its writer may have it locked
        return False
