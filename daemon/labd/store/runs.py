"""Queries on runs and their trials."""

import json
import re
from collections.abc import Sequence

from labd.store.rows import OtherTrial, Parameters, Run, Trial
from labd.store.table import Table

_ESCAPED = r"!\1"
_LOCAL = "coalesce(started, created), 'unixepoch', 'localtime'"
_MONTH = f"substr('JanFebMarAprMayJunJulAugSepOctNovDec', 3 * strftime('%m', {_LOCAL}) - 2, 3)"
_MATCHES = (
    f"(printf('%s %s %s %s %s %s', id, name, status, reason, date({_LOCAL}), {_MONTH}) LIKE ? ESCAPE '!'"
    " OR id IN (SELECT run FROM events WHERE kind IN ('note', 'remark') AND message LIKE ? ESCAPE '!'))"
)


class Runs(Table[Run]):
    name, key = "runs", ("id",)

    def add(self, run: Run) -> None:
        """Save a new run, and give it its number and its id."""
        with self.database.transaction():
            self.save(run)
            sql = "UPDATE runs SET id = 'r' || number WHERE id = '' RETURNING number, id"
            [(run.number, run.id)] = self.database.execute(sql)

    def named(self, name: str) -> Run | None:
        """The run with this id or number, or else the newest run of the experiment with this name."""
        by_id = self._first("id IN (?, 'r' || ?)", name.lower(), name)
        return by_id or self._first("name = ?", name, order="number DESC")

    def newest(self, count: int) -> list[Run]:
        return self._all("1", order="number DESC", limit=count)

    def search(self, words: Sequence[str], before: int | None, count: int) -> list[Run]:
        """The newest, below that number, that have each word in their id, name, local date, outcome or notes."""
        patterns = [f"%{re.sub(r'([%_!])', _ESCAPED, word)}%" for word in words]
        where = "".join(f" AND {_MATCHES.replace('?', f'?{number}')}" for number, _ in enumerate(words, 2))
        return self._all(
            f"number < coalesce(?1, number + 1){where}", before, *patterns, order="number DESC", limit=count
        )

    def next_starts(self, run: Run, count: int) -> list[Run]:
        """The first that began on its bench after it had ended."""
        return self._all(
            "bench = ? AND started >= ? AND id != ?", run.bench, run.ended, run.id, order="started", limit=count
        )

    def unfinished(self, bench: str) -> list[Run]:
        return self._all("bench = ? AND ended IS NULL", bench)

    def begun(self, bench: str) -> list[Run]:
        return self._all("bench = ? AND started IS NOT NULL", bench)

    def of_study(self, study: str) -> list[Run]:
        """The runs that took part in this shared campaign."""
        return self._all("json_extract(details, '$.shared.study') = ?", study)


class Trials(Table[Trial]):
    name, key = "trials", ("run", "number")

    def of_run(self, run: str, *, after: int = 0) -> list[Trial]:
        return self._all("run = ? AND number > ?", run, after, order="number")

    def at_place(self, run: str, place: str) -> Trial | None:
        return self._first("run = ? AND place = ?", run, place)

    def parameters(self, run: str) -> list[Parameters]:
        rows = self.database.execute("SELECT parameters FROM trials WHERE run = ? ORDER BY number", (run,))
        return [json.loads(text) for (text,) in rows]

    def last(self, run: str) -> Trial | None:
        return self._first("run = ?", run, order="number DESC")

    def with_status(self, run: str, status: str) -> list[Trial]:
        return self._all("run = ? AND status = ?", run, status)


class OtherTrials(Table[OtherTrial]):
    name, key = "other_trials", ("run", "id")

    def of_run(self, run: str, *, only_shared: bool = False) -> list[OtherTrial]:
        return self._all("run = ? AND shared >= ?", run, only_shared)

    def delete(self, trial: OtherTrial) -> None:
        self.database.execute("DELETE FROM other_trials WHERE run = ? AND id = ?", (trial.run, trial.id))
