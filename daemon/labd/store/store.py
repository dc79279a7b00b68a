"""The record in one state folder."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Self

from labd.core.errors import InputError, NotFound
from labd.core.question import Question
from labd.store.database import Database
from labd.store.events import Events
from labd.store.file import NAME, Unusable
from labd.store.journal import Journal, Questions, Transfers
from labd.store.readings import Readings
from labd.store.rows import Entry, OtherTrial, Run, Transfer, Trial
from labd.store.runs import OtherTrials, Runs, Trials
from labd.store.steps import Exchange, Exchanges, Step, Steps


class Store:
    """Usable from any thread. Reading needs no lock on the folder."""

    def __init__(self, folder: Path, *, durable: bool = True, name: str = NAME) -> None:
        self.folder = make_private(folder)
        self.database = database = Database(folder / name, durable=durable)
        self.runs = Runs(database, Run)
        self.trials = Trials(database, Trial)
        self.other_trials = OtherTrials(database, OtherTrial)
        self.journal = Journal(database, Entry)
        self.transfers = Transfers(database, Transfer)
        self.questions = Questions(database, Question)
        self.steps = Steps(database, Step)
        self.exchanges = Exchanges(database, Exchange)
        self.events = Events(database)
        self.readings = Readings(database)

    def run(self, name: str) -> Run:
        """The run with this id, or else the newest of this experiment, or the newest of all for `last`."""
        newest = self.runs.newest(10)
        if found := newest[0] if name == "last" and newest else self.runs.named(name):
            return found
        raise NotFound("run", name, [run.id for run in newest])

    def benches(self) -> list[str]:
        return [bench for (bench,) in self.database.execute("SELECT DISTINCT bench FROM series")]

    def recall(self, bench: str) -> dict[str, Any]:
        rows = self.database.execute("SELECT key, value FROM bench_state WHERE bench = ?", (bench,))
        return {key: json.loads(value) for key, value in rows}

    def remember(self, bench: str, key: str, value: Any) -> None:
        """Keep a JSON value for this bench; None forgets it."""
        if value is None:
            self.database.execute("DELETE FROM bench_state WHERE bench = ? AND key = ?", (bench, key))
        else:
            sql = "INSERT OR REPLACE INTO bench_state VALUES (?, ?, ?)"
            self.database.execute(sql, (bench, key, json.dumps(value)))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def store_if_any(folder: Path) -> AbstractContextManager[Store | None]:
    """The store, or None if there is none. A mistyped path must not create a state folder."""
    return Store(folder) if (folder / NAME).exists() else nullcontext()


def existing_store(folder: Path) -> Store:
    require_record(folder)
    return Store(folder)


def require_record(folder: Path) -> None:
    if not (folder / NAME).exists():
        raise InputError(f"{folder} holds no record yet; run something first, or name another folder with --state")


def make_private(folder: Path) -> Path:
    """Create the state folder if needed, and make it accessible only to its owner."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in [folder, *folder.glob(NAME)]:  # SQLite gives the files beside a store the store's own mode
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
    except OSError as error:
        why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise Unusable(f"cannot use {folder} as the state folder: {why}; name another with --state") from None
    return folder
