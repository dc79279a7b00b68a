"""The part of the public surface that can be read without running anything. Each item is one line of text."""

import dataclasses
import inspect
from typing import get_args

import typer.main
from pydantic import BaseModel

import labd.plugin
import labd_drivers
import labd_simulators
from labd.actions.base import vocabulary
from labd.cli.app import build
from labd.config.lab import Lab
from labd.core.events import KINDS
from labd.experiment.file import ExperimentFile
from labd.service.metrics.gauges import HELP

# What docs/plugins.md promises of the two classes whose other names may change.
PROMISED = {"Context": ["perform_all", "holds", "progress", "remember"], "Rehearsal": ["run", "spend"]}


def commands():
    root = typer.main.get_command(build())
    for name in ("", *root.commands):
        command = typer.main.get_command(build(name)).commands[name] if name else root
        yield f"command labd {name}".strip()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield from (f"command labd {name} argument {place}" for place in range(1, len(arguments) + 1))
        for option in (each for each in command.params if each not in arguments):
            yield from (f"command labd {name} {flag}" for flag in (*option.opts, *option.secondary_opts))
            choices = (each for each in _parts(option.type_descriptor.annotation) if isinstance(each, str))
            yield from (f"command labd {name} {option.opts[0]}={each}" for each in choices)
            if option.envvar:
                yield f"command labd {name} ${option.envvar}"


def file_keys():
    yield from _keys("key lab ", Lab)
    yield from _keys("key experiment ", ExperimentFile)
    yield from _keys("key lab simulation.", labd_simulators.Scenario)
    for kind, action in vocabulary().items():
        yield from _keys(f"key action {kind}.", action)
    for name in labd_drivers.driver_names():
        yield from _keys(f"key driver {name}.", labd_drivers.driver_class(name).settings_model)


def _keys(prefix, model):
    """Every key, and every word that a key takes."""
    for name, field in model.model_fields.items():
        key = f"{prefix}{field.alias or name}"
        yield key
        for part in _parts(field.annotation):
            if isinstance(part, str):
                yield f"{key}={part}"
            elif inspect.isclass(part) and issubclass(part, BaseModel) and part is not labd.plugin.Action:
                yield from _keys(f"{key}.", part)


def _parts(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from _parts(each)


def python_names():
    for module in (labd, labd.plugin, labd_drivers, labd_simulators):
        for name in module.__all__:
            yield f"name {module.__name__}.{name}"
            thing = getattr(module, name)
            yield from _parameters(f"name {module.__name__}.{name}", thing if inspect.isfunction(thing) else None)
            for member in PROMISED.get(name) or _members(thing):
                yield f"name {module.__name__}.{name}.{member}"
                yield from _parameters(f"name {module.__name__}.{name}.{member}", getattr(thing, member, None))


def _members(thing):
    own = [each for each in getattr(thing, "__mro__", ()) if each.__module__.startswith("labd")]
    names = {name for each in own for name in (*vars(each), *vars(each).get("__annotations__", ()))}
    return sorted(name for name in names if not name.startswith(("_", "model_")))


def _parameters(prefix, function):
    if inspect.isroutine(function):
        yield from (f"{prefix}({name})" for name in inspect.signature(function).parameters if name != "self")


def gauges():
    """A scrape shows only those for which the lab has a sensor."""
    return (f"metric {name}" for name in HELP)


def event_kinds():
    for name, kind in KINDS.items():
        yield f"event {name}"
        yield from (f"event {name}.{field.name}" for field in dataclasses.fields(kind))
