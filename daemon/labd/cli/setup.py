"""`labd test-alert` and `labd unit`: getting ready to leave the bench alone."""

from typing import Annotated

import typer

from labd.cli.common import DAEMON_ADDRESS, LAB, LabOption, Listen, Reply
from labd.config.lab import load_lab
from labd.core.errors import InputError
from labd.service import logs
from labd.service.alerts.contacts import load_contacts
from labd.service.alerts.heartbeat import ping
from labd.service.alerts.wording import rehearsal
from labd.service.control.client import actor
from labd.service.systemd.unit import unit_file


def test_alert(lab: LabOption = LAB) -> Reply:  # noqa: PT028
    """Send a test message to every contact, and one heartbeat."""
    loaded = load_lab(lab)
    if not loaded.alerts.addresses:
        raise InputError(f"{lab} names nobody to alert; add `alerts: {{to: [$PAGE_ME]}}`, and set PAGE_ME to a URL")
    logs.configure(quiet=True)
    contacts, heartbeat = load_contacts(loaded)
    failures = {each.name: each.send(rehearsal(loaded, place, actor())) for place, each in enumerate(contacts)}
    if heartbeat:
        failures["heartbeat"] = ping(heartbeat)
    return Reply(
        [{"to": name, "sent": not failure, "error": failure} for name, failure in failures.items()],
        "\n".join(f"{name}: {f'NOT sent: {failure}' if failure else 'sent'}" for name, failure in failures.items()),
        failed=any(failures.values()),
    )


def unit(
    lab: LabOption = LAB,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The daemon's user; by default, you.")] = None,
    listen: Listen = DAEMON_ADDRESS,
    credential: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A further secret to pass in.")] = None,
) -> None:
    """Print a systemd unit that runs the daemon from this installation."""
    typer.echo(unit_file(load_lab(lab), user or actor(), listen, credential or []), nl=False)
