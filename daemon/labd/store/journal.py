"""Queries on what was done at the bench: actions, starts of pumps, and questions to people."""

import json
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import takewhile

from labd.core.question import Question
from labd.store.rows import Entry, Run, Transfer, Trial
from labd.store.table import Table

_LIQUID = "total(confirmed - air - maybe_air), total(confirmed + uncertain - air)"  # the least and the most


class Journal(Table[Entry]):
    name, key = "actions", ("id",)

    def of_run(self, run: str) -> Iterator[Entry]:
        return self._each("run = ?", run)

    def after(self, run: str, entry: str) -> Iterator[Entry]:
        """Those of the run that were begun after this one. The `+` has SQLite start from there."""
        return self._each("+run = ? AND rowid > (SELECT rowid FROM actions WHERE id = ?)", run, entry)

    def of_step(self, run: str, step: int) -> list[Entry]:
        """Step 0 is the setup."""
        return self._all("run = ? AND step = ?", run, step)

    def of_trial(self, trial: Trial) -> list[Entry]:
        """The trial's actions and the setup's, whose results a trial can use."""
        return self._all("run = ? AND (step = 0 OR (step = ? AND trial = ?))", trial.run, trial.step, trial.number)

    def results_of_trial(self, trial: Trial) -> list[Entry]:
        """Of those, the ones that have or await a result."""
        where = "run = ? AND (step = 0 OR (step = ? AND trial = ?)) AND (results != '{}' OR kind = 'await_result')"
        return self._all(where, trial.run, trial.step, trial.number)

    def of_kind(self, run: str, kind: str) -> Iterator[Entry]:
        return self._each("run = ? AND kind = ?", run, kind)

    def of_analysis(self, run: str) -> list[Entry]:
        return self._all("id > ?1 || '/analysis/' AND id < ?1 || '/analysis0'", run)

    def names_of_results(self, run: str) -> list[str]:
        """Of the numbers that its actions gave. 0.1.0 kept those only under `results`."""
        sql = (
            "SELECT DISTINCT each.key FROM actions, json_each(iif(given = '{}', results, given)) AS each"
            " WHERE run = ? AND json_type(each.value, '$[0]') IN ('real', 'integer')"
        )
        return [name for (name,) in self.database.execute(sql, (run,))]

    def with_summary(self, run: str, trial: int | None, latest: int) -> tuple[list[Entry], int]:
        """The latest that have figures for a report, of one trial or of all, and the number of the others."""
        where = """run = ?1 AND (?2 IS NULL OR trial = ?2) AND instr(basis, '"summary":')"""
        found = self._all(where, run, trial, order="rowid DESC", limit=latest)[::-1]
        return found, self._count(where, run, trial) - latest if len(found) == latest else 0

    def still_open(self, run: str | None) -> list[Entry]:
        return self._all("run = ? AND status = 'open'", run)

    def last_part(self, entry: Entry) -> Entry | None:
        """The latest action to have begun inside this one, at any depth."""
        return self._first("rowid = (SELECT max(rowid) FROM actions WHERE id > ?1 || '/' AND id < ?1 || '0')", entry.id)

    def results_outside_trials(self, run: str) -> list[Entry]:
        return self._all("run = ? AND trial IS NULL AND results != '{}'", run)

    def results_backwards(self, run: str | None, trial: int | None) -> Generator[Entry, None, None]:
        """Those with results that this trial can use, the latest first. The `+` keeps SQLite from sorting them all."""
        where = "+run IS ? AND (trial IS NULL OR trial = ?) AND results != '{}'"
        return self._each(where, run, trial, order="rowid DESC")

    def last_begun(self, run: str, until: float, count: int) -> list[Entry]:
        return self._all("run = ? AND started <= ?", run, until, order="step DESC, rowid DESC", limit=count)

    def commands(self, run: str, start: float, end: float) -> list[float]:
        """When the run gave each new setpoint in this time. It reads back only that far."""
        sql = "SELECT started, kind FROM actions WHERE +run = ? ORDER BY rowid DESC"
        with closing(self.database.stream(sql, (run,))) as rows:
            recent = list(takewhile(lambda row: row[0] >= start, rows))
        return [at for at, kind in recent if at <= end and kind in ("heat", "heat_off", "set", "stir", "switch")]

    def count(self, run: str, status: str | None = None) -> int:
        return self._count("run = ? AND status = coalesce(?, status)", run, status)


class Transfers(Table[Transfer]):
    name, key = "transfers", ("id",)

    def unsettled(self, bench: str) -> list[Transfer]:
        return self._all("bench = ? AND status IN ('open', 'uncertain')", bench)

    def uncertain(self, run: Run) -> int:
        return self._count("bench = ? AND owner = ? AND status = 'uncertain'", run.bench, run.id)

    def ended_after(self, bench: str, time: float) -> list[Transfer]:
        return self._all("bench = ? AND ended > ?", bench, time, order="ended")

    def doses(self, run: Run, start: float, end: float) -> list[float]:
        """When each of the run's doses in this time began."""
        sql = "SELECT min(started) FROM transfers WHERE bench = ? AND +owner = ? AND ended >= ? GROUP BY dose"
        return [at for (at,) in self.database.execute(sql, (run.bench, run.id, start)) if start <= at <= end]

    def of_owner(self, bench: str, owner: str) -> Iterator[Transfer]:
        return self._each("bench = ? AND owner = ?", bench, owner)

    def past_and_present(
        self, bench: str, owner: str, unsettled: Collection[str]
    ) -> tuple[list[tuple[str, float, float, float, float]], list[Transfer]]:
        """An owner's transfers. Those of actions that have ended are added up: pump, least, most, air and maybe air."""
        past = (
            "status IN ('done', 'settled') AND id NOT IN (SELECT value FROM json_each(?3))"
            " AND EXISTS (SELECT 1 FROM actions WHERE actions.id = transfers.action AND actions.status != 'open')"
        )
        values = (bench, owner, json.dumps(list(unsettled)))
        sums = self.database.execute(
            "SELECT pump, total(confirmed), total(confirmed + uncertain), total(air), total(maybe_air)"
            f" FROM transfers WHERE bench = ?1 AND owner = ?2 AND {past} GROUP BY pump",
            values,
        )
        return sums, self._all(f"bench = ?1 AND owner = ?2 AND NOT ({past})", *values)

    def of_action(self, entry: Entry) -> list[Transfer]:
        """The transfers of an action and of the actions nested in it."""
        return self._all("bench = ? AND instr(action || '/', ?) = 1", entry.bench, f"{entry.id}/")

    def beginning_with(self, place: str) -> list[Transfer]:
        """Those of a trial, or of the setup, in order."""
        return self._all("id > ?1 AND id < ?1 || '~'", place)

    def consumption(self, run: Run, place: str = "") -> list[tuple[str, str, str, int, float, float]]:
        """Pump, source, target, number of doses, and the least and the most that they came to; perhaps of one trial."""
        return self.database.execute(
            f"SELECT pump, source, target, count(DISTINCT dose), {_LIQUID} FROM transfers"
            " WHERE bench = ? AND owner = ? AND (?3 = '' OR instr(id, ?3) = 1) GROUP BY 1, 2, 3 ORDER BY min(started)",
            (run.bench, run.id, place and f"{run.id}/{place}/"),
        )

    def by_action(self, run: Run) -> dict[str, tuple[float, float]]:
        """The least and the most liquid that each action moved itself."""
        sql = f"SELECT action, {_LIQUID} FROM transfers WHERE bench = ? AND owner = ? GROUP BY action"
        return {action: (low, high) for action, low, high in self.database.execute(sql, (run.bench, run.id))}

    def moved_in_procedure(self, trial: Trial) -> list[tuple[str, str, float, float]]:
        """Each action and pump, with the least and the most that it moved in this trial before the cleanup."""
        return self.database.execute(
            f"SELECT action, pump, {_LIQUID} FROM transfers"
            " WHERE id > ?1 AND id < ?1 || 'cleanup' GROUP BY 1, 2 ORDER BY min(started)",  # digits sort before `c`
            (f"{trial.run}/{trial.place}/",),
        )

    def binned(self, run: Run, start: float, end: float, bins: int) -> list[tuple[float, str, int, float, float]]:
        """For each pump and bin of time: its first start, the pump, its doses, and mL confirmed and uncertain."""
        return self.database.execute(
            "SELECT min(at), pump, count(*), total(moved), total(doubt) FROM"
            " (SELECT min(started) AS at, pump, total(confirmed - air - maybe_air) AS moved,"
            "  total(uncertain + maybe_air) AS doubt FROM transfers"
            "  WHERE bench = ?1 AND owner = ?2 GROUP BY dose, pump HAVING at BETWEEN ?3 AND ?4)"
            " GROUP BY pump, CAST((at - ?3) / ?5 AS INTEGER)",
            (run.bench, run.id, start, end, (end - start) / bins),
        )


class Questions(Table[Question]):
    name, key = "questions", ("id",)

    def still_open(self, bench: str) -> list[Question]:
        return self._all("bench = ? AND status = 'open'", bench)

    def for_results(self, bench: str) -> list[Question]:
        return self._all("bench = ? AND kind = 'result'", bench)
