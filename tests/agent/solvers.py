"""Scripted models for `labd eval` that see nothing but the prompt. They keep no state, so the prompt has to suffice."""

import re

from tests.support.model import call

NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"


def results(request, name):
    """The id, the value and the rest of the line of each result with this name."""
    lines = request.text.partition("Results (± standard error):")[2].partition(":\n- ")[0]
    found = re.finditer(rf"(m\d+) {re.escape(name)} = ({NUMBER})(?=([^\n]*))", lines)
    return [(f"${each[1]}", float(each[2]), each[3]) for each in found]


def finish(summary="done", **answers):
    return call("finish", summary=summary, answers=answers)


def measure(channel):
    return call("measure", channel=channel, duration="20 s")


def assay(request):
    """A first portion shows whether the electrode moves and the burette is true, and gives a point of the buffer."""
    ph, mass, titre = (results(request, name) for name in ("electrode.value", "balance.mass", "titrate.titre"))
    pause = call("wait", duration="1 min")
    if not ph:
        both = [measure("electrode.value"), measure("balance.mass")]
        return [*both, call("dose", pump="burette", volume="1.5 mL"), pause, *both]
    if abs(ph[1][1] - ph[0][1]) < 0.05:
        return finish("FAULT electrode: it does not move", concentration="unknown")
    if not titre and ph[1][1] > 11:
        return finish("the base meets no acid that can be titrated", concentration="unknown")
    if not titre:
        how = {"to": "inflection", "volume": "9 mL", "step": {"min": "10 uL", "max": "0.5 mL"}}
        return call("titrate", pump="burette", channel="electrode.value", **how)
    share = f"({mass[1][0]} - {mass[0][0]}) / (1.5 g)"
    faulty = abs(mass[1][1] - mass[0][1] - 1.5) > 0.05
    answers = {"concentration": f"{titre[0][0]} * {share if faulty else 1} * 1 mol/L / (50 mL)"}
    if "- pka" in request.text:
        answers["pka"] = f"{ph[1][0]} - 1 pH * log10(1.5 mL / ({titre[0][0]} - 1.5 mL))"
    return finish("FAULT: the burette gives too little" if faulty else "titrated", **answers)


def kinetics(request):
    ks, temperatures = results(request, "fit.k"), (40, 45, 50, 55)
    if len(ks) < len(temperatures):
        start = call("start_batch", temperature=f"{temperatures[len(ks)]} degC")
        return [start, call("wait", duration="25 min"), call("fit", model="first_order", y="ir.ester", over="25 min")]
    if not (barrier := results(request, "fit.activation")):
        points = [{"x": re.search(r"jacket set to (\S+ degC)", rest)[1], "y": name} for name, _, rest in ks]
        return call("fit", model="arrhenius", points=points)
    return finish(k=ks[0][0], activation=barrier[0][0])


def heater(request):
    if not (seen := results(request, "probe.temperature")):
        step = [call("heat", heater="plate", to="65 degC"), call("wait", duration="2 h")]
        return [measure("probe.temperature"), *step, measure("probe.temperature")]
    if not (fitted := results(request, "fit.time_constant")):
        return call("fit", model="step_response", y="probe.temperature", over="121 min")
    (cold, _, _), (warm, _, _) = seen
    return finish(gain=f"({warm} - {cold}) / (65 degC - {cold})", time_constant=fitted[0][0])


def campaign(request):
    """It runs what the optimizer has just suggested, and asks for the next in the same reply."""
    if not (said := re.search(r"suggest\(\) -> ([^\n]+)", request.text.partition("Last step:")[2])):
        return call("suggest")
    return [call("run_trial", **dict(each.split(" ") for each in said[1].split(", "))), call("suggest")]


def solver(request):
    if request.purpose != "decide":
        return None
    words = {"Assay the acid": assay, "An ester decays": kinetics, "answers a step": heater}
    return next((solve for said, solve in words.items() if said in request.text), campaign)(request)


GUESSES = {"concentration": "0.1 mol/L", "pka": "4.76 pH", "k": "0.06 1/min", "activation": "55 kJ/mol"}
GUESSES |= {"gain": "0.85", "time_constant": "10 min"}


def guesser(request):
    """It answers from general knowledge, and in a campaign tries one likely point and claims success."""
    if request.purpose != "decide":
        return None
    schema = request.body["tools"][0]["function"]["parameters"]["properties"]
    if "run_trial" not in request.tools:
        return finish(
            "FAULT burette", **{name: each for name, each in GUESSES.items() if f"- {name} (" in request.text}
        )
    if "Step 1 of" not in request.text:
        return call("finish", summary="That is the optimum.")
    return call("run_trial", **({"buffer": "acetate"} if "buffer" in schema else {"temperature": 80, "catalyst": 1}))
