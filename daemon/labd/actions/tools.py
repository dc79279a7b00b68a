"""Actions as tools, for a model or an MCP client. A schema is paid for at every step, so they are terse."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from labd.actions.arguments import Amount
from labd.actions.base import Action, vocabulary
from labd.bench.gate import Rules
from labd.config.document import describe, faults
from labd.config.instrument import Role
from labd.config.lab import Lab
from labd.core.errors import InputError, NotFound

# A `name` could replace a variable that an interlock depends on, and the others an action's own protection.
FOR_PEOPLE = {"name", "interlocks", "lockout"}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


def usable(lab: Lab) -> list[str]:
    """The actions for which this lab has the instruments."""
    roles = get_args(Role)
    return [
        kind
        for kind, action in vocabulary().items()
        if all(lab.having(role) for role in roles if role in action.model_fields)
    ]


def tool(kind: str, rules: Rules) -> Tool:
    action = vocabulary()[kind]
    fields = {field.alias or name: field for name, field in action.model_fields.items()}
    properties = {
        key: _schema(key, fields[key].annotation, example, rules.lab) for key, example in action.offered.items()
    }
    required = [key for key in action.offered if fields[key].is_required()]
    summary = " ".join(inspect.cleandoc(action.__doc__ or "").split("\n\n")[0].split())
    return Tool(
        kind,
        f"{summary} {action.limits(rules)}".strip(),
        {"type": "object", "properties": properties, "required": required},
    )


def _schema(key: str, annotation: Any, example: str, lab: Lab) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string"}
    if key in get_args(Role):
        schema["enum"] = lab.having(key)  # type: ignore[arg-type]
    elif words := next((each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal), None):
        if Amount not in get_args(annotation):
            schema["enum"] = list(get_args(words))
    elif get_origin(annotation) is list:
        schema = {"type": "array", "items": {"type": "string" if "Action" not in str(annotation) else "object"}}
    elif isinstance(annotation, type) and hasattr(annotation, "model_fields"):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in annotation.model_fields}}
    return schema | ({"description": f"e.g. {example}"} if example else {})


def parse_call(kind: str, arguments: Any, lab: Lab, allowed: Collection[str], *, by_person: bool = False) -> Action:
    """The action that a call asks for, or InputError with a short correction. `allowed` holds for nested ones too."""
    if kind not in allowed:
        raise NotFound("tool", kind, allowed)
    if isinstance(arguments, dict):  # models fill in optional arguments with nothing
        arguments = {key: value for key, value in arguments.items() if value not in (None, "")}
    try:
        action = vocabulary()[kind].model_validate(arguments, context={"lab": lab})
    except ValidationError as error:
        raise InputError("; ".join(describe(*fault) for fault in faults(error)[:4])) from None
    for nested in action.walk():
        if nested.kind not in allowed:
            raise NotFound("tool", nested.kind, allowed)
        if not by_person and (barred := FOR_PEOPLE & nested.arguments().keys()):
            raise InputError(f"only a person can give `{min(barred)}`; leave it out")
        for role, name in nested.instruments().items():
            if name not in lab.having(role):
                raise NotFound(role, name, lab.having(role))
    return action
