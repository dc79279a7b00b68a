"""A table whose rows are instances of one dataclass."""

import json
from collections.abc import Callable, Iterator
from dataclasses import fields
from enum import Enum
from typing import Any, Generic, TypeVar, get_origin

from labd.store.database import Database

R = TypeVar("R")


def _decoder(annotation: Any) -> Callable[[Any], Any] | None:
    if get_origin(annotation) in (dict, list):
        return json.loads
    return annotation if isinstance(annotation, type) and issubclass(annotation, bool | Enum) else None


class Table(Generic[R]):
    """Fields are columns; dicts and lists are stored as JSON. `where` is always labd's own SQL, with `?` for values."""

    def __init__(self, database: Database, name: str, row: type[R], key: tuple[str, ...] = ()) -> None:
        self.database, self.name, self._row = database, name, row
        self._decoders = {field.name: _decoder(field.type) for field in fields(row)}  # type: ignore[arg-type]
        columns = list(self._decoders)
        self._select = f"SELECT {', '.join(columns)} FROM {name}"
        self._save = f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self._by_key = " AND ".join(f"{column} = ?" for column in key)
        if key:
            changes = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in key)
            self._save += f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"

    def save(self, row: R) -> None:
        self.saver(row)()

    def saver(self, row: R) -> Callable[[], object]:
        """A function that saves the row as it is now, whenever and on whichever thread it is called."""
        values = [
            json.dumps(getattr(row, column)) if decode is json.loads else getattr(row, column)
            for column, decode in self._decoders.items()
        ]
        return lambda: self.database.execute(self._save, values)

    def get(self, *key: Any) -> R | None:
        return next(iter(self.all(self._by_key, *key)), None)

    def all(self, where: str = "1", *values: Any, order: str = "rowid", limit: int = -1) -> list[R]:
        return list(self.each(where, *values, order=order, limit=limit))

    def each(self, where: str = "1", *values: Any, order: str = "rowid", limit: int = -1) -> Iterator[R]:
        for row in self.database.stream(f"{self._select} WHERE {where} ORDER BY {order} LIMIT ?", (*values, limit)):
            yield self._row(
                *(decode(cell) if decode else cell for cell, decode in zip(row, self._decoders.values(), strict=True))
            )

    def count(self, where: str = "1", *values: Any) -> int:
        return int(self.database.execute(f"SELECT count(*) FROM {self.name} WHERE {where}", values)[0][0])
