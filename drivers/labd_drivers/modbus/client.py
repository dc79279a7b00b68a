"""Modbus requests to one unit on a line: Modbus TCP on a `tcp://` port, and RTU on any other.

pymodbus encodes and frames the requests. Its clients are not used, since they resend writes and take a late RTU
reply for the next request's answer.
"""

import struct
from functools import lru_cache, partial

from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU
from pymodbus.pdu.bit_message import ReadCoilsRequest, WriteSingleCoilRequest
from pymodbus.pdu.register_message import (
    ReadHoldingRegistersRequest,
    ReadInputRegistersRequest,
    WriteMultipleRegistersRequest,
    WriteSingleRegisterRequest,
)

from labd_drivers.errors import InstrumentError
from labd_drivers.line import Dialect, Guard, Line
from labd_drivers.modbus.registers import Table

EXCEPTIONS = {1: "no such function", 2: "no such register", 3: "value refused", 4: "device failure", 6: "busy"}
TCP_HEADER = 7

_CODEC = DecodePDU(is_server=False)
_RTU, _TCP = FramerRTU(_CODEC), FramerSocket(_CODEC)


class Modbus:
    """A client for one unit. Each write sets a value, so it is safe to repeat. Addresses are as on the wire."""

    def __init__(self, line: Line, unit: int, timeout: float) -> None:
        self._line = line
        self._unit = unit
        self._tcp = line.port.startswith("tcp://")
        if self._tcp:
            self._dialect = Dialect(_cut_tcp, timeout, peer=unit, unmistakable=True)
        else:
            silence = max(line.serial.time_for(3.5), 0.00175)  # between frames
            self._dialect = Dialect(lambda buffer: _find_rtu(unit, buffer)[0], timeout, silence, peer=unit)

    async def read(self, address: int, count: int = 1, table: Table = "holding") -> bytes:
        request = _read_request(table, address, count)
        return await self._ask(request, bytes([request[0], 2 * count]), 2 * count)

    async def read_word(self, address: int) -> int:
        return int.from_bytes(await self.read(address))

    async def write_word(self, address: int, value: int, guard: Guard = None, stopping: bool = False) -> None:
        """Write one register (function 6)."""
        request = _encode(WriteSingleRegisterRequest(address=address, registers=[value]))
        await self._ask(request, request[:3], 2, guard, stopping)

    async def write(self, address: int, data: bytes, guard: Guard = None, stopping: bool = False) -> None:
        """Write consecutive registers (function 16)."""
        words = list(struct.unpack(f">{len(data) // 2}H", data))
        request = _encode(WriteMultipleRegistersRequest(address=address, registers=words))
        await self._ask(request, request[:5], 0, guard, stopping)

    async def put(self, address: int, data: bytes, function: int | None, guard: Guard, stopping: bool = False) -> None:
        """With function 6 if it is one register, unless `function` is 16."""
        if len(data) == 2 and function != 16:
            await self.write_word(address, int.from_bytes(data), guard, stopping)
        else:
            await self.write(address, data, guard, stopping)

    async def set_word(self, address: int, value: int, guard: Guard = None, stopping: bool = False) -> None:
        """Write one register and read it back: some controllers acknowledge a value that they discard."""
        await self.write_word(address, value, guard, stopping)
        if (taken := await self.read_word(address)) != value:
            raise InstrumentError(f"register {address} is {taken} after it was set to {value}")

    async def read_coil(self, address: int) -> bool:
        return bool((await self._ask(_read_request("coil", address, 1), b"\x01\x01", 1))[0] & 1)

    async def write_coil(self, address: int, on: bool, guard: Guard = None, stopping: bool = False) -> None:
        request = _encode(WriteSingleCoilRequest(address=address, bits=[on]))
        await self._ask(request, request, 0, guard, stopping)

    async def _ask(
        self, request: bytes, head: bytes, length: int, guard: Guard = None, stopping: bool = False
    ) -> bytes:
        """Returns the `length` bytes that follow `head` in the reply."""
        if self._tcp:
            # Counted for the whole line: the coils of one board are several drivers with one unit number.
            frame = _TCP.encode(request, self._unit, next(self._line.sequence) % 0xFFFF + 1)
        else:
            frame = _RTU.encode(request, self._unit, 0)
        accept = partial(self._accept, frame, request, head, length)
        return await self._line.ask(self._dialect, frame, accept, guard=guard, stopping=stopping)

    def _accept(self, sent: bytes, request: bytes, head: bytes, length: int, frame: bytes) -> bytes | None:
        if self._tcp:
            start = frame.find(sent[:4])  # the transaction and protocol numbers
            reply = frame[start + TCP_HEADER :] if start >= 0 and frame[start + 6 : start + 7] == sent[6:7] else b""
        else:
            reply = _find_rtu(self._unit, frame)[1]
        if len(reply) == len(head) + length and reply.startswith(head):
            return reply[len(head) :]
        if len(reply) == 2 and reply[0] == request[0] | 0x80:
            reason = EXCEPTIONS.get(reply[1], f"exception {reply[1]}")
            raise InstrumentError(f"function {request[0]} at address {int.from_bytes(request[1:3])}: {reason}")
        return None


def _encode(request: ModbusPDU) -> bytes:
    return bytes([request.function_code]) + _CODEC.encode(request)


@lru_cache(maxsize=1024)
def _read_request(table: str, address: int, count: int) -> bytes:
    if table == "coil":
        return _encode(ReadCoilsRequest(address=address, count=count))
    kind = ReadHoldingRegistersRequest if table == "holding" else ReadInputRegistersRequest
    return _encode(kind(address=address, count=count))


def _cut_tcp(buffer: bytes) -> int:
    start = buffer.find(b"\0\0\0", 2) - 2  # the protocol number, and the high byte of a length
    while start >= 0 and len(buffer) > start + 5:
        if length := buffer[start + 5]:
            return end if (end := start + 6 + length) <= len(buffer) else 0
        start = buffer.find(b"\0\0\0", start + 3) - 2
    return 0


@lru_cache(maxsize=8)  # each frame is looked at twice, to cut it and to accept it
def _find_rtu(unit: int, buffer: bytes) -> tuple[int, bytes]:
    """The end of this unit's first reply with a valid CRC, and its PDU (the bytes between address and CRC)."""
    start = buffer.find(unit)
    while 0 <= start <= len(buffer) - 5:
        function = buffer[start + 1]
        end = start + (5 if function & 0x80 else 5 + buffer[start + 2] if function <= 4 else 8)
        if end <= len(buffer) and _RTU.check_CRC(buffer[start : end - 2], int.from_bytes(buffer[end - 2 : end])):
            return end, buffer[start + 1 : end - 2]
        start = buffer.find(unit, start + 1)
    return 0, b""
