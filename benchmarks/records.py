"""Times the opening of a week-long run, and measures the memory that its export takes.

    python -m benchmarks.records [--days 7]

The run has ten channels at 1 Hz and 100 trials. The page is opened in Chromium, which has to be on PATH. Beside it
stands the plain way to plot: read every reading, and keep the lowest and the highest of each column, in SQL.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.options import parse
from labd.store.store import Store
from tests.page.browser import chromium
from tests.records.made import long_run
from tests.records.runs import LAB
from tests.support.command import LABD
from tests.support.daemon import daemon_process

DAY = 86400
# A child's peak memory starts at its parent's, so a small process in between starts the command.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
use = resource.getrusage(resource.RUSAGE_CHILDREN)
print(use.ru_maxrss / 1024, use.ru_utime + use.ru_stime)
"""


def make(state: Path, seconds: int) -> float:
    """Returns the seconds that the plain way takes."""
    with Store(state, durable=False) as store:
        long_run(store, seconds, trials=100)
        began = time.perf_counter()
        for series in store.readings.series("made"):
            plain = "SELECT min(value), max(value) FROM readings WHERE series = ? GROUP BY at / ?"
            store.database.execute(plain, (series.id, seconds * 1000 // 600))
        return time.perf_counter() - began


def command(*arguments: object) -> tuple[float, float]:
    """Peak MB and CPU seconds."""
    out = subprocess.check_output([sys.executable, "-c", PEAK, *LABD, *map(str, arguments)], text=True)
    megabytes, seconds = map(float, out.split())
    return megabytes, seconds


def openings(folder: Path, state: Path, views: list[str], again: int) -> list[tuple[float, float]]:
    """For each view, seconds from the address to the drawn plots: the first time, and the median of so many more."""
    (folder / "lab.yaml").write_text(LAB)
    with daemon_process(folder / "lab.yaml", state, "--simulate") as daemon, chromium() as browser:

        def opening(view: str) -> float:
            with browser.new_context() as context:
                page = context.new_page()
                page.add_init_script(f"localStorage.setItem('labd-token', '{daemon.token}')")
                page.goto(f"{daemon.url}/#run=r1{view}")
                page.wait_for_function("() => document.querySelector('.time .line') && performance.now()")
                return (
                    page.evaluate("() => new Promise(done => requestAnimationFrame(() => done(performance.now())))")
                    / 1000
                )

        return [(opening(view), statistics.median(opening(view) for _ in range(again))) for view in views]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--openings", type=int, default=5, help="of each view, after its first")
    asked = parse(parser, days=0.02, openings=1)
    seconds = round(asked.days * DAY)
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        long, short = folder / "long", folder / "short"
        plain = make(long, seconds)
        make(short, seconds // 20)
        print(
            f"{10 * seconds} readings, {(long / 'labd.db').stat().st_size / seconds / 10:.1f} bytes each (target: 32)"
        )
        print(f"thinning them all in SQL takes {plain:.2f} s")
        views = {"the whole run": "", "its last 24 h": "&last=86400", "its last 5 h": "&last=18000"}
        for name, (first, later) in zip(
            views, openings(folder, long, list(views.values()), asked.openings), strict=True
        ):
            print(
                f"page, {name}: {later:.2f} s, {later / plain:.2f} of that; {first:.2f} s at first (target: about 1 s)"
            )
        _, cpu = command("report", "r1", "--state", long, "--out", folder / "r.html")
        print(f"report: {cpu:.1f} CPU s, {(folder / 'r.html').stat().st_size / 1000:.0f} kB")
        for options in ((), ("--parquet",)):
            (few, _), (all_, cpu) = (
                command("export", "r1", "--state", state, "--out", f"{state}-out", *options) for state in (short, long)
            )
            name = " ".join(("export", *options))
            print(f"{name}: {cpu:.0f} CPU s, {all_:.0f} MB; a run 20 times shorter takes {few:.0f} MB (target: flat)")


if __name__ == "__main__":
    main()
