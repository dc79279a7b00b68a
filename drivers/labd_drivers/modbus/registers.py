"""Register maps: where a value is, how it is encoded, and what shows that it cannot be trusted. No I/O."""

import math
import struct
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator
from ruamel.yaml import YAML

from labd_drivers.base import Scale, Settings, Timeout
from labd_drivers.errors import BadRequest
from labd_drivers.line import SerialSettings

Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]
Table = Literal["holding", "input"]
Base = Literal[0, 1, 30001, 40001, 300001, 400001]  # the manual's number for the first register
Type = Literal["int16", "uint16", "int32", "uint32", "float32"]
FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}


class Location(Settings):
    register_: int = Field(alias="register", ge=0)  # as the manual prints it
    type: Type = "uint16"
    table: Table = "holding"
    order: Order = "ABCD"
    base: Base = 0

    model_config = Settings.model_config | {"serialize_by_alias": True}

    @model_validator(mode="before")
    @classmethod
    def _table_follows_base(cls, data: Any) -> Any:
        return {"table": "input", **data} if isinstance(data, Mapping) and data.get("base") in (30001, 300001) else data

    @model_validator(mode="after")
    def _check_address_range(self) -> Self:
        if not 0 <= self.address <= 65536 - self.count:
            raise ValueError(f"register {self.register_} with base {self.base} is outside the 65536 that Modbus has")
        return self

    @property
    def address(self) -> int:
        return self.register_ - self.base

    @property
    def count(self) -> int:
        return 1 if self.type.endswith("16") else 2

    def unpack(self, data: bytes) -> float:
        raw: float = struct.unpack(FORMATS[self.type], self.arrange(data))[0]
        return raw

    def arrange(self, data: bytes) -> bytes:
        """Convert bytes from the device's order to big-endian, or back: the swap is its own inverse."""
        if self.order in ("CDAB", "DCBA"):
            data = data[2:] + data[:2]
        if self.order in ("BADC", "DCBA"):
            data = data[1::-1] + data[:1:-1]
        return data


class Check(Location):
    """A register that must have none of the bits in `mask` set, or else hold one of the values in `ok`."""

    mask: int | None = Field(default=None, gt=0)
    ok: tuple[int, ...] = (0,)
    text: str = "the instrument reports a fault"

    @field_validator("type")
    @classmethod
    def _check_integer_type(cls, kind: str) -> str:
        if kind == "float32":
            raise ValueError("a status register holds a whole number, not a float32")
        return kind

    def complaint(self, data: bytes) -> str | None:
        raw = int(self.unpack(data))
        bad = raw & self.mask if self.mask else raw not in self.ok
        return f"{self.text} (register {self.register_} is {raw})" if bad else None


class Scaled(Location):
    """value = raw × scale + offset"""

    type: Type = "int16"
    scale: Scale = 1.0
    offset: float = 0.0

    def decode(self, data: bytes) -> float:
        digits = 7 if self.type == "float32" else 12  # round off floating-point error: 23.5, not 23.500000000000004
        return float(f"{self.unpack(data) * self.scale + self.offset:.{digits}g}")

    def encode(self, value: float) -> bytes:
        raw = (value - self.offset) / self.scale
        try:
            return self.arrange(struct.pack(FORMATS[self.type], raw if self.type == "float32" else round(raw)))
        except (struct.error, OverflowError, ValueError):
            raise BadRequest(f"{value:g} does not fit in register {self.register_}") from None


class Point(Scaled):
    """One channel."""

    unit: str
    invalid: tuple[int | float, ...] = ()  # raw values that mean "no reading"
    faults: tuple[Check, ...] = ()
    block: tuple[int, int] | None = None  # the first and last of some registers that can only be read together

    @model_validator(mode="before")
    @classmethod
    def _faults_inherit_layout(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and isinstance(data.get("faults"), list):
            return {**data, "faults": [_inherit(fault, data) for fault in data["faults"]]}
        return data

    @model_validator(mode="after")
    def _is_in_its_block(self) -> Self:
        if self.block:
            first, last = self.block
            if not (self.base <= first <= self.register_ <= last + 1 - self.count and last - first < 125):
                raise ValueError("a block is [first, last]: at most 125 registers, with the channel's among them")
            if last - self.base > 65535:
                raise ValueError("the block ends past the last register that Modbus has")
        return self

    def value(self, data: bytes) -> float | str:
        # A sentinel may be written signed or as its bits: -32768 or 0x8000.
        if self.invalid and (self.unpack(data) in self.invalid or int.from_bytes(self.arrange(data)) in self.invalid):
            return "no probe, or a broken one"
        value = self.decode(data)
        return value if math.isfinite(value) else "not a number"


class MapSettings(Settings):
    """A register map, written out or named by `map`. Keys given beside `map` override those of the shipped map.

    `table`, `order` and `base` are the defaults of every register. A channel may be given as the name of a shipped one.
    """

    shipped: ClassVar[tuple[str, ...]]
    located: ClassVar[tuple[str, ...]] = ()  # further keys that hold a register

    address: int = Field(default=1, ge=0, le=255)
    map: str | None = None
    table: Table | None = None
    order: Order | None = None
    base: Base | None = None
    channels: dict[str, Point] = Field(min_length=1)
    expect: tuple[Check, ...] = ()  # checked on connecting
    timeout: Timeout = 1.0

    @model_validator(mode="before")
    @classmethod
    def _merge_shipped_map(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        shipped: dict[str, Any] = {}
        if data.get("map") is not None:
            name = str(data["map"]).lower()
            data = {**data, "map": name}
            if name not in cls.shipped:
                raise ValueError(f"there is no map {name!r} for this driver; there are {', '.join(cls.shipped)}")
            shipped = {key: value for key, value in _load(name).items() if key != "serial"}
        merged = {**shipped, **data}
        if isinstance(merged.get("channels"), Mapping):
            known = shipped.get("channels", {})
            merged["channels"] = {
                key: _inherit(_look_up(point, known), merged) for key, point in merged["channels"].items()
            }
        if isinstance(merged.get("setpoints"), Mapping):
            merged["setpoints"] = {key: _inherit(each, merged) for key, each in merged["setpoints"].items()}
        for key in ("expect", *cls.located):
            if key in merged:
                merged[key] = _inherit(merged[key], merged)
        return merged

    @field_validator("channels")
    @classmethod
    def _check_channel_names(cls, channels: dict[str, Point]) -> dict[str, Point]:
        for name in channels:
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"{name!r} cannot be a channel's name: use letters, digits and _, with a letter first")
        return channels

    def factory_serial(self) -> SerialSettings:
        return SerialSettings(**_load(self.map).get("serial", {})) if self.map else SerialSettings()


def _look_up(point: Any, known: Mapping[str, Any]) -> Any:
    if isinstance(point, str) and known:
        if point not in known:
            raise ValueError(f"the map has no channel {point!r}; it has {', '.join(known)}")
        return known[point]
    return point


def _inherit(child: Any, parent: Mapping[str, Any]) -> Any:
    if isinstance(child, list):
        return [_inherit(item, parent) if isinstance(item, Mapping) else item for item in child]
    if isinstance(child, Mapping):
        return {**{key: parent[key] for key in ("table", "order", "base") if parent.get(key) is not None}, **child}
    return child


@cache
def _load(name: str) -> dict[str, Any]:
    return dict(YAML(typ="safe").load((files(__package__) / "maps" / f"{name}.yaml").read_text(encoding="utf-8")))
