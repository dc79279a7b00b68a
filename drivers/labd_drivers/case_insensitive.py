"""Settings that are one of a few words, which people type in any letter case."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationInfo, field_validator


class CaseInsensitive(BaseModel):
    """Accepts a Literal field's value in any case, and stores the field's own spelling: `cdab` as `CDAB`."""

    @field_validator("*", mode="before")
    @classmethod
    def _respell(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or info.field_name is None:
            return value
        words = _words(cls.model_fields[info.field_name].annotation)
        return next((word for word in words if word.casefold() == value.casefold()), value)


def _words(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in _words(part)]
