"""`labd demo`, `labd init` and `labd schema`: the shipped examples."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from labd.cli.common import LAB, JsonOption, Reply, SeedOption, StateOption
from labd.cli.run import foreground
from labd.config.document import read_text
from labd.config.lab import load_lab, parse_lab
from labd.core.errors import InputError
from labd.experiment.loading import load_experiment
from labd.store.folder import STATE

EXAMPLES = Path(__file__).parents[1] / "examples"

SchemaKind = Literal["lab", "experiment"]
ModelOption = Annotated[str | None, typer.Option(metavar="NAME", help="The LLM that decides.")]
BaseUrlOption = Annotated[str | None, typer.Option(metavar="URL", help="The LLM's server, such as Ollama's.")]
ModelLab = Annotated[
    Path, typer.Option("--lab", envvar="LABD_LAB", metavar="FILE", help="Take only the `model:` of this lab file.")
]


def demo(
    seed: SeedOption = 0,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    lab: ModelLab = LAB,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Find the conditions for an 85 % yield on a simulated bench. Needs no hardware and no key."""
    text = read_text(EXAMPLES / "demo" / "lab.yaml")
    if section := model_section(lab, model, base_url):
        text += f"\nmodel: {json.dumps(section)}\n"
    experiment = load_experiment(EXAMPLES / "demo" / "experiment.yaml", parse_lab(text, "the demo's lab.yaml"))
    foreground(experiment, state, simulate=True, seed=seed, as_json=as_json)
    if not as_json:
        typer.echo(
            "\nNext: `labd page` or `labd report` shows this with plots, and `labd init DIR` gives you a lab to edit."
        )


def model_section(lab: Path, name: str | None, base_url: str | None) -> dict[str, Any]:
    """The lab file's `model:`, if there is one, with what the command line says in place of its own."""
    section = dict(load_lab(lab).document.data.get("model") or {}) if lab != LAB or lab.exists() else {}
    section |= {key: value for key, value in (("name", name), ("base_url", base_url)) if value}
    if section and not {"name", "base_url"} <= section.keys():
        raise InputError("--model and --base-url go together, as in --model local --base-url http://127.0.0.1:8080/v1")
    return section


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")],
) -> Reply:
    """Write the example labs and experiments into a folder. No file that is there gets changed."""
    files = {folder / source.relative_to(EXAMPLES): source.read_bytes() for source in sorted(EXAMPLES.rglob("*.*"))}
    schemas = {folder / f"{kind}.schema.json": _schema_text(kind).encode() for kind in get_args(SchemaKind)}
    try:
        if changed := [path for path, content in files.items() if path.exists() and path.read_bytes() != content]:
            raise InputError(f"{changed[0]} is there already, and differs from the example; choose another folder")
        for path, content in (files | schemas).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    others = sorted({path.parent.name for path in files if path.parent != folder})
    enter = "" if folder == Path() else f"  cd {shlex.quote(folder.as_posix())}\n"
    text = (
        f"Wrote a small lab to {folder.resolve()}, and more examples to its folders {', '.join(others)}. Try:\n\n"
        f"{enter}  labd check recipe.yaml\n  labd run recipe.yaml --simulate"
    )
    return Reply({"files": [*map(str, files), *map(str, schemas)]}, text)


def schema(kind: Annotated[SchemaKind, typer.Argument(metavar="lab|experiment")]) -> None:
    """Print the JSON Schema of a file, for an editor that completes and checks YAML."""
    typer.echo(_schema_text(kind))


def _schema_text(kind: SchemaKind) -> str:
    from labd.service.schema import schema as file_schema  # it loads every driver and the simulators

    return json.dumps(file_schema(kind), indent=1)
