"""JSON Schemas of the lab file and the experiment file, made from the models that load them.

A schema knows keys and words. Units, names and limits are for `labd check`.
"""

import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from labd.actions.base import vocabulary
from labd.config.instrument import InstrumentConfig, settings_models
from labd.config.lab import Lab
from labd.config.limits import Limits, Range
from labd.experiment.file import ExperimentFile
from labd.service.simulation import SCENARIO

_TYPED = {"type": ["string", "number"]}  # YAML makes a number of `3`, whatever it is meant as
_COMMENTED = re.compile(r"^(?: +# (?P<above>.*)\n)? +(?P<name>\w+): .*?(?:  # (?P<beside>.*))?$", re.MULTILINE)


class _AsWritten(GenerateJsonSchema):
    """Of values as people write them, and not as they are once they have been read."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | _TYPED

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = self.generate_inner(schema["schema"])
        if inner.get("type") == "array":
            return {"anyOf": [inner, _TYPED]}
        kinds = [each.get("type") for each in inner.get("anyOf", [inner])]
        return {"anyOf": [inner, {"type": "string"}]} if "number" in kinds or "integer" in kinds else inner

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A default is in labd's own units, and so is not what could be written."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}  # a plug-in's own type

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        for name, comment in _comments(model).items():
            if field := model.model_fields.get(name):
                found["properties"][field.alias or name].setdefault("description", comment[0].upper() + comment[1:])
        return found


def _comments(model: type[BaseModel]) -> dict[str, str]:
    """The comment beside or above each field. pydantic's attribute docstrings would slow every start, and so a stop."""
    found: dict[str, str] = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError):  # a class that was made at run time has no source
            fields = re.split(r"\n +(?:@|def |async def )", inspect.getsource(each))[0]
            found |= {
                one["name"]: said for one in _COMMENTED.finditer(fields) if (said := one["beside"] or one["above"])
            }
    return found


class _Models:
    def __init__(self, models: Iterable[type[BaseModel]]) -> None:
        wanted: list[tuple[type[BaseModel], Any]] = [(each, "validation") for each in models]
        self._references, whole = models_json_schema(wanted, schema_generator=_AsWritten)
        self.definitions: dict[str, Any] = whole["$defs"]

    def reference(self, model: type[BaseModel]) -> dict[str, Any]:
        return dict(self._references[model, "validation"])

    def __getitem__(self, model: type[BaseModel]) -> Any:
        return self.definitions[self.reference(model)["$ref"].rpartition("/")[2]]

    def whole(self, model: type[BaseModel], title: str) -> dict[str, Any]:
        self[Limits]["additionalProperties"] = self.reference(Range)
        root = {"$schema": GenerateJsonSchema.schema_dialect, **self[model], "title": title, "$defs": self.definitions}
        return dict(_finished(root))


def _finished(part: Any) -> Any:
    if isinstance(part, list):
        return [*map(_finished, part)]
    if not isinstance(part, Mapping):
        return part
    if part.get("title") == "action":
        return {"$ref": "#/$defs/action"}
    found = {key: _finished(value) for key, value in part.items() if not (key == "role" and isinstance(value, str))}
    return found | _TYPED if part.get("type") == "string" and "enum" not in part else found


def _experiment() -> dict[str, Any]:
    actions = dict(sorted(vocabulary().items()))
    models = _Models([ExperimentFile, Limits, Range, *actions.values()])
    kinds = {
        kind: {"description": models[each].get("description", ""), "anyOf": [models.reference(each), {"type": "null"}]}
        for kind, each in actions.items()
    }
    one_of_them = {"type": "object", "minProperties": 1, "maxProperties": 1, "additionalProperties": False}
    models.definitions["action"] = one_of_them | {"properties": kinds}
    parameter = models.definitions["Parameter"]["properties"]
    with_properties = {"type": "object", "additionalProperties": {"type": ["object", "null"]}}
    parameter["choices"] |= with_properties | {"type": ["array", "object"]}
    del parameter["properties"]
    return models.whole(ExperimentFile, "labd experiment")


def _lab() -> dict[str, Any]:
    drivers = settings_models()
    models = _Models([Lab, SCENARIO, InstrumentConfig, Limits, Range, *drivers.values()])
    models[Lab]["properties"]["simulation"] |= {"anyOf": [models.reference(SCENARIO), {"type": "null"}]}
    models.definitions["Safe"]["additionalProperties"] = _TYPED  # the safe values of a driver's own setpoints
    instrument = models[InstrumentConfig]
    del instrument["properties"]["settings"], instrument["additionalProperties"]
    instrument["properties"]["driver"] |= {"enum": list(drivers)}
    common = dict.fromkeys(instrument["properties"], True)
    instrument["allOf"] = [
        {
            "if": {"properties": {"driver": {"const": name}}, "required": ["driver"]},
            "then": {"properties": common | models[each]["properties"], "additionalProperties": False},
        }
        for name, each in drivers.items()
    ]
    for definition in models.definitions.values():
        if "register" in definition.get(
            "properties", ()
        ):  # it may be a name in a Modbus map, or take the rest from there
            definition["type"] = ["object", "string"]
            definition.pop("required", None)
    return models.whole(Lab, "labd lab file")


def schema(kind: Literal["lab", "experiment"]) -> dict[str, Any]:
    """With the drivers and actions of the plug-ins that are installed."""
    return _lab() if kind == "lab" else _experiment()
