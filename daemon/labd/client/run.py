"""One run: waiting for it, and its record as DataFrames."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, Self

from labd.core.errors import LabdError
from labd.core.status import Status
from labd.core.text import clip, printable
from labd.service.control.client import segment

if TYPE_CHECKING:
    import pandas

POLL = 0.25  # s
BAR, WIDTH = 20, 79  # characters
_DTYPES = {"number": "float64", "integer": "Int64", "boolean": "boolean"}


class Source(Protocol):
    """The API's routes, or a stand-in that reads a state folder."""

    def get(self, path: str, **query: object) -> Any: ...

    def post(self, path: str) -> Any: ...


class Run:
    """Made by `Lab.submit`, `Lab.run` or `simulate`. Each call reads the record as it is then."""

    def __init__(self, id: str, source: Source) -> None:
        self.id, self._source = id, source

    def __repr__(self) -> str:
        with suppress(LabdError):
            return printable("\n".join(self.summary()["outcome"]))
        return f"run {self.id}, whose daemon does not answer"

    def summary(self) -> dict[str, Any]:
        """As `labd show --json` prints it."""
        return dict(self._source.get(f"runs/{self.id}"))

    @property
    def status(self) -> str:
        return str(self.summary()["status"])

    def wait(self, timeout: float | None = None, *, progress: bool | None = None) -> Self:
        """Until it has ended, in whatever way. After `timeout` seconds it raises TimeoutError, and the run goes on."""
        shown = sys.stdout.isatty() or "ipykernel" in sys.modules if progress is None else progress
        deadline, last = None if timeout is None else time.monotonic() + timeout, ""
        try:
            while line := self._present():
                if shown and line != last:
                    print(f"\r{(last := line):<{WIDTH}}", end="", flush=True)
                if deadline is not None and time.monotonic() >= deadline:
                    raise TimeoutError(f"after {timeout:g} s: {line}")
                time.sleep(POLL)
        finally:
            if last:
                print(f"\r{'':<{WIDTH}}\r", end="", flush=True)
        if not Status(status := self.status).ended:
            raise LabdError(f"{self.id} is {status}, and nothing is carrying it out: {self.summary()['reason']}")
        return self

    def _present(self) -> str:
        """A line on how it stands, or nothing once it has left the queue. The bar shows its longest forecast."""
        now = self._source.get("status")
        if not (run := next((each for each in now["runs"] if each["run"] == self.id), None)):
            return ""
        asked = (f"asks: {each['message']}" for each in now["questions"] if each["run"] == self.id)
        doing = next(asked, "") or (f"{run['status']}: {run['reason']}" if run["reason"] else run["step"])
        done = (now["at"] - run["started"]) / max(run["ends"][-1] - run["started"], 1) if run["ends"] else 0.0
        return printable(clip(f"{self.id} [{'#' * int(BAR * min(done, 1)):.<{BAR}}] {doing or run['status']}", WIDTH))

    def abort(self) -> Self:
        """End it in the safe state, without its cleanup."""
        self._source.post(f"runs/{self.id}/abort")
        return self

    def trials(self) -> "pandas.DataFrame":
        """A row for each trial. Headings have their units, as in `yield [%]`."""
        return self.table("trials")

    def results(self) -> "pandas.DataFrame":
        """A row for each value that an action gave, with its `unit` and its standard `error`."""
        return self.table("results")

    def table(self, name: str) -> "pandas.DataFrame":
        """`trials`, `results`, `actions`, `doses`, `steps`, `events` or `answers`, as `labd export` has them."""
        found = self._source.get(f"runs/{self.id}/tables/{segment(name)}")
        return _frame([(each["name"], each["kind"], each["unit"]) for each in found["columns"]], found["rows"])

    def readings(self, *channels: str) -> "pandas.DataFrame":
        """A row for each reading of these channels, or of all. A bad one has an `error` and no `value`."""
        units, began, rows = self._source.get(f"runs/{self.id}/readings"), self.summary()["started"], []
        for channel in channels or units:
            after = 0.0
            while page := self._source.get(f"runs/{self.id}/readings/{segment(channel)}", after=after):
                rows += [
                    (at, round(at - began, 3), channel, value, units[channel], why or None) for at, value, why in page
                ]
                after = page[-1][0]
        columns = [("time", "time", ""), ("elapsed", "number", "s"), ("channel", "text", ""), ("value", "number", "")]
        return _frame([*columns, ("unit", "text", ""), ("error", "text", "")], rows)


def _frame(columns: list[tuple[str, str, str]], rows: Iterable[Any]) -> "pandas.DataFrame":
    """`columns` are names, kinds and units."""
    try:
        import pandas
    except ImportError:
        raise LabdError("DataFrames need pandas; install labd with its `pandas` extra") from None
    headings = [f"{name} [{unit}]" if unit else name for name, _, unit in columns]
    frame = pandas.DataFrame(list(rows), columns=headings)
    for heading, (_, kind, _) in zip(headings, columns, strict=True):
        if kind == "time":
            frame[heading] = pandas.to_datetime((frame[heading].astype("float64") * 1000).round(), unit="ms", utc=True)
        elif kind in _DTYPES:
            frame[heading] = frame[heading].astype(_DTYPES[kind])
    frame.attrs["units"] = {name: unit for name, _, unit in columns if unit}
    return frame
