"""The errors that labd expects. Their text is written for the person, or the model, who has to act on it."""

from collections.abc import Iterable
from dataclasses import dataclass

from labd.core.text import unknown


class LabdError(Exception):
    """Root of all expected errors: shown as a message, never as a traceback."""

    code = "error"
    exit_code = 1


class InputError(LabdError, ValueError):
    """Bad input. Nothing was actuated. It is a ValueError so that pydantic gathers it with a field's location."""

    code = "bad_input"
    exit_code = 2


@dataclass(frozen=True, order=True)
class Problem:
    """One thing wrong in a file, with its remedy in `message`."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class FileError(InputError):
    """Everything that is wrong in a file, at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class NotFound(InputError):
    """An unknown name. The message suggests the nearest known one."""

    code = "not_found"

    def __init__(self, what: str, name: object, known: Iterable[str]) -> None:
        super().__init__(unknown(what, name, known))
        self.name = str(name)


class Refused(LabdError):
    """The gate said no, and nothing was actuated. `rule` is one of a few fixed words, fit for a metric label."""

    code = "refused"

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule


class Failed(LabdError):
    """An action did not reach its end. That fails its trial; the bench stays usable."""

    code = "failed"


class Replaced(LabdError):
    """A later action has taken the output that this one was writing. The procedure goes on."""

    code = "replaced"


class Tripped(LabdError):
    """The bench has been made safe and stays so until a person clears it."""

    code = "tripped"


class Aborted(LabdError):
    """A person has ended the run."""

    code = "aborted"


class Closing(LabdError):
    """labd is shutting down. What was being done is left to be continued."""

    code = "closing"


class StoreError(LabdError):
    """The state folder cannot be read or written."""

    code = "store"
