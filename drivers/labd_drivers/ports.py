"""This computer's serial ports, by names that survive unplugging."""

import errno
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

LINKS = (Path("/dev/serial/by-id"), Path("/dev/serial/by-path"))


@dataclass(frozen=True)
class Port:
    name: str  # the most stable spelling, to be used as `port:`
    device: str
    description: str


def list_ports() -> list[Port]:
    found = sorted(comports(), key=lambda port: port.device)
    serials = Counter((port.serial_number or "").casefold() for port in found)
    # Earlier folders win: by-id follows the adapter, by-path only the socket that it is in.
    links = {str(link.resolve()): str(link) for folder in reversed(LINKS) for link in sorted(folder.glob("*"))}
    ports = []
    for port in found:
        unique = port.serial_number and serials[port.serial_number.casefold()] == 1
        name = f"usb://{port.serial_number}" if unique else links.get(port.device, port.device)
        product = " ".join(filter(None, [port.manufacturer, port.product]))
        ports.append(Port(name, port.device, product or port.description.replace("n/a", "")))
    return ports


def find_usb(serial_number: str) -> str:
    """The current device path of the USB adapter with this serial number."""
    devices = sorted(
        port.device for port in comports() if (port.serial_number or "").casefold() == serial_number.casefold()
    )
    if not devices or not serial_number:
        raise FileNotFoundError(errno.ENOENT, f"no USB serial adapter has the serial number {serial_number!r}")
    if len(devices) > 1:
        raise OSError(f"{' and '.join(devices)} share the serial number {serial_number}; name one by its path")
    return devices[0]
