"""Reads a map's channels in as few requests as it allows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from labd_drivers.base import Values
from labd_drivers.errors import InstrumentError
from labd_drivers.modbus.client import Modbus
from labd_drivers.modbus.registers import Check, Location, Point, Table

LONGEST_READ = 32  # registers; small controllers allow no more


class _Span(NamedTuple):
    table: Table
    start: int
    end: int


class Reader:
    def __init__(self, bus: Modbus, channels: Mapping[str, Point]) -> None:
        self._bus = bus
        self._spans = _merge(span for point in channels.values() for span in _spans(point))
        self._channels = [
            (name, point, self._place(point), [(fault, self._place(fault)) for fault in point.faults])
            for name, point in channels.items()
        ]

    async def read(self, strict: bool = False) -> Values:
        """Read every channel. A refused request gives an error text for its own channels, or raises if `strict`."""
        blocks: list[bytes | str] = []
        for table, start, end in self._spans:
            try:
                blocks.append(await self._bus.read(start, end - start, table))
            except InstrumentError as error:
                if strict:
                    raise
                blocks.append(str(error))
        values: Values = {}
        for name, point, (index, part), faults in self._channels:
            block = blocks[index]
            values[name] = block if isinstance(block, str) else _complaint(faults, blocks) or point.value(block[part])
        return values

    async def expect(self, checks: Iterable[Check]) -> None:
        for check in checks:
            if complaint := check.complaint(await self._bus.read(check.address, check.count, check.table)):
                raise InstrumentError(complaint)

    def _place(self, location: Location) -> tuple[int, slice]:
        """The index of the request that reads this register, and the register's slice of the reply."""
        table, first, last = _span(location)
        index = next(
            i for i, span in enumerate(self._spans) if span.table == table and span.start <= first < last <= span.end
        )
        start = self._spans[index].start
        return index, slice(2 * (first - start), 2 * (last - start))


def _complaint(faults: list[tuple[Check, tuple[int, slice]]], blocks: list[bytes | str]) -> str | None:
    for fault, (index, part) in faults:
        block = blocks[index]
        if complaint := block if isinstance(block, str) else fault.complaint(block[part]):
            return complaint
    return None


def _span(location: Location) -> _Span:
    return _Span(location.table, location.address, location.address + location.count)


def _spans(point: Point) -> list[_Span]:
    block = [_Span(point.table, point.block[0] - point.base, point.block[1] - point.base + 1)] if point.block else []
    return [*block, _span(point), *map(_span, point.faults)]


def _merge(spans: Iterable[_Span]) -> list[_Span]:
    """Join adjacent spans. Gaps are never bridged: a register that the map does not name may be refused."""
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda span: (span.table, span.start, -span.end)):
        last = merged[-1] if merged and merged[-1].table == span.table else None
        if last and span.end <= last.end:
            continue
        if last and span.start <= last.end and span.end - last.start <= LONGEST_READ:
            merged[-1] = last._replace(end=span.end)
        else:
            merged.append(span)
    return merged
