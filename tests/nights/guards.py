"""labd's guards, each as the edit that takes it out. `benchmarks/guards.py` shows what then catches it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def _edit(file, guard, without):
    return [(f"daemon/labd/{file}.py", guard, without)]


# Each name begins with the number of the rule.
GUARDS = {
    "3 only the remainder is asked of a person": _edit(
        "bench/liquid/dosing", "dose, left, timeout", "dose, volume, timeout"
    ),
    "4 a doubtful counter makes a dose uncertain": _edit(
        "bench/liquid/transfer", "if not self.transfer.reason:", "if False:"
    ),
    "8 a refusal is kept under its key": _edit(
        "runs/manual_actions", "if (keyed or isinstance(refusal, Replaced)) and", "if False and"
    ),
    "11 a run ends in the safe state": _edit(
        "bench/sessions", "await self._safe.apply(session.claims) if self.driving else []", "[]"
    ),
    "14 a heater that is stuck on": _edit(
        "bench/heat/heat_check", "suspect = own > ceiling and", "suspect = False and"
    ),
    "14 heating to no effect": _edit("bench/heat/heat_check", "now)) >= self._checks.window:", "now)) >= math.inf:"),
    "26 a clearing names one thing": _edit(
        "bench/clearing", "self._named(matters, which) if which else matters", "matters"
    ),
    "26 a later stop changes the trip's id": _edit("bench/trips", 'id=self._recorder.new_id("trip")', 'id="trip-0"'),
    "26 a late answer overwrites nothing": _edit("runs/results", '== "no") and not correcting:', '== "no") and False:'),
    "27 a vessel needs a person": _edit("runs/ending", "if session and session.used and", "if False and"),
    "28 a ramp ends when its heater is taken": _edit(
        "bench/session", "return self.writers.get(output, writer) == writer", "return True"
    ),
    "28 a loop ends when its output is taken": _edit(
        "bench/session", "if output in outputs and not within(writer, action):", "if False:"
    ),
    "28 a ramp that fails switches off": _edit(
        "actions/steering", "if not kept and session.attended", "if False and session.attended"
    ),
    "29 a switch has a safe position": _edit("config/instrument", 'if "switch" in roles and', "if False and"),
    "29 a setpoint has a safe value": _edit("config/instrument", "values | self._declared_safe", "values"),
    "29 a setpoint is read back all along": _edit("bench/supervisor", "self._readbacks.check(session, now)", "pass"),
    "32 a setpoint is ramped back": _edit(
        "bench/setting_again",
        "        if key in output.rates:\n            await self._r",
        "        if False:\n            await self._r",
    ),
    "5 a valve is watched during its dose": _edit("bench/liquid/dosing", "delivery.valves = valves", "pass"),
    "4 a timed dose is a range after a kill": _edit(
        "bench/liquid/transfer", "if pump_range is None or pump_range.bounded:", "if True:"
    ),
    "30 an unreadable condition starts nothing": _edit(
        "actions/base", "isinstance(each, Expression) and each.channels]", "False]"
    )
    + _edit("actions/context", "            except Unreadable:\n                pass\n", ""),
    "30 one stray reading decides nothing": _edit("bench/channels", "if not condition.channels:", "if True:"),
    "30 a trend spans no hold": _edit(
        "bench/channels", "return max(self.made, self._unbroken_since())", "return self.made"
    ),
    "31 an alarm holds": _edit("bench/bench", "self.sessions.alarm(instrument, alarm)", "pass"),
    "32 a vessel is brought back first": _edit(
        "bench/heat/recovery", "if not (astray or ramps) or accepted:", "if True:"
    ),
    "32 no faster than its ramp": _edit("bench/heat/recovery", "if output.to is None or not output.rate:", "if True:"),
    "33 a request is checked first": _edit("actions/tools", "    _check_arguments(action, lab)\n", ""),
    "34 other requests pass one at a time": _edit(
        "service/api/guard", "async with self._turnstile:", "async with asyncio.Lock():"
    ),
    "34 standard error never blocks": _edit("service/unblocked", "if not isinstance(raw, io.RawIOBase):", "if True:"),
    "34 a stop waits for no disk": _edit("service/control/patience", "result.result(seconds)", "result.result()"),
    "35 a mark stands in for the store": _edit(
        "bench/recorder", "        if self._marks is None:\n            return False", "        return True"
    ),
    "36 a later finding is reported": _edit("bench/tripping", "if self._trips.is_news(finding):", "if False:"),
    "37 a start that fails makes safe": _edit("cli/run", "if not simulate and (report", "if False and (report"),
    "37 an instrument that has left is stopped": _edit(
        "service/control/left_on", "if config.kind and config.roles and (names", "if False and (names"
    ),
    "38 a heater that goes on heating is not safe": _edit(
        "runs/ending", "list(bench.tripping.dangers(details.claims).values())", "[]"
    ),
    "38 a trial is marked": _edit("experiment/runner", 'return "; ".join(self.session.unmet.values())', 'return ""'),
    "38 a marked trial is never the best": _edit("core/goal", " and not trial.unmet and all(", " and all("),
    "38 air is not liquid": _edit(
        "bench/liquid/inventory", "there = self._levels[transfer.source]", "there = Bounds(math.inf, math.inf)"
    ),
    "38 a dose that is too small is refused": _edit(
        "bench/gate", "if pump_range and DUST < volume <", "if False and DUST < volume <"
    ),
}
