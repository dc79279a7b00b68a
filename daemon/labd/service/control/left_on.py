"""Which instruments an earlier labd may have left on, with the lab files that say how to reach them.

They are noted before labd drives them, and crossed off once they have confirmed the safe state.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from labd.core.errors import InputError
from labd.service.control.contact import LabCopy, lab_from, last_lab_copy, read_contact, write_private

if TYPE_CHECKING:
    from labd.config.instrument import InstrumentConfig
    from labd.config.lab import Lab

LEFT_ON = "left-on.json"
_Entry = tuple[LabCopy, list[str] | None]  # a lab file, and which of its instruments; None is all


def left_on(folder: Path) -> list[_Entry]:
    with suppress(OSError, ValueError, TypeError):
        return [(LabCopy(**copy), names) for copy, names in json.loads((folder / LEFT_ON).read_bytes())]
    contact, copy = read_contact(folder), last_lab_copy(folder)  # 0.1.0 left only these, when it was killed
    return [(copy, None)] if contact and copy and not contact.virtual else []


def departed_from(lab: "Lab", folder: Path) -> dict[str, "InstrumentConfig"]:
    """Those that `lab` does not have at the same place, under names that it does not use."""
    return {shown: config for shown, config, _, _ in _departed(lab, folder)}


def note_left_on(folder: Path, lab: "Lab", names: Collection[str]) -> None:
    """From now on only these may be on: instruments of `lab`, or ones that have departed from it."""
    entries = [(copy, [name]) for shown, _, copy, name in _departed(lab, folder) if shown in names]
    if ours := [name for name, each in lab.instruments.items() if name in names and each.kind and each.roles]:
        entries.append((LabCopy.of(lab), ours))
    write_private(folder / LEFT_ON, json.dumps([(asdict(copy), names) for copy, names in entries]))


def _departed(lab: "Lab", folder: Path) -> Iterator[tuple[str, "InstrumentConfig", LabCopy, str]]:
    from labd.bench.offline_stop import FORMER, MOVED

    def place(config: "InstrumentConfig") -> tuple[object, ...]:
        return config.driver, config.port, config.address, tuple(sorted(config.declared))

    places, taken = set(map(place, lab.instruments.values())), set(lab.instruments)
    for copy, names in left_on(folder):
        with suppress(InputError):  # a plug-in that it needs has been removed
            former = lab if copy.text == lab.document.text else lab_from(copy, sound=[copy.text])
            if former.simulated and former.simulated != lab.simulated:
                continue  # they ended with that `labd sim`
            for name, config in former.instruments.items():
                if config.kind and config.roles and (names is None or name in names) and place(config) not in places:
                    now = lab.instruments.get(name)
                    shown = name + MOVED if now and now.driver == config.driver else name
                    while shown in taken:
                        shown = FORMER + shown
                    places.add(place(config))
                    taken.add(shown)
                    yield shown, config, copy, name
