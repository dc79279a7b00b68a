"""Loads hand-written YAML, and reports every problem with its line number."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, model_validator
from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import YAMLError

from labd.core.errors import FileError, InputError, NotFound, Problem, Refused
from labd.core.files import unreadable
from labd.core.text import unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 30
MAX_NODES = 20_000  # with every alias expanded

_HINTS = {
    "\\t": "indent with spaces, not tabs",
    "`": "remove the ``` lines",
    "": "check the indentation, brackets and quotes",
}

Location = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)


class Section(BaseModel):
    """A mapping in a file. An unknown key is an error that suggests a known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_known_keys(cls, data: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(data)
        except ValidationError as error:
            raise located(faults(error, keys_of(cls))) from None


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def faults(
    error: ValidationError, keys: Sequence[str] = (), under: Location = (), model: Any = None
) -> list[tuple[Location, str]]:
    """pydantic's errors in labd's words. `keys` are the known ones at the top level; a `model` gives those below."""
    found = []
    for each in error.errors():
        location = tuple(part for part in each["loc"] if part != "[key]")
        match each["type"]:
            case "extra_forbidden" if keys and len(location) == 1:
                message = unknown("key", location[-1], keys)
            case "extra_forbidden" if known := _keys_at(model, location[:-1]):
                message = unknown("key", location[-1], known)
            case "extra_forbidden":
                message = f"unknown key {location[-1]!r}; remove it or check its spelling"
            case "missing":
                message = "is missing; add it"
            case "model_type" | "dict_type" | "model_attributes_type":
                message = "expected keys with values, such as {key: value}"
            case "list_type" | "tuple_type":
                message = "expected a list, with `-` before each entry"
            case _:
                message = each["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        found.append(((*under, *location), message))
    return found


def _keys_at(annotation: Any, location: Location) -> list[str]:
    """The keys of the mapping at this place in a value of this type."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        if not location:
            return keys_of(annotation)
        field = annotation.model_fields.get(str(location[0]))
        return _keys_at(field.annotation, location[1:]) if field else []
    inner = location[1:] if get_origin(annotation) in (dict, list, tuple) else location
    return [key for part in get_args(annotation) for key in _keys_at(part, inner)]


def located(found: Sequence[tuple[Location, str]]) -> ValidationError:
    """An error for a validator to raise, with messages at locations relative to the value that it checks."""
    return ValidationError.from_exception_data(
        "file", [{"type": "value_error", "loc": at, "input": None, "ctx": {"error": text}} for at, text in found]
    )


def describe(location: Location, message: str) -> str:
    path = ".".join(str(part)[:40] for part in location if isinstance(part, str))
    return f"{path}: {message}" if path else message


def _open(value: object) -> bool:
    return isinstance(value, str) and value.count("(") > value.count(")")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 4).decode("utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise FileError([Problem(str(path), line, "this is not UTF-8 text; save the file as UTF-8")]) from None


def _check_size(depth: int, count: int, file: str, line: int) -> None:
    if depth > MAX_DEPTH:
        raise FileError([Problem(file, line, f"the file is nested more than {MAX_DEPTH} levels deep")])
    if count > MAX_NODES:
        many = f"the file has more than {MAX_NODES} entries, counting each use of an alias"
        raise FileError([Problem(file, line, many)])


@lru_cache(maxsize=4)  # it is most of the time that loading takes, and a run's two files are loaded again and again
def _compose(text: str, file: str) -> tuple[nodes.Node | None, Any]:
    """The tree, and any `%YAML` version. Deep nesting is refused before the composer recurses into it."""
    yaml, depth = YAML(typ="safe", pure=True), 0
    for count, event in enumerate(yaml.parse(text)):
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        _check_size(depth, count // 3, file, event.start_mark.line + 1)
    return yaml.compose(text), yaml.version


class Document:
    """One file: its data, and the problems found in it so far."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self.problems: list[Problem] = []
        self._lines: dict[Location, int] = {}
        self._original_indices: dict[str | int, list[int]] = {}  # for each list whose faulty entries were dropped
        self._dropped_words: set[str] = set()  # words in the dropped entries: such a name is not reported as unknown
        if len(text.encode(errors="replace")) > MAX_BYTES:
            raise self._fatal(1, f"the file is larger than {MAX_BYTES // 1024} KiB")
        yaml = YAML(typ="safe", pure=True)
        try:
            root, yaml.version = _compose(text.replace("\xa0", " "), file)  # web pages have no-break spaces
            if not isinstance(root, nodes.MappingNode):
                raise self._fatal(1, "expected keys with values, such as `name: my-experiment`")
            self.data: dict[str, Any] = self._build(yaml, root, ())
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            what = getattr(error, "problem", None) or str(error).splitlines()[0]
            hint = next(hint for sign, hint in _HINTS.items() if sign in what)
            raise self._fatal(mark.line + 1 if mark else 1, f"not valid YAML: {what}; {hint}") from None

    def refuse_if(self, key: str, but_not: str, message: str) -> None:
        """Refuse a file of the wrong kind, which has `key` and lacks `but_not`, with one message instead of many."""
        if key in self.data and but_not not in self.data:
            raise self._fatal(self._lines[key,], message)

    def _fatal(self, line: int, message: str) -> FileError:
        return FileError([Problem(self.file, line, message)])

    def _build(self, yaml: YAML, node: nodes.Node, at: Location) -> Any:
        line = self._lines.setdefault(at, node.start_mark.line + 1)
        _check_size(len(at), len(self._lines), self.file, line)
        if isinstance(node, nodes.SequenceNode):
            return [self._build(yaml, item, (*at, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, nodes.MappingNode):
            try:
                return node.value if str(node.tag).endswith("timestamp") else yaml.constructor.construct_object(node)
            except (ValueError, KeyError):
                raise self._fatal(line, f"cannot read {node.value[:20]!r} as a value") from None
        data: dict[str, Any] = {}
        for key, value in node.value:
            name, line = key.value, key.start_mark.line + 1
            if not isinstance(name, str):
                raise self._fatal(line, "a key must be a plain word")
            if name in data:
                raise self._fatal(line, f"the key {name!r} appears twice; keep one")
            self._lines[(*at, name)] = line
            data[name] = self._build(yaml, value, (*at, name))
        self._rejoin_decimal_commas(data, at)
        shared = data.pop("<<", {})
        if not isinstance(shared, dict):
            raise self._fatal(line, "`<<` takes one alias of a mapping")
        return shared | data

    def _rejoin_decimal_commas(self, data: dict[str, Any], at: Location) -> None:
        """Between braces, YAML reads `volume: 1,5 mL` as `volume: 1` and a key `5 mL`. Join them up again."""
        for before, key in zip(list(data), list(data)[1:], strict=False):
            if before in data and data[key] is None and re.match(r"\d", key) and not _open(data[before]):
                data[before] = f"{data[before]},{key}"
                del data[key]
        last = None
        for key in list(data):  # likewise the comma of `min(a, b)`
            if last and data[key] is None and _open(data[last]):
                data[last] = f"{data[last]}, {key}"
                del data[key]
            else:
                last = key

    def complain(self, location: Location, message: str) -> None:
        if len(location) > 1 and location[0] in self._original_indices and isinstance(location[1], int):
            location = (location[0], self._original_indices[location[0]][location[1]], *location[2:])
        known = next(location[:end] for end in range(len(location), -1, -1) if location[:end] in self._lines)
        self.problems.append(Problem(self.file, self._lines[known], describe(location, message)))

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """Record bad input that is raised inside the block as a problem at this location, and carry on."""
        try:
            yield
        except NotFound as error:
            if error.name.split(".")[0] not in self._dropped_words:
                self.complain(location, str(error))
        except (InputError, Refused) as error:
            self.complain(location, str(error))

    def validate(self, model: type[M], context: Mapping[str, Any], collections: Sequence[str]) -> M:
        """Validate the file as `model`, dropping faulty entries so that later checks can still find other problems.

        Of each key in `collections` only the faulty entries are left out; of any other key, the whole value.
        """
        try:
            return model.model_validate(self.data, context=context)
        except ValidationError as error:
            found = faults(error)
        for location, message in found:
            self.complain(location, message)
        faulty = {at[:2] if at and at[0] in collections else at[:1] for at, _ in found}
        try:
            return model.model_validate(self._without(faulty), context=context)
        except ValidationError:
            raise FileError(self.problems) from None

    def _without(self, faulty: set[Location]) -> dict[str, Any]:
        data = {key: copy(value) for key, value in self.data.items()}
        for location in sorted(faulty, key=lambda at: (len(at), at), reverse=True):
            holder: Any = data[str(location[0])] if len(location) == 2 else data
            key: Any = location[-1] if location else None
            if isinstance(holder, list):
                self._original_indices.setdefault(location[0], list(range(len(holder)))).pop(key)
            if isinstance(holder, list) or key in holder:
                self._dropped_words.update(re.findall(r"\w+", f"{key} {holder.pop(key)}"))
        return data

    def raise_problems(self) -> None:
        if self.problems:
            raise FileError(self.problems)
