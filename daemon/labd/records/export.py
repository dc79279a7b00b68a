"""A run's whole record as a folder of files."""

import importlib.util
from pathlib import Path

from labd.core.errors import InputError
from labd.records import crate
from labd.records.formats import write_csv, write_parquet
from labd.records.outcome import three_lines
from labd.records.output import refuse_to_replace, staging
from labd.records.tables import tables
from labd.store.rows import Run
from labd.store.store import Store

_WRITERS = {"csv": write_csv, "parquet": write_parquet}
_EXPERIMENT, _LAB = "inputs/experiment.yaml", "inputs/lab.yaml"
_INPUTS = {
    _EXPERIMENT: "The experiment file, with any amendments.",
    _LAB: "The lab file as it was then, without its secrets.",
}


def export(
    store: Store, run: Run, folder: Path, *, parquet: bool = False, force: bool = False
) -> dict[str, int | None]:
    """Write the export. Returns each file's path in `folder`, with its number of rows if it is a table."""
    if parquet and importlib.util.find_spec("pyarrow") is None:
        raise InputError('Parquet needs pyarrow; install labd with its `parquet` extra: pip install ".[parquet]"')
    possible = {f"{table.name}.{form}": table for table in tables(store, run) for form in _WRITERS}
    wanted = {name: table for name, table in possible.items() if parquet or name.endswith(".csv")}
    names = [*wanted, *_INPUTS, crate.METADATA]
    earlier = crate.untouched(folder, run, [*possible, *_INPUTS])
    if not force:
        refuse_to_replace(*(folder / name for name in names if name not in earlier))
    with staging(folder) as stage:
        rows = {name: _WRITERS[name.split(".")[1]](table, stage / name) for name, table in wanted.items()}
        for place in (stage, folder):
            (place / "inputs").mkdir(exist_ok=True)
        (stage / _EXPERIMENT).write_bytes(run.experiment.encode())
        (stage / _LAB).write_bytes(run.lab.encode())
        crate.describe(stage, run, three_lines(store, run), wanted, _INPUTS)
        for name in names:
            (stage / name).replace(folder / name)
        for name in earlier.difference(names):
            (folder / name).unlink()
    return {name: rows.get(name) for name in names}
