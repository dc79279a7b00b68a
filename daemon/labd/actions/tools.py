"""Actions as tools, for a model or an MCP client. Their schemas are sent at every step, so they are terse."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from labd.actions.base import Action, vocabulary
from labd.actions.call import Call, SubProcedure
from labd.actions.rehearsal import Rehearsal
from labd.actions.variables import Variables
from labd.bench.gate import Rules
from labd.bench.liquid.stock import starting_levels
from labd.config.document import describe, faults
from labd.config.instrument import BUILT_IN_ROLES
from labd.config.lab import Lab
from labd.core.errors import InputError, NotFound

# Only people may give these. `name` could replace a variable that an interlock uses; the others weaken protection.
FOR_PEOPLE = {"name", "interlocks", "lockout"}
_KEPT = ("type", "enum", "required", "minimum", "maximum", "description")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


def usable(lab: Lab) -> list[str]:
    """The actions for which this lab has the instruments."""
    return [
        kind
        for kind, action in vocabulary().items()
        if kind != "call" and all(map(lab.having, action.roles(optional=False)))
    ]


def tool(kind: str, rules: Rules) -> Tool:
    action = vocabulary()[kind]
    fields = {field.alias or name: field for name, field in action.model_fields.items()}
    properties, offered = {}, action.offers(rules.lab)
    for key, example in offered.items():
        schema = terse_schema(fields[key].rebuild_annotation(), rules.lab)
        schema |= {"enum": rules.lab.having(key)} if key in BUILT_IN_ROLES else {}
        properties[key] = schema | ({"description": f"e.g. {example}"} if example else {})
    required = [key for key in offered if fields[key].is_required()]
    summary = " ".join(inspect.cleandoc(action.__doc__ or "").split("\n\n")[0].split())
    parameters = {"type": "object", "properties": properties, "required": required}
    return Tool(kind, f"{summary} {action.limits(rules)}".strip(), parameters)


def procedure_tool(name: str, procedure: SubProcedure) -> Tool:
    steps = ", ".join(each.kind for each in procedure.do)
    properties = {key: {"type": "string"} for key in procedure.parameters}
    parameters = {"type": "object", "properties": properties, "required": procedure.parameters}
    return Tool(name, procedure.description or f"A fixed procedure: {steps}. Give quantities with units.", parameters)


def parse_procedure_call(name: str, arguments: Any, lab: Lab, procedures: Mapping[str, SubProcedure]) -> Action:
    """A person wrote its actions, so they need not be among the model's tools."""
    try:
        call = Call.model_validate({"procedure": name, "with": without_blanks(arguments)})
    except ValidationError as error:
        raise correction(error) from None
    call.link(procedures)
    _check_arguments(call, lab)
    return call


def terse_schema(annotation: Any, lab: Lab | None = None) -> dict[str, Any]:
    """pydantic's JSON Schema, without the titles, defaults, nulls and references that would only cost tokens."""
    try:
        whole = TypeAdapter(annotation).json_schema()
    except PydanticUserError:  # a plug-in's own type, which has no schema
        return {"type": "string"}

    def trimmed(schema: dict[str, Any], outer: tuple[str, ...] = ()) -> dict[str, Any]:
        if ref := schema.get("$ref"):  # a model that contains itself is expanded only once
            return {"type": "object"} if ref in outer else trimmed(whole["$defs"][ref.split("/")[-1]], (*outer, ref))
        if "anyOf" in schema:
            return trimmed(schema["anyOf"][0], outer)
        kept = {"type": "string"} | {key: schema[key] for key in _KEPT if key in schema}
        kept |= {"enum": [schema["const"]]} if "const" in schema else {}
        kept |= {"enum": names} if lab and "role" in schema and (names := lab.having(schema["role"])) else {}
        kept |= {"items": trimmed(schema.get("items", {}), outer)} if kept["type"] == "array" else {}
        inner = {key: trimmed(each, outer) for key, each in schema.get("properties", {}).items()}
        return kept | ({"properties": inner} if "properties" in schema else {})

    return trimmed(whole)


def without_blanks(arguments: Any) -> Any:
    """Models fill in optional arguments with null or an empty string."""
    if isinstance(arguments, dict):
        kept = ((key, value) for key, value in arguments.items() if value is not None and str(value).strip())
        return {key: without_blanks(value) if isinstance(value, dict) else value for key, value in kept}
    return arguments


def correction(error: ValidationError, keys: Sequence[str] = ()) -> InputError:
    return InputError("; ".join(describe(*fault) for fault in faults(error, keys)[:4]))


def parse_call(kind: str, arguments: Any, lab: Lab, allowed: Collection[str], *, by_person: bool = False) -> Action:
    """The action that a call asks for, or InputError with a short correction. `allowed` holds for nested ones too."""
    if kind not in allowed:
        raise NotFound("tool", kind, allowed)
    try:
        action = vocabulary()[kind].model_validate(without_blanks(arguments), context={"lab": lab})
    except ValidationError as error:
        raise correction(error) from None
    for nested in action.walk():
        if nested.kind not in allowed:
            raise NotFound("tool", nested.kind, allowed)
        if not by_person and (barred := FOR_PEOPLE & nested.arguments().keys()):
            raise InputError(f"only a person can give `{min(barred)}`; leave it out")
    for role, name in action.commanded():
        # `set` must not give a model a heater that its tools leave out.
        if name not in lab.having(role) and not (by_person and role == "setpoint" and name in lab.setpoints):
            raise NotFound(role, name, lab.having(role))
    _check_arguments(action, lab)
    return action


def _check_arguments(action: Action, lab: Lab) -> None:
    """Raise InputError for a wrong name or unit, before any part has begun. Limits and levels are the gate's."""
    rehearsal = Rehearsal(Rules(lab, {}), variables := Variables(), starting_levels(lab))
    rehearsal.brief, variables.missing = True, Variables().missing
    rehearsal.one(action)
    if wrong := [describe(place, str(error)) for place, error in rehearsal.problems if isinstance(error, InputError)]:
        raise InputError("; ".join(wrong[:4]))
