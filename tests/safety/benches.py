"""Small benches for the safety tests, as YAML text."""

import asyncio
import json

from ruamel.yaml import YAML

from tests.support.lab import merged

HEATERS = {
    "ika": {"driver": "ika", "watchdog": "20 s"},
    "julabo": {"driver": "julabo"},
    "eurotherm": {"driver": "eurotherm"},
    "huber": {"driver": "huber", "watchdog": "20 s"},
    "watlow": {"driver": "modbus-heater", "map": "watlow-pm"},
}
PUMPS = {
    "new-era": {"driver": "new-era", "diameter": "26.59 mm"},
    "new-era-basic": {"driver": "new-era", "diameter": "26.59 mm", "mode": "basic"},
    "atlas-pump": {"driver": "atlas-pump"},
    "harvard": {"driver": "harvard", "diameter": "26.59 mm"},
}
THERMOCOUPLE = {"register": 0, "type": "int16", "scale": 0.1, "unit": "degC", "invalid": [0x8000]}
_FLOW = {"unit": "sccm", "readback": "target", "effect": "flow", "within": "0.1 sccm"}
GASES = {
    "alicat": {"driver": "alicat"},
    "line-device": {
        "driver": "line-device",
        "query": "READ?",
        "pattern": r"FLOW (?P<flow>\S+) SET (?P<target>\S+)",
        "channels": {"flow": {"unit": "sccm"}, "target": {"unit": "sccm"}},
        "setpoints": {"flow": _FLOW | {"command": "SET {value:.1f}", "reply": "OK"}},
        "watchdog": {"command": "WD {value:.0f}", "reply": "OK", "after": "60 s", "value": 60, "off": 0},
    },
    "modbus-device": {
        "driver": "modbus-device",
        "channels": {
            "flow": {"register": 0, "type": "uint16", "scale": 0.1, "unit": "sccm"},
            "target": {"register": 1, "type": "uint16", "scale": 0.1, "unit": "sccm"},
        },
        "setpoints": {"flow": _FLOW | {"register": 1, "type": "uint16", "scale": 0.1}},
    },
    "opcua": {
        "driver": "opcua",
        "port": "opc.tcp://127.0.0.1:4840",
        "channels": {name: {"node": f"/Gas/{name}", "unit": "sccm"} for name in ("flow", "target")},
        "setpoints": {"flow": _FLOW | {"node": "/Gas/target"}},
    },
    "sila": {
        "driver": "sila",
        "port": "sila://127.0.0.1:50052",
        "channels": {name: {"feature": "Gas", "property": name.title(), "unit": "sccm"} for name in ("flow", "target")},
        "setpoints": {"flow": _FLOW | {"feature": "Gas", "command": "SetFlow", "parameter": "Flow"}},
    },
    "mqtt": {
        "driver": "mqtt",
        "port": "mqtt://127.0.0.1:1883",
        "channels": {name: {"topic": f"gas/{name}", "unit": "sccm"} for name in ("flow", "target")},
        "setpoints": {"flow": _FLOW | {"topic": "gas/set"}},
    },
}
SIPPERS = {
    "knauer": {"driver": "knauer"},
    "ismatec": {"driver": "ismatec", "tubing": "1.52 mm", "max_rate": "13 mL/min"},
    "atlas-pump": {"driver": "atlas-pump"},
}


def gas_line(gas="line-device", pump="atlas-pump"):
    """For `lab`: the flow `gas.flow`, and the pump `sip`, which fills `vial` with water or amine through a valve."""
    bottle, limits = {"capacity": "2 L", "volume": "2 L"}, {"dose": "8 mL", "rate": "10 mL/min", "per_hour": "1 L"}
    source = {"valve": "selector.port", "positions": {"1": "water", "second": "amine"}}
    flow = {"limits": {"flow": {"min": "0 sccm", "max": "80 sccm"}}, "safe": {"flow": "0 sccm"}}
    positions = {"first": 1, "second": 2, "closed": 3}
    return {
        "containers": {"water": bottle, "amine": bottle, "vial": {"capacity": "5 L"}},
        "instruments": {
            "gas": {"port": "COM20"} | GASES[gas] | flow,
            "selector": {"driver": "vici", "port": "COM21", "positions": positions, "safe": {"port": "closed"}},
            "sip": SIPPERS[pump] | {"port": "COM22", "source": source, "into": "vial", "limits": limits},
        },
    }


def lab(more="", *, heater="ika", pump="new-era", faults=()):
    """A flask of water with `plate`, `feed` and `probe`. `more` is YAML that is merged in; a null removes a key."""
    data = {
        "name": "test",
        "poll": "2 s",
        "containers": {
            "flask": {"capacity": "100 mL", "volume": "50 mL"},
            "syringe": {"capacity": "60 mL", "volume": "60 mL"},
        },
        "instruments": {
            "plate": HEATERS[heater]
            | {"port": "COM1", "vessel": "flask", "sensor": "probe.temperature", "limits": {"temperature": "120 degC"}},
            "feed": PUMPS[pump]
            | {"port": "COM2", "source": "syringe", "into": "flask", "limits": {"dose": "20 mL", "rate": "10 mL/min"}},
            "probe": {"driver": "modbus-sensor", "port": "COM3", "channels": {"temperature": THERMOCOUPLE}},
        },
        "simulation": {"faults": list(faults)},
    }
    return json.dumps(merged(data, more if isinstance(more, dict) else YAML(typ="safe").load(more) or {}))


def fault(kind, instrument, at=0, duration=None, **more):
    """Times in seconds."""
    lasting = {} if duration is None else {"duration": f"{duration} s"}
    return {"kind": kind, "instrument": instrument, "at": f"{at} s", **lasting, **more}


def recipe(*actions, more=""):
    return "name: test\nprocedure:\n" + "".join(f"  - {action}\n" for action in actions) + more


def act(service, kind, key=None, *, by_person=True, **arguments):
    """One action from outside a run."""
    return service.manual.act("tester", kind, arguments, key, by_person=by_person)


def at_once(service, actions):
    """Begin these at one instant. From another thread, virtual time could let one end before the next arrives."""
    return service.thread.call(lambda: asyncio.gather(*actions))


def sleep(service, seconds):
    """Let the bench's time pass."""
    return service.thread.call(lambda: asyncio.sleep(seconds))
