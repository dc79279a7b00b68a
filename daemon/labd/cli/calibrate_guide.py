"""The steps of a calibration, as questions at a prompt. They go to standard error, so as not to mix with `--json`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import typer

from labd.calibration.steps import buffer_value, is_volume, positive, resolve
from labd.core.errors import Aborted, InputError, LabdError
from labd.core.quantity import convert
from labd.core.text import printable

WATER = "0.998 g/mL"
NONE = "none"


def guide(found: Any, take_step: Callable[..., Any], name: str) -> Any:
    """Calibrate `name`, one of `found["targets"]`. Returns the result of the step that stored the calibration."""
    target = resolve(name, found["targets"])

    def step(**given: Any) -> Any:
        done = take_step(target, **given)
        _say(done["message"])
        return done

    try:
        if found["targets"][target] == "pump":
            return _pump(step, found["balances"])
        return _ph(step) if found["targets"][target] == "ph" else _temperature(step)
    except typer.Abort:
        raise Aborted("\nthe calibration was not finished; `labd calibrate --help` has flags for scripts") from None


def _pump(step: Callable[..., Any], balances: list[str]) -> Any:
    _say("Fill the line first, so that no air is left in it. Dose at least a hundred times the balance's last digit.")
    dose = {"volume": _ask("Volume to dose", partial(positive, in_unit="mL"))}
    rate = _ask("Rate, as you will use it", _word_or("fastest", partial(positive, in_unit="mL/min")), "fastest")
    dose |= {} if rate == "fastest" else {"rate": rate}
    check = _word_or(NONE, partial(resolve, known=balances, what="balance"))
    if balances and (balance := _ask(f"Balance that weighs it, or `{NONE}`", check, balances[0])) != NONE:
        dose |= {"balance": balance, "density": _density()}
    if not typer.confirm("Is the outlet in the vessel that is weighed, and may the pump start?", err=True):
        raise Aborted("nothing was dosed")
    if (done := step(**dose))["calibration"]:
        return done

    def weigh() -> Any:
        measured = _ask("Mass or volume that came out", lambda text: positive(text, "mL" if is_volume(text) else "g"))
        return step(measured=measured, **({} if is_volume(measured) else {"density": _density()}))

    return _retried(weigh)


def _ph(step: Callable[..., Any]) -> Any:
    _say("Rinse the electrode before each buffer. Give each buffer's pH at its present temperature.")
    _retried(lambda: step(buffer=_ask("Put it in the first buffer. Its pH", buffer_value, "7.00"), first=True))

    def another(question: str, default: str | None = None) -> Any:
        text = _ask(question, _word_or(default, buffer_value), default)
        return None if text == default else step(buffer=text)

    while not (done := _retried(partial(another, "Put it in the second buffer. Its pH")))["calibration"]:
        _say("That is too near the first buffer, so it takes its place.")
    third = _retried(partial(another, f"Put it in a third buffer. Its pH, or `{NONE}`", NONE))
    return third if third and third["calibration"] else done


def _temperature(step: Callable[..., Any]) -> Any:
    _say("Put the probe and a reference thermometer side by side in a stirred bath, near the temperature of use.")
    return _retried(lambda: step(reference=_ask("The reference reads", partial(convert, unit="degC"))))


def _density() -> str:
    return _ask("Density of the liquid", partial(positive, in_unit="g/mL"), WATER)


def _retried(measure: Callable[[], Any]) -> Any:
    """Offer to repeat a measurement that failed. Never pass a step that doses."""
    while True:
        try:
            return measure()
        except LabdError as error:
            if error.code != "failed":
                raise
            _say(str(error))
            if not typer.confirm("Try again?", err=True):
                raise Aborted("the calibration was not finished") from None


def _word_or(word: str | None, check: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: text == word or check(text)


def _ask(question: str, check: Callable[[str], object], default: str | None = None) -> str:
    while True:
        text = str(typer.prompt(question, default, err=True)).strip()
        try:
            check(text)
        except InputError as error:
            _say(str(error))
        else:
            return text


def _say(text: str) -> None:
    typer.echo(printable(text), err=True)
