"""What a daemon leaves in its state folder, so that the command line can find it. Quick to import, for a stop."""

import json
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from labd.core.errors import InputError, StoreError
from labd.core.secrets import register
from labd.store.folder import LAB_COPY, FolderInUse, locked
from labd.store.marks import SIMULATED

if TYPE_CHECKING:
    from labd.config.lab import Lab

TOKEN, CONTACT = "token", "daemon.json"
SHORTEST_TOKEN = 20


@dataclass(frozen=True)
class Contact:
    """The address of the last daemon. The file outlasts one that is killed, so it does not prove that one runs."""

    url: str
    pid: int
    virtual: bool  # its bench is simulated in its own process, and ends with it


@dataclass(frozen=True)
class LabCopy:
    """The lab file that the bench was last driven by, so that `labd stop` works from any folder and after any edit."""

    file: str
    text: str

    @classmethod
    def of(cls, lab: "Lab") -> "LabCopy":
        return cls(os.path.realpath(lab.document.file), lab.public_text)

    @property
    def simulated_bench(self) -> str | None:
        """The name of its bench, if `labd sim` serves that. A copy that cannot be read counts as a real bench's."""
        from labd.config.document import Document

        with suppress(InputError):
            if name := Document(self.text, self.file).data.get("simulated"):
                return f"{SIMULATED}{name}"
        return None

    def __str__(self) -> str:
        return f"{self.file}, as labd last loaded it"


def save_lab_copy(folder: Path, lab: "Lab") -> None:
    write_private(folder / LAB_COPY, json.dumps(asdict(LabCopy.of(lab))))


def last_lab_copy(folder: Path) -> LabCopy | None:
    try:
        return LabCopy(**json.loads((folder / LAB_COPY).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def lab_from(source: Path | LabCopy, sound: Collection[str] = ()) -> "Lab":
    from labd.config.lab import load_lab, parse_lab

    if isinstance(source, Path):
        return load_lab(source, sound)
    return parse_lab(source.text, source.file, sound)


def lab_sources(folder: Path, named: Path | None, *, under_way: bool) -> list[Path | LabCopy]:
    """The lab files to try when no daemon answers, best first. `under_way`: a daemon still holds the folder."""
    file, contact = named or Path("lab.yaml"), read_contact(folder)
    if (copy := last_lab_copy(folder)) is None:
        return [file]
    if not (named or file.exists()):
        return [copy]
    died_elsewhere = contact and not contact.virtual and not named and os.path.realpath(file) != copy.file
    return [copy, file] if (under_way and contact) or died_elsewhere else [file, copy]


def read_contact(folder: Path) -> Contact | None:
    try:
        return Contact(**json.loads((folder / CONTACT).read_bytes()))
    except PermissionError:
        raise InputError(f"{folder} belongs to another user; run this command as that user") from None
    except (OSError, ValueError, TypeError):
        return None


@contextmanager
def published(folder: Path, contact: Contact) -> Iterator[None]:
    write_private(folder / CONTACT, json.dumps(asdict(contact)))
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / CONTACT).unlink()


def in_use(folder: Path, *, unknown: bool = True) -> bool:
    """Whether a process holds the folder's lock. Returns `unknown` if it cannot be tested, as on a read-only disk."""
    try:
        if (folder / "lock").exists():
            with locked(folder, 0):
                pass
    except FolderInUse:
        return True
    except (InputError, OSError):
        return unknown
    return False


def read_token(folder: Path) -> str:
    path = folder / TOKEN
    try:
        token = path.read_text("ascii", "replace").strip()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise InputError(f"{path} holds no usable token; delete it, and labd makes a new one when it starts")
    return register(token)


def make_token(folder: Path) -> str:
    """The folder's token, which is made at the first start."""
    path = folder / TOKEN
    if not path.exists() or path.stat().st_mode & 0o077:
        write_private(path, read_token(folder) if path.exists() else secrets.token_urlsafe(32))
    return read_token(folder)


def write_private(path: Path, text: str) -> None:
    """Write a file atomically, readable only by its owner."""
    draft = path.with_name(f"{path.name}.part")
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from None
