"""Turns a driver's error into advice on what to check first."""

from labd_drivers.errors import BadReply, InstrumentError, NoReply, PortError

# pyserial wraps the system's errors in its own, so on every platform only the text tells them apart.
PORT_CAUSES = (
    (
        ("exclusively lock", "resource busy", "access is denied"),
        "the port is in use: close the other program, or the other labd, that has it open",
    ),
    (
        ("permission denied",),
        "no permission to open the port: add this user to its group (often dialout), then log in again",
    ),
    (
        ("no such file", "no such device", "cannot find the file", "no usb serial adapter"),
        "there is no such port: check that the adapter is plugged in, and its name in `labd ports`",
    ),
    (("share the serial number",), "two ports have this USB serial number: name the port by its path"),
    (("refused",), "nothing is listening there: check the host, the port number and that the server is running"),
    (("service not known", "getaddrinfo", "name resolution"), "the host's name is unknown: check its spelling"),
    (("timed out", "unreachable", "no route"), "the host does not answer: check its address, power and network cable"),
    (("write timeout",), "flow control is holding data back: check the cable, or set `serial: {rtscts: false}`"),
    (("could not configure", "invalid argument"), "this is not a serial port, or it cannot use these line settings"),
    (("invalid url", "write it as", "port could not be cast", "port out of range"), "the port is misspelt"),
    (
        ("lost ", "gone silent", "as soon as"),
        "the connection dropped: check the cable, and that nothing else is connected",
    ),
)
INSTRUMENT_CAUSES = (
    (("remote mode", "operating mode"), "the instrument is not in remote mode: choose that on its front panel"),
    (("parity",), "the parity or the number of data bits is wrong: compare `serial:` with the instrument's menu"),
    (("no such register",), "the register map does not fit: check `base` (manuals often count from 1) and `table`"),
    (("no such function",), "the instrument keeps these registers in the other table: check `table`"),
    (("motor has no power",), "the pump's motor needs its own 12-24 V supply"),
)
SILENCE = (
    "nothing answered: check the instrument's power, the cable (it may need a null modem), "
    "its address, its baud rate and parity, and that its interface is switched on"
)


def likely_cause(error: BaseException) -> str:
    """The likely cause and what to do about it, or "" if the error's own message says all that is known."""
    if isinstance(error, PortError):
        return _cause_from_message(error, PORT_CAUSES)
    if isinstance(error, InstrumentError):
        return _cause_from_message(error, INSTRUMENT_CAUSES)
    if isinstance(error, BadReply):
        return _cause_from_reply(error.request, error.received)
    return SILENCE if isinstance(error, NoReply) else ""


def _cause_from_message(error: Exception, causes: tuple[tuple[tuple[str, ...], str], ...]) -> str:
    text = str(error).lower()
    return next((cause for signs, cause in causes if any(sign in text for sign in signs)), "")


def _cause_from_reply(request: bytes, received: bytes) -> str:
    if not received:
        return "replies are arriving late, or something else is talking on this line: try a longer `timeout`"
    if received == request:
        return "the request came straight back: the cable is in the wrong socket, or the adapter echoes"
    if _is_text(received):
        return "something answered in another protocol: check `driver`, `address` and that this is the right port"
    one_parity = len({byte.bit_count() % 2 for byte in received}) == 1
    if one_parity and _is_text(bytes(byte & 0x7F for byte in received)):  # a parity bit read as an eighth data bit
        return "the parity or the number of data bits is wrong: the instrument seems to send 7 bits with parity"
    return "the reply is garbled: the baud rate is probably wrong, or two instruments share an address"


def _is_text(data: bytes) -> bool:
    return all(32 <= byte < 127 or byte in b"\x02\x03\t\r\n\x11" for byte in data)
