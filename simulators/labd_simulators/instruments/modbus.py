"""Modbus RTU and TCP, from the server's side."""

import struct
from collections.abc import Sequence

from labd_simulators.instruments.base import Refused, Simulator

BAD_FUNCTION, BAD_ADDRESS, BAD_VALUE = 1, 2, 3
SILENCE = 0.05  # s that end an RTU frame; far more than 3.5 characters, since a USB adapter delivers in bursts
LONGEST_FRAME = 260
ORDERS = {"ABCD": (0, 1, 2, 3), "CDAB": (2, 3, 0, 1), "BADC": (1, 0, 3, 2), "DCBA": (3, 2, 1, 0)}


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return crc


_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc(data: bytes) -> int:
    """The CRC-16/MODBUS checksum. It is 0 over an intact frame that includes its own CRC."""
    value = 0xFFFF
    for byte in data:
        value = value >> 8 ^ _TABLE[(value ^ byte) & 0xFF]
    return value


def to_words(code: str, value: float, order: str = "ABCD") -> list[int]:
    """Encode a number as 16-bit registers. `code` is its `struct` format character."""
    data = struct.pack(f">{code}", value)
    if len(data) == 2:
        return [int.from_bytes(data, "little" if order in ("BADC", "DCBA") else "big")]
    return list(struct.unpack(">2H", bytes(data[index] for index in ORDERS[order])))


def from_words(code: str, words: Sequence[int], order: str = "ABCD") -> float:
    # Each order is its own inverse.
    straight = to_words("H", words[0], order) if len(words) == 1 else to_words("I", words[0] << 16 | words[1], order)
    return float(struct.unpack(f">{code}", struct.pack(f">{len(words)}H", *straight))[0])


class ModbusSimulator(Simulator):
    """A Modbus device. Override `read` and `write`, which raise `Refused` with a Modbus exception code."""

    functions: tuple[int, ...] = (3, 4, 6, 16)

    def build(self) -> None:
        self.unit = int(self.settings.get("address", 1))
        self.tcp = (self.rig.spec.port or "").startswith("tcp://")
        self.twins: list[ModbusSimulator] = []
        self._heard_at = 0.0

    def join(self, line: Sequence[Simulator]) -> None:
        twins = [other for other in line if isinstance(other, ModbusSimulator) and other.unit == self.unit]
        self.twins = twins if len(twins) > 1 else []

    def read(self, function: int, address: int, count: int) -> list[int]:
        """Registers, or bits for functions 1 and 2."""
        raise NotImplementedError

    def write(self, function: int, address: int, values: list[int]) -> None:
        raise Refused(BAD_ADDRESS)

    def serves(self, function: int, address: int) -> bool:
        """Whether this simulator answers the request, where several instruments in the lab file are one device."""
        return True

    def unsupported(self, function: int) -> bytes:
        return bytes([function | 0x80, BAD_FUNCTION])

    def requests(self, data: bytes) -> list[bytes]:
        rest = self.pending + data if self.world.now - self._heard_at <= SILENCE else data
        self._heard_at = self.world.now
        found = []
        while len(rest) >= (length := self._length(rest)):
            frame, rest = rest[:length], rest[length:]
            if self.tcp:
                if length >= 8 and frame[2:4] == b"\0\0" and frame[6] == self.unit:
                    found.append(frame)
            elif frame[0] in (0, self.unit):
                if crc(frame):
                    rest = b""
                else:
                    found.append(frame)
        self.pending = rest if len(rest) < LONGEST_FRAME else b""
        return [frame for frame in found if self._is_addressed_to_me(frame)] if self.twins else found

    def _is_addressed_to_me(self, frame: bytes) -> bool:
        pdu = frame[7:] if self.tcp else frame[1:]
        function, address = pdu[0], int.from_bytes(pdu[1:3])
        return next((twin for twin in self.twins if twin.serves(function, address)), self.twins[0]) is self

    def _length(self, data: bytes) -> int:
        if self.tcp:
            return 6 + int.from_bytes(data[4:6]) if len(data) >= 6 else 6
        if len(data) < 4 or 1 <= data[1] <= 6:
            return 8
        if data[1] in (15, 16):
            return 9 + data[6] if len(data) > 6 else 9
        return len(data) + 1 if crc(data) else len(data)

    def answer(self, request: bytes) -> bytes:
        pdu = request[7:] if self.tcp else request[1:-2]
        try:
            reply = self._execute(pdu) if pdu[0] in self.functions else self.unsupported(pdu[0])
        except Refused as refusal:
            reply = bytes([pdu[0] | 0x80, refusal.args[0]])
        if self.tcp:
            return reply and request[:4] + (len(reply) + 1).to_bytes(2) + request[6:7] + reply
        if not reply or request[0] == 0:
            return b""
        reply = request[:1] + reply
        return reply + crc(reply).to_bytes(2, "little")

    def _execute(self, pdu: bytes) -> bytes:
        if len(pdu) < 5:
            raise Refused(BAD_VALUE)
        function, address, count = struct.unpack_from(">BHH", pdu)
        if function in (3, 4) and 1 <= count <= 125:
            return struct.pack(f">BB{count}H", function, 2 * count, *self.read(function, address, count))
        if function in (1, 2) and 1 <= count <= 2000:
            bits = sum(bit << place for place, bit in enumerate(self.read(function, address, count)))
            return bytes([function, (count + 7) // 8]) + bits.to_bytes((count + 7) // 8, "little")
        if function == 5 and count in (0, 0xFF00):
            self.write(function, address, [int(count > 0)])
        elif function == 6:
            self.write(function, address, [count])
        elif function == 15 and count and len(pdu) == 6 + (count + 7) // 8:
            bits = int.from_bytes(pdu[6:], "little")
            self.write(function, address, [bits >> place & 1 for place in range(count)])
        elif function == 16 and count and len(pdu) == 6 + 2 * count:
            self.write(function, address, list(struct.unpack_from(f">{count}H", pdu, 6)))
        else:
            raise Refused(BAD_VALUE)
        return pdu[:5]
