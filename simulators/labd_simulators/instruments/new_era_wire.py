"""The NE-1000's packets and numbers."""

import binascii
import re

from labd_simulators.instruments.base import LONGEST_REQUEST, Refused

STX, ETX = b"\x02", b"\x03"
NUMBER = re.compile(r"(?=(?:\.?\d){1,4}\.?$)\d*(\.\d{0,3})?")
REQUEST = re.compile(rb"(\*|\d{0,2})(.*)", re.DOTALL)
IGNORED = bytes(range(33)) + b"\x7f"


def show(value: float) -> str:
    """Format a number as the pump does: four digits and a decimal point."""
    for decimals in (3, 2, 1):
        if len(text := f"{value:.{decimals}f}") <= 5:
            return text
    return f"{round(value) % 10000}."


def read(text: str, low: float = 0.0, high: float = 9999.0) -> float:
    if not NUMBER.fullmatch(text):
        raise Refused("?")
    if not low <= float(text) <= high:
        raise Refused("?OOR")
    return float(text)


def packet(payload: bytes) -> bytes:
    """Frame a payload for Safe mode: STX, length, payload, CRC and ETX."""
    return STX + bytes([min(len(payload) + 4, 255)]) + payload + binascii.crc_hqx(payload, 0).to_bytes(2) + ETX


def split(data: bytes) -> tuple[list[bytes], bytes]:
    """Whole requests of either mode, and the bytes that are left. A packet is read by length: its CRC may hold a CR."""
    found = []
    while data:
        if data.startswith(STX):
            if len(data) < 2 or len(data) <= data[1]:
                break
            end = max(data[1], 1) + 1
            found.append(data[:end])
        elif (start := data.find(STX)) > 0 and b"\r" not in data[:start]:
            end = start
        elif end := data.find(b"\r") + 1:
            found.append(data[:end])
        else:
            break
        data = data[end:]
    return found, data[-LONGEST_REQUEST:]


def parse(request: bytes) -> tuple[int | None, str]:
    """The address, None if the request is for every pump, and the command."""
    text = (request[2:-3] if request.startswith(STX) else request).translate(None, IGNORED).upper()
    address, command = REQUEST.findall(text)[0]
    return None if address == b"*" else int(address or 0), command.decode("latin-1")
