"""The description of an export, as RO-Crate 1.1: https://w3id.org/ro/crate/1.1"""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from labd.core.status import Status
from labd.records.formats import iso
from labd.records.run_context import stamp
from labd.records.tables import Table
from labd.store.rows import Run

METADATA = "ro-crate-metadata.json"
_CONTEXT = ["https://w3id.org/ro/crate/1.1/context", {"sha256": "http://schema.org/sha256"}]
_FORMATS = {".csv": "text/csv", ".parquet": "application/vnd.apache.parquet", ".yaml": "application/yaml"}

Entity = dict[str, Any]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _links(entities: list[Entity]) -> list[Entity]:
    return [{"@id": entity["@id"]} for entity in entities]


def _file(folder: Path, name: str, description: str) -> Entity:
    path = folder / name
    entity = {"@id": name, "@type": "File", "name": path.name, "description": description}
    content = {"encodingFormat": _FORMATS[path.suffix], "contentSize": str(path.stat().st_size)}
    return entity | content | {"sha256": _digest(path)}


def _variables(table: Table) -> list[Entity]:
    return [
        {"@id": f"#{table.name}-{index}", "@type": "PropertyValue", "name": column.heading}
        | ({"unitText": column.unit} if column.unit else {})
        | ({"description": "UTC"} if column.kind == "time" else {})
        for index, column in enumerate(table.columns, 1)
    ]


def describe(folder: Path, run: Run, lines: list[str], written: dict[str, Table], inputs: dict[str, str]) -> None:
    """Write the metadata file. `written` maps paths in `folder` to tables, and `inputs` maps them to descriptions."""
    sources = [_file(folder, name, description) for name, description in inputs.items()]
    results = [
        _file(folder, name, table.description) | {"variableMeasured": _links(_variables(table))}
        for name, table in written.items()
    ]
    variables = {each["@id"]: each for table in written.values() for each in _variables(table)}
    tools: list[Entity] = [
        {"@id": f"#software-{name}", "@type": "SoftwareApplication", "name": name, "version": version}
        for name, version in run.details.versions.items()
    ]
    tools += [
        {"@id": f"#instrument-{name}", "@type": "IndividualProduct", "name": name, "description": identity or "unknown"}
        for name, identity in run.details.instruments.items()
    ]
    status = "Completed" if run.status == Status.COMPLETED else "Failed" if run.status.ended else "Active"
    action = {
        "@id": "#run",
        "@type": "CreateAction",
        "name": f"Run {run.id} of {run.name}",
        "description": f"A {run.kind}, decided by: {run.decider}, with seed {run.seed}.",
        "actionStatus": {"@id": f"http://schema.org/{status if run.started or run.ended else 'Potential'}ActionStatus"},
        "agent": {"@id": "#submitter"},
        "instrument": _links(tools),
        "object": _links(sources),
        "result": _links(results),
    } | {key: iso(at) for key, at in (("startTime", run.started), ("endTime", run.ended)) if at}
    pruned = ["Raw readings of this run have been pruned."] if run.details.pruned else []
    root = {
        "@id": "./",
        "@type": "Dataset",
        "identifier": stamp(run),
        "name": f"{run.name} ({'SIMULATED run' if run.simulated else 'run'} {run.id})",
        "description": " ".join(lines + pruned),
        "keywords": "labd, simulated" if run.simulated else "labd",
        "datePublished": iso(time.time()),
        "license": "No licence has been granted. Ask whoever made the run.",
        "hasPart": _links(results + sources),
        "mentions": {"@id": "#run"},
    }
    descriptor = {
        "@id": METADATA,
        "@type": "CreativeWork",
        "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
        "about": {"@id": "./"},
    }
    person = {"@id": "#submitter", "@type": "Person", "name": run.actor}
    graph = [descriptor, root, *results, *sources, action, person, *tools, *variables.values()]
    (folder / METADATA).write_text(json.dumps({"@context": _CONTEXT, "@graph": graph}, indent=2) + "\n", "utf-8")


def untouched(folder: Path, run: Run, names: list[str]) -> set[str]:
    """Which of these files an earlier export of this run left in `folder`, and nobody has changed since."""
    try:
        graph = {each["@id"]: each for each in json.loads((folder / METADATA).read_bytes())["@graph"]}
        if graph["./"]["identifier"] != stamp(run):
            return set()
        there = [name for name in names if name in graph and (folder / name).is_file()]
        return {METADATA, *(name for name in there if graph[name].get("sha256") == _digest(folder / name))}
    except (OSError, ValueError, LookupError, TypeError):
        return set()
