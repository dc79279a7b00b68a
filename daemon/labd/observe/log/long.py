"""Long format: each row holds one channel's reading, and a key column names the channel."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from labd.core.errors import InputError
from labd.observe.robust import Floats, Mask
from labd.tables import Table, cells

_KEY = re.compile(r"(channel|sensor|variable|parameter|tag|metric|name|probe|device|instrument|signal)( ?(id|name))?")
_UNIT = re.compile(r"units?|uom")
_MAX_CHANNELS = 1000  # channels


def find_keys(
    table: Table, rows: Mask | slice, columns: list[str], numeric: Collection[str], times: Floats | None
) -> list[str]:
    """The columns that name a row's channel. A column of states or remarks names none."""
    named, unnamed = [], []
    for column in columns:
        heading = cells.fold(column)
        if _UNIT.fullmatch(heading) or (column in numeric and (len(numeric) == 1 or not _KEY.fullmatch(heading))):
            continue
        labels = table.text(column)[rows]
        distinct = set(labels[:5000].tolist())
        if "" in distinct or not 2 <= len(distinct) <= len(labels[:5000]) / 2:
            continue
        changes = labels[1:] != labels[:-1]
        # Channels share their time stamps, start the clock afresh, or take turns.
        shared = times is not None and np.mean(times[1:][changes] <= times[:-1][changes]) > 0.3
        turns = np.mean(changes) > 0.9
        if column in numeric:
            if (shared or turns) and len(distinct) <= 64 and all(map(str.isdigit, distinct)):
                named.append(column)
        elif _KEY.fullmatch(heading):
            named.append(column)
        elif shared or (turns and len(numeric) == 1):
            unnamed.append(column)
    return named or unnamed[:1]


def split_by(table: Table, rows: Mask | slice, keys: list[str]) -> Iterator[tuple[str, str, Mask | slice]]:
    """Each channel's label, its unit if a column gives one, and its rows. Without keys, all rows are one group."""
    if not keys:
        yield "", "", slice(None)
        return
    labels = table.text(keys[0])[rows]
    for key in keys[1:]:
        labels = np.strings.add(np.strings.add(labels, "."), table.text(key)[rows])
    spellings: dict[str, int] = {}
    spelt = np.fromiter((spellings.setdefault(label, len(spellings)) for label in labels), np.intp, len(labels))
    if len(spellings) > _MAX_CHANNELS:
        raise InputError(f"{table.path}: {keys[0]!r} names {len(spellings)} channels, and the limit is {_MAX_CHANNELS}")
    channels: dict[str, list[str]] = {}
    for label in spellings:
        channels.setdefault(cells.fold(label).rstrip("."), []).append(label)
    units = next((table.text(column)[rows] for column in table.columns if _UNIT.fullmatch(cells.fold(column))), None)
    counts = np.bincount(spelt)
    for alike in channels.values():
        # Two spellings that are both in common use, such as T and t, are two channels.
        label = max(alike, key=lambda label: counts[spellings[label]])
        typos = [other for other in alike if 10 * counts[spellings[other]] < counts[spellings[label]]]
        for name in (name for name in alike if name not in typos):
            group = np.isin(spelt, [spellings[each] for each in [name, *(typos if name == label else [])]])
            yield name, cells.name_and_unit(name)[1] if units is None else units[int(group.argmax())], group
