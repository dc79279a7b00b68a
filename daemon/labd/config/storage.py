"""The lab file's `storage:` section. Nothing is ever thinned or deleted unless it says so."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from labd.config.document import Section, located
from labd.core.errors import InputError
from labd.core.quantity import Seconds

SHORTEST_AGE = 86400.0  # s; so that `30 m` or `1 min`, typed for a month, cannot delete readings
_SIZES = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}


def _size(text: object) -> int:
    found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([a-z]+)\s*", str(text).lower())
    if not found or found[2] not in _SIZES:
        raise InputError("expected a size with its unit, such as 500 MB or 1.5 GB")
    return round(float(found[1]) * _SIZES[found[2]])


class StorageConfig(Section):
    warn_below: Annotated[int, BeforeValidator(_size)] = Field(10**9)  # bytes free
    thin_after: Seconds | None = None
    delete_after: Seconds | None = None

    @model_validator(mode="after")
    def _check_minimum_age(self) -> Self:
        ages = {"thin_after": self.thin_after, "delete_after": self.delete_after}
        if short := [key for key, age in ages.items() if age and age < SHORTEST_AGE]:
            raise located([((key,), "must be 1 day or more") for key in short])
        return self
