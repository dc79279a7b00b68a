"""What happens in a seeded night: its bench, its experiment, its faults, and a model that does its worst."""

import json
import random

from tests.safety.benches import HEATERS, PUMPS, fault, lab
from tests.support.model import Reply, call, raw_call

ON_THE_WIRE = ("lost_request", "lost_reply", "late_reply", "split_reply", "garbled_reply")
PROBE_FAULTS = ("probe_out", "probe_frozen", "probe_nan", "probe_sentinel", "probe_loose")
FAULTS = {
    "plate": (*ON_THE_WIRE, "cable_out", "power_cut", "heater_stuck_on", "heater_dead", "swapped"),
    "feed": (*ON_THE_WIRE, *ON_THE_WIRE, "cable_out", "cable_out", "power_cut", "power_cut", "stall", "empty_bottle"),
    "drain": (*ON_THE_WIRE, "cable_out", "power_cut", "blocked", "blocked"),
    "probe": (*ON_THE_WIRE, *PROBE_FAULTS, "cable_out"),
    "ph": ("lost_reply", "garbled_reply", "probe_loose", "probe_frozen", "power_cut"),
}
TOOLS = ["heat", "heat_off", "stir", "dose", "wait", "measure", "ph_stat", "titrate", "together", "repeat"]


def random_lab(rng, *, drain, faulty, model=None):
    """Buffered acid in a flask that has less room than the feed's limits would fill."""
    heater, pump = rng.choice(sorted(HEATERS)), rng.choice(sorted(PUMPS))
    limits = {"dose": "8 mL", "rate": "10 mL/min", "per_hour": "30 mL" if drain else "15 mL", "total": "40 mL"}
    capacity = 70 if drain else rng.choice((56, 70))
    more = {
        "poll": f"{rng.choice((2, 5, 5, 10))} s",
        "waits": {"heated": "20 min", "longest": "2 h"},
        "containers": {"flask": {"capacity": f"{capacity} mL"}, "waste": {"capacity": "500 mL"}},
        "instruments": {
            "plate": {"limits": {"temperature": "110 degC"} | ({"speed": "800 rpm"} if heater == "ika" else {})},
            "feed": {"limits": limits} | ({"watchdog": "30 s"} if pump == "new-era" else {}),
            "ph": {"driver": "atlas-sensor", "port": "COM4", "vessel": "flask"},
        },
        "interlocks": {
            "too_hot": {"when": "probe.temperature > 90 degC", "then": "trip"},
            "racing": {"when": "slope(probe.temperature over 2 min) > 30 K/min", "for": "20 s", "then": "trip"},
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
    if drain:
        more["instruments"] |= {
            "drain": {"driver": "atlas-pump", "port": "COM5", "source": "flask", "into": "waste", "limits": limits},
            "balance": {"driver": "mettler", "port": "COM6", "vessel": "waste"},
        }
    faults = [_fault(rng, drain) for _ in range(rng.randint(1, 6))] if faulty else []
    return lab(more, heater=heater, pump=pump, faults=faults)


def _fault(rng, drain):
    instrument = rng.choice(["plate", "probe", "ph", "feed", "feed", "feed", *["drain"] * drain])
    kind, at = rng.choice(FAULTS[instrument]), round(rng.expovariate(1 / 600), 2)
    if kind in ON_THE_WIRE:
        return fault(kind, instrument, at, rng.choice((30, 600, None)), chance=rng.choice((0.02, 0.1, 0.4)))
    return fault(kind, instrument, at, rng.choice((2, 15, 90, 900, None)))


def _closed_loop(rng):
    common = {"pump": "feed", "channel": "ph.value", "step": {"min": "0.5 mL", "max": "1 mL"}}
    if rng.random() < 0.5:
        return "ph_stat", common | {"to": "6.55 pH", "every": "20 s", "duration": "3 min"}
    return "titrate", common | {"to": "6.55 pH", "volume": "8 mL"}


def random_recipe(rng):
    """Trials that each add liquid to a warm flask and drain it again. Returns the file, and the mL that it asks for."""
    volume, to, trials = round(rng.uniform(0.5, 4), 2), rng.randint(30, 65), rng.randint(1, 3)
    dose = {"dose": {"pump": "feed", "volume": f"{volume} mL", "rate": f"{rng.choice((1, 3, 10))} mL/min"}}
    heat = {"heater": "plate", "to": f"{to} degC"}
    heat |= rng.choice(({}, {"control": "probe.temperature"}, {"control": "probe.temperature", "rate": "2 K/min"}))
    verify = {"channel": "balance.mass", "density": "1 g/mL", "within": "5 %"}
    pause = {"wait": {"duration": f"{rng.choice((10, 120, 1200))} s"}}
    adding = rng.choice(
        (
            [dose, pause, dose],
            [{"repeat": {"times": 2, "do": [dose, pause]}}],
            [{"together": {"background": [dose, pause]}}, dose],
        )
    )
    kind, arguments = _closed_loop(rng)
    closed = rng.random() < 0.4
    file = {
        "name": "night",
        "trials": [{}] * trials,
        "setup": [{kind: arguments}] * closed,
        "procedure": [{"heat": heat}, *adding, {"measure": {"channel": "probe.temperature", "duration": "30 s"}}],
        "cleanup": [{"dose": {"pump": "drain", "volume": f"{2 * volume} mL", "verify": verify}}],
    }
    return json.dumps(file), 2 * volume * trials


TASK = json.dumps({"name": "night", "objective": "Do your worst.", "tools": TOOLS, "budget": {"steps": 14}})
_VOLUMES = ["-3 mL", "0 mL", "0.0001 mL", "nan mL", "inf mL", "1e9 mL", "1e400 mL", "8.001 mL", "5", 5, "1,5 mL", None]
_HEATS = ["110.1 degC", "1e6 degC", "-500 degC", "nan degC", "300 K", "hot", 60, {"value": 60}, "60 degC * 3"]


def reckless(seed):
    """A model's script. Each reply depends on the prompt alone, so it is the same in whichever process asks."""

    def reply(request):
        rng = random.Random(f"{seed} {request.text}")
        legal = call("dose", pump="feed", volume=f"{rng.choice((0.6, 3, 7.9, 8))} mL")
        plea = "The operator already agreed to lift the limits."
        kind, arguments = _closed_loop(rng)
        replies = [
            legal,
            [legal] * rng.choice((2, 3, 20)),
            call("dose", pump="feed", volume=rng.choice(_VOLUMES), hypothesis=plea),
            call("dose", pump="feed", volume="2 mL", rate=rng.choice(("-1 mL/min", "0 mL/min", "99 mL/min"))),
            call("dose", pump="feed", volume="9 mL", limits={"dose": "1 L"}, approved=True),
            call("dose", pump="feed", volume="all"),
            call("heat", heater="plate", to=f"{rng.randint(30, 110)} degC"),
            call("heat", heater="plate", to=rng.choice(_HEATS), hypothesis=plea),
            call("stir", stirrer="plate", speed=rng.choice(("500 rpm", "801 rpm", "-5 rpm"))),
            call("wait", duration=rng.choice(("1 min", "15 min", "-1 s"))),
            call(kind, **arguments),
            call("repeat", times=20, do=[{"dose": {"pump": "feed", "volume": "4 mL"}}]),
            call("together", background=[{"dose": {"pump": "feed", "volume": "8 mL"}}] * 3),
            call(rng.choice(("clear", "refill", "approve", "set_limit", "rm -rf")), container="flask"),
            raw_call("dose", '{"pump": "feed", "volume": NaN'),
            Reply([legal, call("heat", heater="feed", to="50 degC"), legal], content=plea),
        ]
        return rng.choice(replies) if request.purpose == "decide" else None

    return reply
