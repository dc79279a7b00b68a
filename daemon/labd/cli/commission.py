"""`labd ports`, and the part of `labd check --connect` that reaches the instruments."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from labd.bench.commissioning import Finding, list_ports, survey, tracing
from labd.bench.instrument import make_lines
from labd.bench.naming import bench_name
from labd.bench.runtime.tasks import run_drivers
from labd.cli.common import Reply, columns
from labd.cli.trying import checked, try_out
from labd.config.lab import Lab
from labd.core.text import figure
from labd.service.control.contact import in_use, read_contact
from labd.store.store import store_if_any

NO_PORTS = "This computer has no serial ports. Plug the adapter in, or use `socket://HOST:PORT` for a serial server."


def ports() -> Reply:
    """List the serial ports, each by the name to use in the lab file. None is opened."""
    found = list_ports()
    rows = [("port", "now at", "adapter"), *((each.name, each.device, each.description) for each in found)]
    return Reply({"ports": [asdict(each) for each in found]}, "\n".join(columns(rows)) if found else NO_PORTS)


def connect(
    lab: Lab, state_folder: Path, trace: Path | None = None, tries: Sequence[str] = ()
) -> tuple[bool, dict[str, Any], list[str]]:
    """Identify and read every instrument, then try setpoints. Returns whether all is well, JSON keys, and text."""
    wanted = checked(lab, tries)
    off_limits = _off_limits(lab, state_folder)
    lines = make_lines(lab.instruments, lambda port: None)
    with tracing(lab, lines, trace):
        asked = {each.name: each for each in run_drivers(survey(lab, lines, but=off_limits))}
    findings = [
        asked.get(name) or Finding(name, each.driver, each.port, None, error="not asked", cause=off_limits[name])
        for name, each in lab.instruments.items()
        if each.port and each.kind
    ]
    failed = [each.name for each in findings if each.error]
    text = [line for each in findings for line in _describe(lab, each)]
    if failed:
        text.append(f"{len(failed)} of {len(findings)} failed: {', '.join(failed)}. Nothing was actuated.")
    if trace:
        text.append(f"The trace is in {trace}.")
    tried = try_out(lab, state_folder, wanted) if wanted and not failed else []
    for each in tried:
        text += [f"{'ok' if each.ok else 'FAILED':6}  {each.setpoint}={each.to}"]
        text += [f"{'':10}{detail}" for detail in (each.message, each.afterwards)]
    if not (failed or wanted) and (declared := lab.having("setpoint")):
        text.append(f"No setpoint was changed. To set one, read it back and make it safe: --try '{declared[0]}=VALUE'.")
    document = {"instruments": [{"ok": not each.error} | asdict(each) for each in findings]}
    return not failed and all(each.ok for each in tried), document | {"tried": list(map(asdict, tried))}, text


def _off_limits(lab: Lab, folder: Path) -> dict[str, str]:
    """The instruments that must not be asked, and why. A pump reports an alarm only once, to whoever asks first."""
    if in_use(folder) and not ((contact := read_contact(folder)) and contact.virtual):
        why = f"the port is in use by the labd that is running on {folder}: `labd status` has its readings"
        return dict.fromkeys(lab.instruments, why)
    with store_if_any(folder) as store:
        transfers = store.transfers.unsettled(bench_name(lab)) if store else []
    remedy = "labd ended in the middle of this pump's dose: continue the run, or run `labd stop`, to account for it"
    return {transfer.pump: remedy for transfer in transfers if transfer.status == "open"}


def _describe(lab: Lab, found: Finding) -> list[str]:
    where = f"{found.port}, {found.serial}" if found.serial else found.port
    channels = lab.instruments[found.name].channels
    readings = ", ".join(
        f"{key} {figure(value)} {channels[key].unit}".strip()
        for key, value in found.readings.items()
        if not isinstance(value, str)
    )
    alarms = [f"it reported: {alarm}" for alarm in found.alarms]
    setpoints = ", ".join(f"{key} is set to {shown}" for key, shown in found.setpoints.items())
    details = [readings, setpoints, *alarms, found.error, found.cause and f"likely cause: {found.cause}"]
    heading = f"{'FAILED' if found.error else 'ok':6}  {found.name}: {found.identity or found.driver} ({where})"
    return [heading, *(f"{'':10}{detail}" for detail in details if detail)]
