"""The experiment file's `shared:` section."""

from typing import Annotated

from pydantic import Field

from labd.config.document import Section
from labd.core.quantity import Seconds


class SharedConfig(Section):
    """The database is named in the environment, since its URL holds a password."""

    campaign: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")  # the same on every bench
    release_after: Annotated[Seconds, Field(ge=1, le=1e8)] = 600  # of silence, a bench's unfinished trials are given up
