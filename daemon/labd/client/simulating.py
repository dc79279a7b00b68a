"""A simulated run with no daemon."""

import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from labd.client.run import Run
from labd.core.errors import InputError
from labd.service import dry_run

StrPath = str | os.PathLike[str]


def simulate(
    experiment: StrPath,
    lab: StrPath = "lab.yaml",
    *,
    seed: int = 0,
    station: str | None = None,
    set: Mapping[str, object] | None = None,
    state: StrPath | None = None,
) -> Run:
    """As `labd run --simulate`; it returns when that has ended. Without `state`, the record goes with the `Run`."""
    record = _Record(Path(state).expanduser().absolute() if state else Path(tempfile.mkdtemp(prefix="labd-")))
    if not state:
        weakref.finalize(record, shutil.rmtree, record.folder, ignore_errors=True)
    files = Path(experiment).expanduser(), Path(lab).expanduser()
    command = dry_run.command(*files, record.folder, seed, station, set or {})
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=dry_run.environment(), check=False
    )
    return Run(dry_run.summary_in(done.stdout, done.stderr)["run"], record)


class _Record:
    """Answers the routes that a `Run` reads, from a state folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, path: str, **query: Any) -> Any:
        from labd.records import summary, tables
        from labd.store.store import existing_store

        with existing_store(self.folder) as store:
            match [*map(unquote, path.split("/"))]:
                case ["runs", run]:
                    return summary.summarise(store, store.run(run))
                case ["runs", run, "tables", name]:
                    return tables.as_json(tables.table_named(store, store.run(run), name))
                case ["runs", run, "readings"]:
                    return tables.channels_of(store, store.run(run))
                case ["runs", run, "readings", channel]:
                    return tables.readings_after(store, store.run(run), channel, query["after"])
        return {"runs": []}  # the status: nothing is under way

    def post(self, path: str) -> Any:
        raise InputError("this simulation is over")
