"""The record in one state folder."""

import json
from pathlib import Path
from typing import Any, Self

from labd.core.errors import NotFound
from labd.store.database import Database
from labd.store.file import NAME, Unusable
from labd.store.other_trials import OtherTrial
from labd.store.readings import Readings
from labd.store.rows import Entry, Event, Question, Run, Transfer, Trial
from labd.store.steps import Step
from labd.store.table import Table


class Store:
    """Usable from any thread. Reading needs no lock on the folder."""

    def __init__(self, folder: Path, *, durable: bool = True, name: str = NAME) -> None:
        self.folder = make_private(folder)
        self.database = database = Database(folder / name, durable=durable)
        self.runs = Table(database, "runs", Run, ("number",))
        self.trials = Table(database, "trials", Trial, ("run", "number"))
        self.other_trials = Table(database, "other_trials", OtherTrial, ("run", "id"))
        self.journal = Table(database, "actions", Entry, ("id",))
        self.transfers = Table(database, "transfers", Transfer, ("id",))
        self.questions = Table(database, "questions", Question, ("id",))
        self.events = Table(database, "events", Event)
        self.steps = Table(database, "steps", Step, ("run", "number"))
        self.readings = Readings(database)

    def add_run(self, run: Run) -> None:
        """Save a new run, and give it its id."""
        with self.database.transaction():
            self.runs.save(run)
            run.number = self.database.execute("SELECT last_insert_rowid()")[0][0]
            run.id = f"r{run.number}"
            self.runs.save(run)

    def run(self, name: str) -> Run:
        """The run with this id, or else the newest of this experiment, or the newest of all for `last`."""
        by_id = ("1",) if name == "last" else ("id IN (?, 'r' || ?)", name.lower(), name)
        for where in (by_id, ("name = ?", name)):
            if found := self.runs.all(*where, order="number DESC", limit=1):
                return found[0]
        raise NotFound("run", name, [run.id for run in self.runs.all(order="number DESC", limit=10)])

    def recall(self, bench: str) -> dict[str, Any]:
        rows = self.database.execute("SELECT key, value FROM bench_state WHERE bench = ?", (bench,))
        return {key: json.loads(value) for key, value in rows}

    def remember(self, bench: str, key: str, value: Any) -> None:
        """Keep a JSON value for this bench; None forgets it."""
        if value is None:
            self.database.execute("DELETE FROM bench_state WHERE bench = ? AND key = ?", (bench, key))
        else:
            self.database.execute(
                "INSERT OR REPLACE INTO bench_state VALUES (?, ?, ?)", (bench, key, json.dumps(value))
            )

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def make_private(folder: Path) -> Path:
    """The state folder, made if need be, for its owner alone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in [folder, *folder.glob(NAME)]:  # SQLite gives the files beside a store the store's own mode
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
    except OSError as error:
        why = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise Unusable(f"cannot use {folder} as the state folder: {why}; name another with --state") from None
    return folder
