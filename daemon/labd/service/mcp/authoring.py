"""Tools for an assistant that writes experiments. It sends a file's text, and so never names a path to be read."""

import asyncio
import json
import subprocess
import tempfile
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from labd.bench.liquid.stock import Bounds
from labd.campaign import warm_start
from labd.config.document import Document
from labd.core.errors import InputError
from labd.experiment.experiment import Experiment
from labd.experiment.forecast import forecast
from labd.experiment.loading import parse_experiment
from labd.experiment.options import Options
from labd.records.summary import summarise
from labd.records.tables import table_named
from labd.service import dry_run
from labd.service.schema import schema
from labd.service.service import Service
from labd.store.store import Store

FILE = "assistant.yaml"
MAX_TEXT = 20_000  # characters; a person has to read it
MAX_UNAPPROVED = 5
MAX_ROWS = 200
SIMULATION_TIMEOUT = 300.0  # s
REAL_ONLY = ("inbox", "alerts", "model")  # keys of the lab file through which a simulation would reach the world
Said = tuple[str, dict[str, Any]]  # text for the model, and the facts behind it


class Tool(BaseModel):
    """A subclass is one tool: its docstring is the description, and its fields are the arguments."""

    model_config = ConfigDict(extra="forbid")
    read_only: ClassVar[bool] = True

    async def perform(self, service: Service, actor: str) -> Said:
        raise NotImplementedError


def _as_json(facts: dict[str, Any]) -> Said:
    return json.dumps(facts, ensure_ascii=False), facts


class ReadLab(Tool):
    """The lab file, with its instruments, containers and limits, and the unit of each channel."""

    async def perform(self, service: Service, actor: str) -> Said:
        lab = service.lab
        units = {name: each.unit.text for name, each in lab.channels.items()}
        return f"{lab.public_text}\n# Channels: {json.dumps(units)}", {"file": lab.public_text, "channels": units}


class ReadSchema(Tool):
    """The JSON Schema of an experiment file, which is written in YAML. Every quantity has its unit: 0.5 mL."""

    async def perform(self, service: Service, actor: str) -> Said:
        return _as_json(await asyncio.to_thread(schema, "experiment"))


class _OfAFile(Tool):
    experiment: Annotated[str, Field(max_length=MAX_TEXT, description="The whole text of the file.")]
    station: str | None = None

    def _as_a_person_sees_it(self) -> str:
        """YAML breaks lines at characters that a browser does not, so an action could pass for part of a comment."""
        text = self.experiment.replace("\r\n", "\n")
        if hidden := next((each for each in text if not each.isprintable() and each not in "\n\t"), None):
            raise InputError(f"remove the character U+{ord(hidden):04X}, which a person could not see")
        if Options.of(text) != Options():
            raise InputError("remove the comment `# labd options`, which only labd writes")
        return text

    async def checked(self, service: Service) -> tuple[Experiment, list[str]]:
        """The experiment, and its forecast from the present levels."""
        levels = {name: Bounds(each.low, each.high) for name, each in (await service.status()).containers.items()}

        def work() -> tuple[Experiment, list[str]]:
            found = parse_experiment(Options(self.station).added_to(self._as_a_person_sees_it()), service.lab, FILE)
            if found.file.shared or not all(map(warm_start.names_a_run, found.file.warm_start)):
                raise InputError("only a person can use `shared`, or a file under `warm_start`; name runs, such as r3")
            warm_start.earlier_trials(found, service.store, simulated=service.simulated)
            lines = forecast(found, levels).lines() + [f"Warning: {each}" for each in found.warnings]
            where = f" at station {self.station}" if self.station else ""
            uses = f"It commands {', '.join(sorted(found.claims & service.lab.instruments.keys())) or 'nothing'}."
            return found, [f"A valid {found.kind}{where}; decider: {found.decider}.", uses, *lines]

        async with service.checking:
            return await asyncio.to_thread(work)


class Check(_OfAFile):
    """Check an experiment against this lab, and forecast its time and consumption. It actuates nothing."""

    async def perform(self, service: Service, actor: str) -> Said:
        _, lines = await self.checked(service)
        return "\n".join(lines), {"forecast": lines}


class Simulate(_OfAFile):
    """Run an experiment on a simulated copy of this lab, as the lab file describes it, with no LLM and no person."""

    seed: int = Field(0, ge=0, lt=2**32)

    async def perform(self, service: Service, actor: str) -> Said:
        found, _ = await self.checked(service)
        if found.decider == "external" or found.kind == "task" or found.file.warm_start:
            raise InputError("a task, an external decider and a `warm_start` cannot be simulated here; use `check`")
        data = Document(service.lab.public_text, "lab.yaml").data
        async with service.simulating:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
                lab, file, state = (Path(name) / each for each in ("lab.yaml", FILE, "state"))
                lab.write_text(json.dumps({key: data[key] for key in data if key not in REAL_ONLY}), "utf-8")
                file.write_text(found.text, "utf-8")
                summary = await _carried_out(dry_run.command(file, lab, state, self.seed, None, {}))
                with Store(state) as store:
                    rows = await asyncio.to_thread(_rows, store, summary["run"], "results", 0)
        return _as_json(summary | {"trials": summary["trials"][:MAX_ROWS], "results": rows})


async def _carried_out(command: list[str]) -> dict[str, Any]:
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, env=dry_run.environment(), **pipes)
    try:
        return dry_run.summary_in(*await asyncio.wait_for(process.communicate(), SIMULATION_TIMEOUT))
    except TimeoutError:
        raise InputError(f"the simulation was ended after {SIMULATION_TIMEOUT:g} s; shorten it to try it") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


class Submit(_OfAFile):
    """Queue an experiment. It starts only once a person has read it and approved it, which you cannot do."""

    read_only = False

    async def perform(self, service: Service, actor: str) -> Said:
        service.refuse_further_runs()
        found, lines = await self.checked(service)
        async with service.checking:
            waiting = [run for run in service.queue.runs.values() if run.details.unapproved]
            if not (run := next((each for each in waiting if each.experiment == found.text), None)):
                if len(waiting) >= MAX_UNAPPROVED:
                    raise InputError(f"{MAX_UNAPPROVED} submissions are waiting for a person already")
                run = await service.queue.submit(found, actor, unapproved="\n".join(lines))
        return f"Submitted as {run.id}, which waits for a person's approval. `follow` tells more.", {"run": run.id}


class Follow(Tool):
    """How a run stands, or how it ended, with its trials. Returns at once."""

    run: str = Field(max_length=200, description="Its id, or `last`.")

    async def perform(self, service: Service, actor: str) -> Said:
        run = await asyncio.to_thread(service.store.run, self.run)
        summary = await asyncio.to_thread(summarise, service.store, service.queue.up_to_date(run))
        now = (each for each in (await service.status()).runs if each.run == run.id)
        present = next((each.model_dump(mode="json", include={"step", "next", "ends", "holds"}) for each in now), {})
        trials = summary["trials"]
        return _as_json(summary | present | {"trials": trials[-MAX_ROWS:], "trials_in_all": len(trials)})


class Results(Tool):
    """One of a run's tables, 200 rows at a time."""

    run: str = Field(max_length=200, description="Its id, or `last`.")
    table: Literal["results", "trials", "doses", "actions", "events"] = "results"
    skip: int = Field(0, ge=0, le=10**7, description="So many rows.")

    async def perform(self, service: Service, actor: str) -> Said:
        return _as_json(await asyncio.to_thread(_rows, service.store, self.run, self.table, self.skip))


def _rows(store: Store, run: str, name: str, skip: int) -> dict[str, Any]:
    table = table_named(store, store.run(run), name)
    rows = list(islice(table.rows(), skip, skip + MAX_ROWS + 1))
    return {"columns": [each.heading for each in table.columns], "rows": rows[:MAX_ROWS], "more": len(rows) > MAX_ROWS}


TOOLS: dict[str, type[Tool]] = {
    "lab": ReadLab,
    "schema": ReadSchema,
    "check": Check,
    "simulate": Simulate,
    "submit": Submit,
    "follow": Follow,
    "results": Results,
}
