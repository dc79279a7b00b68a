"""HTML from templates. Every value is escaped, so text from files, models and instruments stays text."""

import logging
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from labd.core.events import Event
from labd.core.text import clip, counted, local_time, span, spelt, with_error, zone
from labd.records.amounts import amount, symbol, volume


def clock(utc: float, form: str = "%H:%M:%S") -> str:
    return f"{local_time(utc, '%d %b ' + form).removeprefix('0')} {zone(utc)}"


def arguments(given: object, units: dict[str, str]) -> str:
    """A call's arguments as text, without the hypothesis, which is shown apart. An LLM may have sent any value."""
    if not isinstance(given, dict):
        return str(given)
    values = {
        name: amount(value, units.get(name, "")) if isinstance(value, float) else value for name, value in given.items()
    }
    values |= {name: f"({arguments(value, units)})" for name, value in values.items() if isinstance(value, dict)}
    return ", ".join(f"{name} {value}" for name, value in values.items() if name != "hypothesis")


def after_call(observation: str, calls: list[Any]) -> str:
    """An observation without the call that it begins with, since that is shown above it."""
    shown = (f"{clip(spelt(call), 200)} -> " for call in calls)
    return next(("→ " + observation.removeprefix(each) for each in shown if observation.startswith(each)), observation)


def tone(event: Event) -> str:
    """The CSS class that colours an event by its level."""
    return {logging.ERROR: "bad", logging.WARNING: "warn"}.get(event.spec.level, "busy")


def reading(value: float, unit: str) -> str:
    """A balance resolves 0.1 mg in 100 g, and so needs more digits than anything else."""
    return f"{value:.7g} {symbol(unit)}" if unit == "g" else amount(value, unit)


def commands(text: str) -> Markup:
    """Mark up the commands in a remedy, which stand between backticks, as code."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def style_sheet() -> str:
    return (resources.files("labd.records") / "templates" / "record.css").read_text("utf-8")


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("labd.records")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters = (after_call, amount, arguments, clock, commands, counted, local_time, reading, span, symbol, tone)
    environment.filters |= {each.__name__: each for each in (*filters, volume, with_error, zone)}
    environment.globals["style_sheet"] = style_sheet
    return environment


def render(template: str, package: str = "labd.records", **values: Any) -> bytes:
    """Render a template of `package`, or of this one. Lone surrogates, which an LLM can send, become `?`."""
    return _environment(package).get_template(template).render(values).encode(errors="replace")
