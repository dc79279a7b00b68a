import csv
import hashlib
import json
import sys
import tracemalloc
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pytest

from labd.records.formats import write_csv
from labd.records.tables import Column, Table, tables
from labd.store.store import Store
from tests.records.made import START, long_run
from tests.records.runs import FORMULA
from tests.support.daemon import command


def export(campaign, out, *options, code=0):
    return command("export", "r1", "--out", out, "--state", campaign.state, *options, code=code)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def folder(campaign, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    listed = json.loads(export(campaign, out, "--json").stdout)["files"]
    assert all(len(rows(out / each["path"])) == each["rows"] > 0 for each in listed if each["path"].endswith("csv"))
    return out


def test_readings_are_all_there_and_an_error_is_never_a_number(campaign, folder):
    written = [row for row in rows(folder / "readings.csv") if row["channel"] == "probe.temperature"]
    with Store(campaign.state) as store:
        (series,) = (each for each in store.readings.series(campaign.run.bench) if each.channel == "probe.temperature")
        stored = list(store.readings.between(series, campaign.run.started, campaign.run.ended))
    assert [datetime.fromisoformat(row["time"]) for row in written] == [
        datetime.fromtimestamp(r.at, UTC) for r in stored
    ]
    assert [float(row["value"]) if row["value"] else None for row in written] == [each.value for each in stored]
    assert {(bool(row["value"]), bool(row["error"])) for row in written} == {(True, False), (False, True)}
    assert {(row["unit"], row["simulated"]) for row in written} == {("degC", "true")}


def test_trials_state_units_and_keep_negative_numbers(folder):
    trials = rows(folder / "trials.csv")
    assert [row["best"] for row in trials] == ["false", "true", "false", "false"]
    assert (trials[1]["warmth [degC]"], trials[1]["shot [uL]"]) == ("41.23456789", "700.0")
    assert float(trials[1]["below [K]"]) == pytest.approx(-59, abs=2)
    assert [row["label"] for row in trials[:3]] == ["-5", f"'{FORMULA}", "a;'@SUM(1)"]


def test_doses_add_up_to_what_left_the_syringe(campaign, folder):
    moved = sum(float(row["confirmed [mL]"]) for row in rows(folder / "doses.csv"))
    assert moved == pytest.approx(10 - campaign.bench.truth.containers["syringe"].volume, abs=0.01)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_text_becomes_a_formula_whatever_the_spreadsheet_splits_on(tmp_path, separator):
    texts = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "\r=1", "x;=1", "x\t+A1", "x\n=1", "-1+1", "＝1", 'x;"=1']
    table = Table("t", "", [Column("n", "number"), Column("=head", "text")], lambda: [(1, text) for text in texts])
    write_csv(table, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert len(cells) > len(texts)
    assert [cell for cell in cells if cell.startswith(tuple("=+-@＝\t\r"))] == []


def test_the_inputs_are_exact_but_for_secrets(campaign, folder):
    assert (folder / "inputs/experiment.yaml").read_bytes() == campaign.text.encode()
    assert "too_hot" in (folder / "inputs/lab.yaml").read_text("utf-8")
    assert not [path for path in folder.rglob("*.*") if b"hunter2secret" in path.read_bytes()]


def test_the_crate_describes_every_file(folder):
    graph = json.loads((folder / "ro-crate-metadata.json").read_text())["@graph"]
    by_id = {each["@id"]: each for each in graph}
    assert len(by_id) == len(graph)
    assert by_id["ro-crate-metadata.json"]["conformsTo"] == {"@id": "https://w3id.org/ro/crate/1.1"}
    root = by_id[by_id["ro-crate-metadata.json"]["about"]["@id"]]
    assert {"name", "description", "datePublished", "license"} <= root.keys()
    assert "SIMULATED" in root["name"]
    parts = {each["@id"] for each in root["hasPart"]}
    assert parts | {"ro-crate-metadata.json"} == {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}
    assert all(by_id[name]["sha256"] == hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in parts)
    values = [
        value for each in graph for held in each.values() for value in (held if isinstance(held, list) else [held])
    ]
    assert all(link["@id"] in by_id or link["@id"].startswith("http") for link in values if isinstance(link, dict))


def test_parquet_has_the_same_rows_with_types(campaign, folder, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    export(campaign, tmp_path, "--parquet")
    typed, text = parquet.read_table(tmp_path / "readings.parquet").to_pylist(), rows(folder / "readings.csv")
    assert [(row["time"], row["value"]) for row in typed] == [
        (datetime.fromisoformat(row["time"]), float(row["value"]) if row["value"] else None) for row in text
    ]
    assert parquet.read_table(tmp_path / "trials.parquet")["label"][1].as_py() == FORMULA
    export(campaign, tmp_path)
    assert not list(tmp_path.glob("*.parquet"))  # or they would go stale beside the newer tables


def test_parquet_without_pyarrow_says_what_to_install(campaign, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "`parquet` extra" in export(campaign, tmp_path / "out", "--parquet", code=2).stderr
    assert not (tmp_path / "out").exists()


def test_only_its_own_unchanged_files_are_replaced(campaign, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export(campaign, tmp_path)
    export(campaign, tmp_path)
    (tmp_path / "trials.csv").write_text("edited")
    assert "trials.csv exists already" in export(campaign, tmp_path, code=2).stderr
    assert (tmp_path / "trials.csv").read_text() == "edited"
    export(campaign, tmp_path, "--force")
    assert len(rows(tmp_path / "trials.csv")) == 4
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert "not a folder" in export(campaign, tmp_path / "notes.txt", code=2).stderr


def test_memory_does_not_grow_with_the_readings(tmp_path):
    with Store(tmp_path / "state", durable=False) as store:
        run = long_run(store, seconds=3000)
        write_csv(tables(store, run)[0], tmp_path / "first.csv")  # fills the tables of times, whose size is fixed
        table = tables(store, run)[0]
        tracemalloc.start()
        count = write_csv(table, tmp_path / "readings.csv")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert count == 30_000
    assert peak < 1_000_000  # as a list, the rows would take five times that


def test_the_quick_way_of_writing_readings_gives_the_same_cells(tmp_path):
    with Store(tmp_path / "state") as store:
        long_run(store, 3000)
        odd = store.readings.register("made", 'a,"b', "=1")
        store.readings.append(
            [(odd.id, int(START + 5) * 1000 + 7, '=bad, "very"\nso'), (odd.id, int(START + 9) * 1000, -1e-7)]
        )
        table = tables(store, store.run("r1"))[0]
        counts = [
            write_csv(each, tmp_path / f"{n}.csv") for n, each in enumerate((table, replace(table, by_channel=None)))
        ]
    assert counts[0] == counts[1] > 20_000
    quick, plain = (pd.read_csv(tmp_path / f"{n}.csv", dtype=defaultdict(lambda: str, value=float)) for n in range(2))
    pd.testing.assert_frame_equal(quick, plain, check_exact=True)
