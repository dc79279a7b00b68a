"""An action is defined once, and is then a line of a procedure, a tool for a model, an MCP tool and an API call."""

import importlib
import pkgutil
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError, ValidationInfo, WithJsonSchema

from labd.actions.arguments import Time, check_role, roles_in
from labd.bench.gate import Rules
from labd.config.document import Section, faults, located
from labd.config.instrument import BUILT_IN_ROLES, Name, Role
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.expression import Expression, Scope
from labd.core.text import clip, unknown

_KINDS: dict[str, type["Action"]] = {}
_BROKEN: list[str] = []


class Action(Section):
    """A subclass that sets `kind` joins the vocabulary. Its docstring is its description as a tool.

    It commands the instruments in its fields of type `HeaterName`, `StirrerName`, `PumpName`, `SwitchName` or
    `SetpointName`, and in any field that is called `heater`, `stirrer`, `pump` or `switch`. `context` is a `Context`.
    """

    kind: ClassVar[str]
    offered: ClassVar[Mapping[str, str]] = {}  # the arguments in its tool schema, each with an example or ""
    makes_safe: ClassVar[bool] = False  # so it waits for no hold and no journal

    name: Name | None = None  # later actions can use its result as $name
    timeout: Time | None = None  # it fails after this long
    interlocks: dict[str, Interlock] = {}  # watched for as long as it lasts, by name

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @abstractmethod
    async def perform(self, context: Any) -> str:
        """Do it, and say in a few words what was done. A restart calls this again, with `context.progress`."""

    @abstractmethod
    def rehearse(self, rehearsal: Any) -> None:
        """Go through it without a bench: work out every argument, and say what it would use and take."""

    @classmethod
    def offers(cls, lab: Lab) -> Mapping[str, str]:
        """`offered`, with any argument that only some labs need."""
        return cls.offered

    @classmethod
    def limits(cls, rules: Rules) -> str:
        """What this lab allows, for the tool's description."""
        return ""

    def time_limit(self, scope: Scope, lab: Lab) -> float | None:
        """Seconds after which the action fails, holds and downtime included."""
        return self.timeout.of(scope) if self.timeout else None

    @property
    def lasts(self) -> bool:
        """Whether it is a wait, a ramp or a loop, which a person may end early or give longer."""
        return False

    def report(self, context: Any) -> None:
        """Give the results that stand even if it is stopped early, as `together` does to its background."""

    def guards(self, lab: Lab) -> Mapping[str, Interlock]:
        """The interlocks that are watched while it lasts."""
        return self.interlocks

    def conditions(self, lab: Lab) -> list[Expression]:
        """Those that it relies on. While one cannot be read, nothing in it starts, and after `grace` it holds."""
        return [each for _, each in self if isinstance(each, Expression) and each.channels]

    def observes(self, lab: Lab) -> bool:
        """Whether its results are measured. The length of a plain wait, say, is only what was asked for."""
        read = {name for each in self.conditions(lab) for name in each.channels}
        read |= {name for name in [getattr(self, "channel", None)] if name in lab.channels}
        return any(lab.channel(name).observed for name in read) if read else not hasattr(self, "until")

    def children(self) -> Iterator["Action"]:
        return iter(())

    def walk(self) -> Iterator["Action"]:
        yield self
        for child in self.children():
            yield from child.walk()

    def instruments(self) -> dict[Role, str]:
        """The instruments in fields that are named after a role. `commanded` also has those in other fields."""
        fields = vars(self)  # to `getattr`, pydantic is slow to say that there is no such field
        return {role: name for role in BUILT_IN_ROLES if isinstance(name := fields.get(role), str)}

    @classmethod
    def roles(cls, *, optional: bool = True) -> set[Role]:
        """The kinds of instrument that it can command or, without `optional`, that it cannot do without."""
        return roles_in(cls, optional=optional) | {role for role in BUILT_IN_ROLES if role in cls.model_fields}

    def commanded(self) -> list[tuple[Role, str]]:
        """The instruments that it and its parts command."""
        return [each for action in self.walk() for each in action._own_instruments()]

    def _own_instruments(self) -> list[tuple[Role, str]]:
        found = list(self.instruments().items())
        self.model_dump(context=lambda role, name: found.append((role, name)))  # visits each typed name, at any depth
        return found

    def starts_something(self) -> bool:
        return any(each._own_instruments() and not each.makes_safe for each in self.walk())

    def claims(self, lab: Lab) -> frozenset[str]:
        """The instruments that it commands, with their containers and valves."""
        return lab.with_their_parts(name for _, name in self.commanded())

    def bound(self, scope: Scope, lab: Lab) -> Self:
        """A copy in which each instrument that a parameter chooses, as in `pump: $base`, is replaced by its name."""
        # Checked here, because pydantic would wrap an error that is raised during the dump.
        variables = [(role, name) for role, name in self._own_instruments() if name.startswith("$")]
        chosen = {name: check_role(lab, role, str(scope.variable(name[1:]))) for role, name in variables}
        if not chosen:
            return self
        given, fields = self.model_dump(), type(self).model_fields
        dumped = self.model_dump(context=lambda _, name: chosen.get(name, name))
        dumped |= {role: chosen.get(name, name) for role, name in self.instruments().items()}
        changed = {key: value for key, value in dumped.items() if value != given.get(key, value)}
        typed = {key: TypeAdapter(fields[key].rebuild_annotation()).validate_python(changed[key]) for key in changed}
        return self.model_copy(update=typed)

    def __str__(self) -> str:
        return one_line(self.kind, self.arguments())

    def arguments(self) -> dict[str, Any]:
        """As they would be written in a file."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def one_line(kind: str, arguments: Mapping[str, Any]) -> str:
    """An action without its parts."""
    given = (f"{key} {value}" for key, value in arguments.items() if not isinstance(value, list | dict))
    return clip(f"{kind}: {', '.join(given)}".removesuffix(": "), 200)


@cache
def vocabulary() -> Mapping[str, type[Action]]:
    """Every action: this package's, and those of packages that name a module under the entry point `labd.actions`."""
    for module in pkgutil.iter_modules(importlib.import_module("labd.actions").__path__):
        importlib.import_module(f"labd.actions.{module.name}")
    for plugin in entry_points(group="labd.actions"):
        _load(plugin)
    return _KINDS


def _load(plugin: EntryPoint) -> None:
    """A broken plug-in breaks nothing that does not use it."""
    known = dict(_KINDS)
    try:
        plugin.load()
        for kind, action in _KINDS.items():
            if known.get(kind, action) is not action:
                raise TypeError(f"it would replace the action {kind}")
            if action.__abstractmethods__:
                raise TypeError(f"{kind} lacks {', '.join(sorted(action.__abstractmethods__))}")
    except (Exception, SystemExit) as error:  # importing runs the package's own code
        _KINDS.clear()
        _KINDS.update(known)
        package, why = plugin.dist.name if plugin.dist else plugin.module, f"{type(error).__name__}: {error}"
        _BROKEN.append(f"the actions of the package {package} cannot be loaded ({why}); fix or reinstall that package")


def broken_plugins() -> list[str]:
    vocabulary()
    return _BROKEN


def _line(data: Any, info: ValidationInfo) -> Action:
    if not isinstance(data, dict) or not data:
        raise InputError("expected an action with its arguments, such as `wait: {duration: 1 min}`")
    (kind, arguments), *others = data.items()
    if others:
        extra = others[0][0]
        raise InputError(f"one entry holds one action; indent `{extra}` under `{kind}`, or give it a `-` of its own")
    if kind not in vocabulary():
        raise InputError("; ".join([unknown("action", kind, vocabulary()), *broken_plugins()]))
    try:
        return vocabulary()[kind].model_validate({} if arguments is None else arguments, context=info.context)
    except ValidationError as error:
        raise located(faults(error, under=(kind,))) from None


_AS_WRITTEN = PlainSerializer(lambda action: {action.kind: action.arguments()})
Line = Annotated[Action, PlainValidator(_line), _AS_WRITTEN, WithJsonSchema({"type": "object", "title": "action"})]
Procedure = list[Line]
