"""The parts of the page, as HTML that the browser merges into what it shows."""

import time
from typing import Annotated

from pydantic import BaseModel, Field

from labd.config.lab import Lab
from labd.core.events import UNCERTAIN
from labd.records.rendering import render
from labd.records.run_context import foremost
from labd.records.run_view import RunView
from labd.service.status import BenchStatus
from labd.store.store import Store

LATEST = 40  # entries of each list; the report has them all
EARLIER = 12  # runs

_Time = Annotated[float, Field(gt=0, lt=1e11)]


class Choice(BaseModel):
    """Which run to show, and which part of it to plot: a trial, the last seconds, or from `start` to `end`."""

    run: str | None = None
    trial: int | None = None
    last: _Time | None = None
    start: _Time | None = None
    end: _Time | None = None


def bench_view(status: BenchStatus, lab: Lab) -> bytes:
    """It reads no disk, so it stays current when that fails."""
    return render("bench.html", __package__, status=status, lab=lab, uncertain_key=UNCERTAIN)


def run_view(store: Store, bench: str, choice: Choice) -> bytes:
    runs = store.runs.newest(EARLIER)
    run = store.run(choice.run) if choice.run else foremost(store, bench)
    account = run and RunView(store, run, LATEST)
    window = account and account.window(choice.trial, choice.last)
    if window and choice.start and choice.end and choice.start < choice.end:
        window = choice.start, choice.end
    offset = time.localtime(window[1] if window else None).tm_gmtoff
    return render(
        "run.html", __package__, run=run, account=account, window=window, offset=offset, choice=choice, runs=runs
    )
