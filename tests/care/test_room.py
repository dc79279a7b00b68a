"""Pruning, and the warning before the disk is full."""

import math
import time
from dataclasses import replace

import pytest

from labd.config.lab import parse_lab
from labd.core.errors import FileError
from labd.service.disk import DAY, DiskWatch
from labd.store.store import Store
from tests.care.records import result
from tests.ops.rig import LAB, Pager
from tests.support.command import eventually
from tests.support.daemon import command, daemon_thread
from tests.support.simulated import Simulated

NOW = time.time()
SPIKE, BREAK = 5000, 6000


def ten_days(folder, bench="lab:x"):
    """A reading every 30 s, with one spike and one broken reading early on, and a level every hour."""
    with Store(folder, durable=False) as store:
        probe, level = (store.readings.register(bench, name, "degC") for name in ("probe.temperature", "flask.volume"))
        odd, start = {SPIKE: 99.0, BREAK: "sensor break"}, round(1000 * (NOW - 10 * DAY))
        store.readings.append([(probe.id, start + 30_000 * n, odd.get(n, 20.5 + math.sin(n))) for n in range(28_800)])
        store.readings.append([(level.id, start + 3_600_000 * n, float(n)) for n in range(240)])
    return probe, level


def read(folder, series, since, until):
    """Between two ages, in days."""
    with Store(folder) as store:
        return list(store.readings.between(series, NOW - since * DAY, NOW - until * DAY))


def test_thinning_keeps_spikes_gaps_levels_and_all_that_is_recent_and_gives_room_back(tmp_path):
    probe, level = ten_days(tmp_path)
    old, recent, size = read(tmp_path, probe, 11, 2.1), read(tmp_path, probe, 1.9, 0), (tmp_path / "labd.db").stat()
    done = result("prune", "--thin-after", "2 days", state=tmp_path)
    thinned = read(tmp_path, probe, 11, 2.1)
    assert {old[SPIKE], old[BREAK]} < set(thinned) < set(old)
    assert len(thinned) < len(old) / 30
    assert read(tmp_path, probe, 1.9, 0) == recent
    assert len(read(tmp_path, level, 11, 0)) == 240
    assert done["removed"] == 28_800 - len(read(tmp_path, probe, 11, 0))
    assert (tmp_path / "labd.db").stat().st_size < 0.6 * size.st_size
    assert result("prune", "--thin-after", "3 days", state=tmp_path)["removed"] == 0
    with Store(tmp_path) as store:
        assert old[SPIKE] in store.readings.outline(probe, NOW - 11 * DAY, NOW, 500).extremes


def test_deleting_spares_an_unfinished_run_and_marks_those_that_lose_readings(state):
    probe, _ = ten_days(state)
    with Store(state) as store:
        store.runs.save(replace(store.run("r1"), bench="lab:x", started=NOW - 9 * DAY, ended=NOW - 8 * DAY))
        store.runs.save(replace(store.run("r2"), bench="lab:x", started=NOW - 5 * DAY, ended=None))
    spared = read(state, probe, 4.999, 0)
    command("prune", "--delete-after", "1 day", "--state", state)
    assert read(state, probe, 11, 5.001) == []
    assert read(state, probe, 4.999, 0) == spared
    with Store(state) as store:
        assert [run.details.pruned is not None for run in store.runs.all()] == [True, False]
        assert store.readings.outline(probe, NOW - 11 * DAY, NOW - 5.1 * DAY, 500).extremes == []
        assert store.steps.totals("r1")[0] > 0


@pytest.mark.parametrize("options", [[], ["--thin-after", "30"], ["--delete-after", "-1 day"], ["--thin-after", "3 m"]])
def test_an_unclear_request_removes_nothing(tmp_path, options):
    probe, _ = ten_days(tmp_path)
    command("prune", *options, "--state", tmp_path, code=2)
    assert len(read(tmp_path, probe, 11, 0)) == 28_800


@pytest.mark.parametrize("setting", ["thin_after: 1 min", "delete_after: 30", "warn_below: 5", "warn_below: 1,5 GB"])
def test_a_slip_in_the_lab_file_is_refused(setting):
    with pytest.raises(FileError, match=r"lab.yaml:2: storage\."):
        parse_lab(f"storage:\n  {setting}")


def test_the_daemon_prunes_only_when_the_lab_file_asks_and_only_its_own_bench(tmp_path):
    unasked, asked = Simulated(LAB, tmp_path), Simulated(LAB + "storage: {delete_after: 1 week}", tmp_path)
    series = [ten_days(tmp_path, each.bench.name)[0] for each in (unasked, asked)]
    with daemon_thread(unasked):
        pass
    with daemon_thread(asked):
        eventually(lambda: asked.said("pruned"))
    assert [bool(read(tmp_path, each, 11, 7.1)) for each in series] == [True, False]
    assert read(tmp_path, series[1], 6.9, 6)


def test_a_disk_that_is_nearly_full_is_an_event_an_alert_and_a_metric(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    pager = Pager()
    try:
        with daemon_thread(LAB + "storage: {warn_below: 99999 TB}\n" + pager.section("me"), tmp_path) as daemon:
            eventually(lambda: daemon.bench.said("disk_low"))
            assert "\nlabd_disk_low 1.0" in daemon.http.get("/metrics").text
        assert "labd prune" in pager.wait("me", "Disk nearly full")["message"]
    finally:
        pager.close()


def test_the_warning_comes_again_as_the_room_halves_and_says_how_long_it_lasts():
    watch = DiskWatch(1000)
    warned = {free: watch.left for minute, free in enumerate(range(2000, 100, -1)) if watch.due(60 * minute, free)}
    assert warned == {free: pytest.approx(60 * free) for free in (999, 499, 249, 124)}


def test_a_disk_that_hovers_at_the_limit_warns_once_a_day():
    watch = DiskWatch(1000)
    assert sum(watch.due(3600 * hour, 990 + 20 * (hour % 2)) for hour in range(72)) == 3
