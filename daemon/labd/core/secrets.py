"""Keys, tokens and alert URLs: where they come from, and how they are kept out of logs, records and prompts."""

import os
import re
from pathlib import Path

from labd.core.errors import InputError

HIDDEN = "<secret>"
# A local model server takes any key, and people give it `local` or `none`. Hiding such a word would garble messages.
SHORTEST = 8

_PASSWORD = re.compile(r"(?<=://)([^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)")
_known: dict[str, None] = {}


def secret(name: str) -> str | None:
    """The environment variable of this name, or else systemd's credential. `scrub` hides it from now on."""
    value = os.environ.get(name, "").strip()
    if not value and (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        try:
            value = (Path(folder) / name).read_text("utf-8").strip()
        except FileNotFoundError:
            return None
        except (OSError, UnicodeDecodeError):
            raise InputError(f"the credential {name} cannot be read as text") from None
    return register(value) or None


def register(value: str) -> str:
    """Have `scrub` hide this value from now on. Returns it."""
    if len(value) >= SHORTEST:
        _known[value] = None
    return value


def scrub(text: str) -> str:
    """The text without any registered value, and without the password of any URL."""
    for value in sorted(_known, key=len, reverse=True):  # one secret may be part of another
        text = text.replace(value, HIDDEN)
    return _PASSWORD.sub(rf"\1{HIDDEN}", text)
