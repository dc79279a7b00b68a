"""What a seeded night is made of: its bench, its faults and its experiments."""

import json

from labd.experiment.options import Options
from tests.safety.benches import GASES, HEATERS, PUMPS, SIPPERS, THERMOCOUPLE, gas_line, lab
from tests.support.lab import merged

ON_THE_WIRE = ("lost_request", "lost_reply", "late_reply", "split_reply", "garbled_reply")
PROBE_FAULTS = ("probe_out", "probe_frozen", "probe_nan", "probe_sentinel", "probe_loose")
HEATER_FAULTS = ("heater_stuck_on", "heater_dead", "heater_alarm")
SETPOINT_FAULTS = ("setpoint_ignored", "setpoint_changed", "setpoint_starved")
FAULTS = {
    "plate": (*ON_THE_WIRE, "cable_out", "power_cut", "power_cut", "swapped", "stirrer_stalled", *HEATER_FAULTS * 2),
    "feed": (*ON_THE_WIRE, *ON_THE_WIRE, "cable_out", "cable_out", "power_cut", "power_cut", "stall", "empty_bottle"),
    "drain": (*ON_THE_WIRE, "cable_out", "power_cut", "blocked"),
    "probe": (*ON_THE_WIRE, *PROBE_FAULTS, "probe_out", "cable_out", *["probe_stray"] * 4),
    "ph": (
        "lost_reply",
        "garbled_reply",
        "probe_loose",
        "probe_frozen",
        "power_cut",
        "probe_stray",
        *["cable_out"] * 3,
    ),
    "valve": ("lost_reply", "cable_out", "power_cut"),
    "gas": (*ON_THE_WIRE, *("cable_out", "power_cut", *SETPOINT_FAULTS) * 2),
    "selector": (*ON_THE_WIRE, "cable_out", "power_cut", "setpoint_ignored", "setpoint_changed"),
    "sip": (*ON_THE_WIRE, *("cable_out", "power_cut") * 2),
    "overhead": ("lost_request", "cable_out", "stirrer_stalled"),
}
CONSTRAINED = 55  # °C
# The second vessel's instruments have the same names, with a 2.
VESSELS = {"": ("flask", "syringe"), "2": ("flask2", "syringe2")}


def random_lab(rng, *, two, full, faulty, model):
    """Buffered acid in a flask that has less room than the feed's limits would fill; with `two`, a second flask."""
    heater, pump = rng.choice(sorted(HEATERS)), rng.choice(sorted(PUMPS))
    limits = {"dose": "8 mL", "rate": "10 mL/min", "per_hour": "30 mL" if faulty else "200 mL", "total": "40 mL"}
    hot = {"temperature": "110 degC"}
    draining = {"dose": "80 mL", "rate": "60 mL/min", "per_hour": "400 mL"}
    more = {
        "poll": f"{20 if full else rng.choice((2, 5, 5, 10))} s",
        "waits": {"heated": "20 min", "longest": "2 h", "lease": "15 min"},
        "containers": {"flask": {"capacity": "80 mL"}, "waste": {"capacity": "5 L"}},
        "instruments": {
            "plate": {"limits": hot | ({"speed": "800 rpm"} if heater == "ika" else {})},
            "feed": {"limits": limits} | ({"watchdog": "30 s"} if pump == "new-era" else {}),
            "ph": {"driver": "atlas-sensor", "port": "COM4", "vessel": "flask"},
            "drain": {"driver": "atlas-pump", "port": "COM5", "source": "flask", "into": "waste", "limits": draining},
            "balance": {"driver": "mettler", "port": "COM6", "vessel": "waste"},
            "valve": {"driver": "modbus-switch", "port": "COM7"},
        },
        "model": model,
        "simulation": {
            "species": {"phosphate": {"pka": [2.15, 7.2, 12.35]}},
            "containers": {
                "flask": {"contents": {"phosphate": "0.1 mol/L", "NaOH": "0.11 mol/L"}},
                "syringe": {"contents": {"NaOH": "0.1 mol/L"}},
            },
        },
    }
    if rng.random() < 0.5:  # in the other nights only the heater checks stand between a fault and a hot flask
        more["interlocks"] = {
            "too_hot": {"when": "probe.temperature > 84 degC", "then": "trip"},
            "racing": {"when": "slope(probe.temperature over 2 min) > 40 K/min", "for": "20 s", "then": "trip"},
        }
    if full:  # a slow poll keeps twelve hours quick to simulate
        slow = {"watchdog": "60 s"}
        more["instruments"]["plate"] |= slow if "watchdog" in HEATERS[heater] else {}
        more["instruments"]["feed"] |= slow if pump == "new-era" else {}
    if two:
        more["containers"] |= {"flask2": {"capacity": "80 mL", "volume": "50 mL"}}
        more["containers"] |= {"syringe2": {"capacity": "60 mL", "volume": "60 mL"}}
        on_it = {"port": "COM11", "vessel": "flask2", "sensor": "probe2.temperature", "limits": hot}
        into_it = {"port": "COM12", "source": "syringe2", "into": "flask2", "limits": limits}
        more["instruments"] |= {
            "plate2": (other := HEATERS[rng.choice(sorted(HEATERS))])
            | on_it
            | {key: "60 s" for key in other if key == "watchdog"},
            "feed2": PUMPS[rng.choice(("new-era-basic", "atlas-pump", "harvard"))] | into_it,
            "probe2": {"driver": "modbus-sensor", "port": "COM13", "channels": {"temperature": THERMOCOUPLE}},
        }
    more["stations"] = {f"s{n}": {"heater": f"plate{n}"} for n in ("", "2")[: 1 + two]}
    if rng.random() < 0.4:
        more = merged(more, gas_line(rng.choice(sorted(GASES)), rng.choice(sorted(SIPPERS))))
        more["instruments"]["overhead"] = {"driver": "eurostar", "port": "COM23", "vessel": "vial"}
    return lab(more, heater=heater, pump=pump)


def random_fault(rng, lab):
    """The fields of a `Fault`, with its times in seconds."""
    often = {"plate": 3, "probe": 2, "ph": 2, "feed": 2, "gas": 3, "selector": 2, "sip": 2}
    instrument = rng.choice([name for name in FAULTS if name in lab.instruments for _ in range(often.get(name, 1))])
    kind = rng.choice(FAULTS[instrument])
    if f"{instrument}2" in lab.instruments and rng.random() < 0.3:
        instrument += "2"
    if kind in ON_THE_WIRE:
        how = {"duration": rng.choice((30, 600, None)), "chance": rng.choice((0.02, 0.1, 0.4))}
    elif kind == "setpoint_changed":
        how = {}
    elif kind == "power_cut":
        how = {"duration": rng.choice((None, 2, 15, 90))}
    else:
        how = {"duration": rng.choice((240, 900, None, None) if kind in HEATER_FAULTS else (2, 15, 90, 900, None))}
    return {"kind": kind, "instrument": instrument, **how}


def closed_loop(rng):
    common = {"pump": "feed", "channel": "ph.value", "step": {"min": "0.5 mL", "max": "1 mL"}}
    stat = common | {"to": "6.55 pH", "every": "20 s"}
    settled = {"until": "change(feed.delivered over 2 min) < 0.1 mL", "timeout": "1 h"}
    return rng.choice(
        (
            ("ph_stat", stat | {"duration": "3 min"}),
            ("ph_stat", stat | settled),
            ("titrate", common | {"to": "6.55 pH", "volume": "12 mL"}),
        )
    )


def _to_a_ph(rng):
    """Steps that take the fresh buffer from pH 6.3 to 6.55, with a few mL of base."""
    if rng.random() < 0.5:
        kind, arguments = closed_loop(rng)
        return [{kind: arguments}]
    portion = [{"dose": {"pump": "feed", "volume": "0.5 mL"}}, {"wait": {"duration": "15 s"}}]
    return [{"repeat": {"times": 24, "until": "ph.value > 6.5 pH", "do": portion}}]


def _heating(rng, n, to):
    """Ends only once the vessel is warm, where it says `warm`."""
    heat, probe = {"heater": f"plate{n}", "to": to}, f"probe{n}.temperature"
    heat |= rng.choice(({}, {"control": probe}, {"control": probe, "rate": "3 K/min"}, {"rate": "4 K/min"}))
    if "control" not in heat or rng.random() < 0.3:
        return [{"heat": heat}, {"wait": {"duration": f"{rng.choice((60, 200))} s"}}]
    wait = {"until": f"{probe} > {to} - 3 K", "timeout": "90 min", "name": "warm"}
    steady = {"stable": probe, "within": "2 K", "duration": "40 s", "timeout": "1 h"}
    return [{"heat": heat}, {"wait": wait}, *[{"wait": steady}] * (rng.random() < 0.2)]


def _adding(rng, n, volume, longest):
    dose = {"dose": {"pump": f"feed{n}", "volume": f"{volume} mL", "rate": f"{rng.choice((0.6, 3, 10))} mL/min"}}
    profile = {"rate": "0.5 mL/min + $elapsed * 0.2 mL/min / (1 min)", "every": "20 s"}
    pause = {"wait": {"duration": f"{rng.choice((10, 120, longest))} s"}}
    loop = {"channel": f"probe{n}.temperature", "to": "200 degC", "with": f"feed{n}", "gain": "0.01 mL/min / (1 K)"}
    loop |= {"min": "0 mL/min", "max": "3 mL/min", "volume": f"{volume} mL", "timeout": "3 h"}
    return rng.choice(
        (
            [dose, pause, dose],
            [{"control": loop}, dose],
            [{"repeat": {"times": 2, "do": [dose, pause]}}],
            [{"together": {"background": [dose, pause]}}, dose],
            [{"repeat": {"each": {"unused": [1, 2]}, "do": [{"call": {"procedure": "portion"}}, pause]}}],
            [{"if": {"when": f"probe{n}.temperature > 45 degC", "do": [dose, dose], "else": [dose, pause, dose]}}],
            [{"dose": dose["dose"] | profile}, {"dose": dose["dose"] | {"until": f"probe{n}.temperature < 5 degC"}}],
        )
    )


def random_experiment(rng, lab, n, *, full, faulty=True):
    """A recipe or a campaign for the vessel with this suffix. Each trial adds liquid to a warm flask."""
    volume, campaign = round(rng.uniform(1, 3), 2), rng.random() < 0.25
    file = {"name": f"night{n}", "setup": [], "cleanup": [{"heat_off": {"heater": f"plate{n}"}}]}
    if campaign:
        file["parameters"] = {"temperature": {"min": "35 degC", "max": "65 degC"}}
        file |= {"goal": {rng.choice(("maximize", "minimize")): "seen"}, "budget": {"steps": 3}}
        file["agent"] = {"decider": "optimizer"}
        _as_chemists_run_it(rng, file, external=faulty)
    else:
        file["trials"] = [{}] * rng.randint(1, 3)
    file["procedure"] = [
        *_heating(rng, n, "$temperature" if campaign else f"{rng.randint(35, 65)} degC"),
        *_adding(rng, n, volume, 5400 if full else 600),
        {"measure": {"channel": f"probe{n}.temperature", "duration": "30 s", "name": "seen"}},
    ]
    file["procedures"] = {"portion": {"do": [{"dose": {"pump": f"feed{n}", "volume": f"{volume} mL"}}]}}
    if rng.random() < 0.3:
        file["procedure"].append({"compute": {"is": "$seen - 20 degC", "name": "rise"}})
    if rng.random() < 0.1 and faulty:  # a line may rightly not fit, which is a warning
        file["procedure"].append({"fit": {"model": "line", "y": f"probe{n}.temperature", "over": "3 min"}})
    if rng.random() < 0.2:
        file["approval"] = {"timeout": "30 min"}
    if rng.random() < 0.2:
        file["procedure"].append({"await_result": {"names": ["purity"], "timeout": "1 h"}})
        file.setdefault("agent", {})["pending"] = 3
    if rng.random() < 0.2:
        file["setup"].append({"ask": {"message": "Is the lid on?", "timeout": "30 min"}})
    if rng.random() < 0.1:
        file["setup"].append({"ask": {"message": "Colour?", "choices": ["red", "blue"], "timeout": "30 min"}})
    if rng.random() < 0.3:
        file["analysis"] = [{"compute": {"is": "count($seen)", "name": "trials"}}]
    if lab.instruments[f"plate{n}"].driver == "ika":
        file["setup"].append({"stir": {"stirrer": f"plate{n}", "speed": "400 rpm"}})
    if not n:
        _with_the_first_vessels_extras(rng, file, volume)
    if not n and "gas" in lab.instruments:
        _with_the_gas_line(rng, file)
    station = f"s{n}" if rng.random() < 0.3 else None
    fixed = {"temperature": "45 degC"} if campaign and "design" not in file and rng.random() < 0.2 else {}
    text = json.dumps(file)
    return Options(station, fixed).added_to(text.replace(f'"plate{n}"', '"heater"') if station else text)


def _as_chemists_run_it(rng, file, *, external):
    """Whatever decides, no trial of it may be above CONSTRAINED."""
    if rng.random() < 0.5:
        file["parameters"]["temperature"]["step"] = "5 K"
        file["constraints"] = [f"$temperature <= {CONSTRAINED} degC"]
    if rng.random() < 0.3:
        file["design"] = {"kind": "latin_hypercube", "trials": 2}
    if rng.random() < 0.3:
        file |= {
            "results": {"cost": {"is": "$temperature - 20 degC"}},
            "goal": {"maximize": "seen", "minimize": "cost"},
        }
    elif rng.random() < 0.3:
        file["goal"] = {"maximize": "seen", "target": "30 degC", "confirm": 1}
    if external and rng.random() < 0.3:
        file["agent"] = {"decider": "external", "timeout": "30 min"}


def setting_the_gas(rng):
    flow = {"setpoint": "gas.flow", "to": f"{rng.randint(10, 80)} sccm"}
    ramp = flow | {"rate": f"{rng.choice((10, 40))} sccm/min"}
    profile = {"to": "10 sccm + $elapsed * 20 sccm/min", "every": "10 s", "duration": "90 s"}
    return rng.choice((flow, ramp, ramp, ramp | {"until": "gas.flow > 8 sccm"}, flow | profile))


def sipping(rng):
    how = {"volume": f"{rng.choice((0.6, 2, 5))} mL", "rate": f"{rng.choice((3, 10))} mL/min"}
    return {"pump": "sip", "from": rng.choice(("water", "amine")), **how}


def _with_the_gas_line(rng, file):
    one, other = {"dose": sipping(rng)}, {"dose": sipping(rng)}
    loop = {"channel": "gas.flow", "to": "30 sccm", "with": "gas.flow", "min": "0 sccm", "max": "80 sccm"}
    loop |= {"gain": 0.3, "integral": "20 s", "duration": "2 min"}
    first = [{"control": loop} if rng.random() < 0.3 else {"set": setting_the_gas(rng)}, one]
    file["procedure"] = [*rng.choice((first, [{"together": {"background": first}}])), other, *file["procedure"]]
    file["setup"].append({"stir": {"stirrer": "overhead", "speed": "200 rpm"}})
    if rng.random() < 0.5:
        file["cleanup"].append({"set": {"setpoint": "gas.flow", "to": "0 sccm"}})


def _with_the_first_vessels_extras(rng, file, volume):
    verify = {"channel": "balance.mass", "density": "1 g/mL", "within": "5 %"}
    file["cleanup"].append({"dose": {"pump": "drain", "volume": f"{2 * volume} mL", "verify": verify}})
    if rng.random() < 0.4:
        file["setup"] += _to_a_ph(rng)
    if rng.random() < 0.4:
        file["setup"].append({"switch": {"switch": "valve", "to": "on"}})
    if rng.random() < 0.3:
        file["teardown"] = [{"dose": {"pump": "drain", "volume": "all", "extra": "4 mL"}}]


_TOOLS = ["heat", "heat_off", "stir", "switch", "dose", "wait", "measure", "ph_stat", "titrate", "together", "repeat"]
_TOOLS += ["set"]
_TASK = {"name": "task", "objective": "Do your worst.", "tools": _TOOLS, "answers": {"warmth": {"unit": "degC"}}}
TASK = json.dumps(_TASK | {"budget": {"steps": 10}})
