"""State folders with something in them, and ways to look at one from outside."""

import hashlib
import json
import sqlite3
from contextlib import closing

from tests.ops.rig import LAB
from tests.support.daemon import command
from tests.support.model import ModelServer, call
from tests.support.simulated import Simulated

KEY = "correct horse 'battery' staple"


def task(folder, word):
    """A model's run with `word` in its file, its prompts, its replies, its learnings and its checkpoints."""
    script = [
        call("dose", pump="feed", volume="1 mL", hypothesis=f"{word} dissolves"),
        call("note", text=f"{word} needs one millilitre"),
        call("measure", channel="probe.temperature", duration="5 s"),
    ]
    with ModelServer(script) as model:
        bench = Simulated(LAB + model.section(), folder)
        run = bench.run(f"name: {word}\nobjective: Dissolve the {word}.\ntools: [dose, measure]\n")
    assert run.status == "completed", run.reason
    return run


def holding(folder, word):
    """The files that have this word in them."""
    return [path.name for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def fingerprint(folder):
    """Of the files that hold data. SQLite's `-shm` is only an index, which every reader rebuilds."""
    files = [path for path in folder.glob("labd.db*") if not path.name.endswith("-shm")]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def result(*arguments, state):
    return json.loads(command(*arguments, "--state", state, "--json").stdout)
