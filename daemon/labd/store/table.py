"""A table whose rows are instances of one dataclass. Its subclasses have the named queries."""

import json
from collections.abc import Callable, Generator
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, Generic, TypeVar, get_args, get_origin

from labd.core.status import Status
from labd.store.database import Database
from labd.store.rows import Basis, Details

R = TypeVar("R")


def from_json(annotation: Any, value: Any) -> Any:
    """The value, with a dataclass wherever the annotation names one. A missing field takes its default."""
    kind: Any = next(filter(is_dataclass, (annotation, *get_args(annotation))), None)
    if kind is None or value is None:
        return annotation(value) if annotation in (bool, Status) else value
    return kind(**{each.name: from_json(each.type, value[each.name]) for each in fields(kind) if each.name in value})


def _to_json(value: Any) -> dict[str, Any]:
    if isinstance(value, Basis):  # most are empty
        return {name: each for name, each in vars(value).items() if each or each is False}
    return value.stored() if isinstance(value, Details) else vars(value)  # `asdict` would copy it all first


_ENCODER = json.JSONEncoder(default=_to_json)


def _encode(value: Any) -> str:
    return "{}" if value == {} else _ENCODER.encode(value)  # most are empty


class Table(Generic[R]):
    """Fields are columns. Dicts, lists and dataclasses are stored as JSON."""

    name: ClassVar[str]
    key: ClassVar[tuple[str, ...]] = ()

    def __init__(self, database: Database, row: type[R]) -> None:
        self.database, self._row = database, row
        self._types = types = {field.name: field.type for field in fields(row)}  # type: ignore[arg-type]
        self._json = {name for name, each in types.items() if get_origin(each) in (dict, list) or is_dataclass(each)}
        self._rebuilt = [name for name, each in types.items() if name in self._json or each in (bool, Status)]
        self._save = f"INSERT INTO {self.name} ({', '.join(types)}) VALUES ({placeholders(types)})"
        if self.key:
            changes = ", ".join(f"{column} = excluded.{column}" for column in types if column not in self.key)
            self._save += f" ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {changes}"

    def save(self, row: R) -> None:
        self.saver(row)()

    def saver(self, row: R) -> Callable[[], object]:
        """A function that saves the row as it is now, whenever and on whichever thread it is called."""
        cells = ((name, getattr(row, name)) for name in self._types)
        values = [_encode(cell) if name in self._json else cell for name, cell in cells]
        return lambda: self.database.execute(self._save, values)

    def get(self, *key: Any) -> R | None:
        return self._first(" AND ".join(f"{column} = ?" for column in self.key), *key)

    def all(self) -> list[R]:
        return self._all("1")

    def _first(self, where: str, *values: Any, order: str = "rowid") -> R | None:
        return next(iter(self._all(where, *values, order=order, limit=1)), None)

    def _all(self, where: str, *values: Any, order: str = "rowid", limit: int = -1) -> list[R]:
        return list(self._each(where, *values, order=order, limit=limit))

    def _each(self, where: str, *values: Any, order: str = "rowid", limit: int = -1) -> Generator[R, None, None]:
        sql = f"SELECT {', '.join(self._types)} FROM {self.name} WHERE {where} ORDER BY {order} LIMIT ?"
        for row in self.database.stream(sql, (*values, limit)):
            cells = dict(zip(self._types, row, strict=True))
            for name in self._rebuilt:
                value = json.loads(cells[name]) if name in self._json else cells[name]
                cells[name] = from_json(self._types[name], value)
            yield self._row(**cells)

    def _count(self, where: str, *values: Any) -> int:
        return int(self.database.execute(f"SELECT count(*) FROM {self.name} WHERE {where}", values)[0][0])


def placeholders(values: Any) -> str:
    return ", ".join("?" * len(values))
