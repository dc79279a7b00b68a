"""`labd check --try`: set each setpoint through the gate, read it back, and make the bench safe again."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labd.actions.tools import parse_call
from labd.bench.gate import Rules
from labd.cli.own_labd import with_own_labd
from labd.config.lab import Lab
from labd.config.setpoints import value_of
from labd.core.errors import InputError, LabdError, Refused
from labd.service.control.client import actor
from labd.service.service import Service

LOOK = 3.0  # s for which each value is left, so that its effect shows


@dataclass
class Tried:
    setpoint: str
    to: str
    ok: bool
    message: str
    afterwards: str = ""


def checked(lab: Lab, tries: Sequence[str]) -> list[dict[str, str]]:
    """The arguments of a `set` for each. All are checked before any instrument is contacted."""
    found = []
    for text in tries:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"write --try '{next(iter(lab.setpoints), 'gas.flow')}=VALUE'")
        try:
            Rules(lab, {}).set(name, value_of(lab.setpoint(name), value))
        except Refused as refusal:
            raise InputError(str(refusal)) from None
        found.append({"setpoint": name, "to": value})
        parse_call("set", found[-1], lab, ["set"], by_person=True)
    return found


def try_out(lab: Lab, state: Path, wanted: Sequence[dict[str, str]]) -> list[Tried]:
    """In order, up to the first that fails. Limits, interlocks, trips and the record apply as they do to any action."""
    return asyncio.run(with_own_labd(lab, state, lambda service: _try_all(service, wanted), "not all were tried"))


async def _try_all(service: Service, wanted: Sequence[dict[str, str]]) -> list[Tried]:
    tried: list[Tried] = []
    for arguments in wanted:
        if all(each.ok for each in tried):
            tried.append(await _try(service, arguments))
        else:
            tried.append(Tried(**arguments, ok=False, message="not tried, since an earlier one failed"))
    await service.close()
    for each in tried:
        instrument, _, key = each.setpoint.partition(".")
        config = service.lab.instruments[instrument]
        if instrument in service.unconfirmed:
            each.ok, each.afterwards = False, f"{instrument} has NOT confirmed the safe state; switch it off by hand"
        elif key in config.safe_values:
            each.afterwards = f"made safe: {config.setpoints[key].show(config.safe_values[key])}, read back"
        else:
            each.afterwards = "switched off, read back" if config.heats_with(key) else "left as it is (`keep`)"
    return tried


async def _try(service: Service, arguments: dict[str, str]) -> Tried:
    try:
        entry = await service.manual.act(actor(), "set", arguments, by_person=True)
    except LabdError as error:
        return Tried(**arguments, ok=False, message=str(error))
    if entry.status != "done":
        return Tried(**arguments, ok=False, message=entry.message)
    setpoint, message = service.lab.setpoint(name := arguments["setpoint"]), f"{entry.message}, and read back"
    if setpoint.effect:
        await asyncio.sleep(LOOK + min(service.lab.poll, 10))
        reading = (await service.status()).instruments[name.partition(".")[0]].channels[setpoint.effect]
        shown = "is unreadable" if reading.value is None else f"reads {setpoint.show(reading.value)}"
        message += f"; {setpoint.effect} {shown}"
    return Tried(**arguments, ok=True, message=message)
