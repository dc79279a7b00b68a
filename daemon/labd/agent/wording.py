"""Short text for the notebook and the prompt."""

import json
import re
from functools import lru_cache

from labd.agent.state import Call
from labd.core.text import figure

_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_PIECE = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}|\s(?=\d)|\n|\S")
_FILLER = frozenset(
    ("a", "an", "and", "are", "as", "at", "be", "by", "do", "does", "for", "from", "how", "in", "is", "it", "its"),
) | {"of", "on", "or", "s", "that", "the", "this", "to", "was", "what", "when", "with"}


def clip(text: str, most: int) -> str:
    """On one line, so that it cannot pass for a part of the prompt, and of at most this many characters."""
    line = " ".join(text.split())
    # Between words, since half of a secret no longer matches the pattern that redacts it.
    return line if len(line) <= most else (line[:most].rpartition(" ")[0] or line[: most - 1]) + "…"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def shown(value: object) -> str:
    if isinstance(value, float):
        return figure(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def exact(value: object) -> str:
    """With every digit."""
    return str(value).removesuffix(".0") if isinstance(value, float) else shown(value)


def spelt(call: Call) -> str:
    """A call with its exact arguments: `dose(pump=feed, volume=1 mL)`."""
    return f"{call['name']}({', '.join(f'{key}={exact(value)}' for key, value in call['arguments'].items())})"


def words(text: str) -> list[str]:
    """In lower case, without those that say nothing. The A of "ligand A" says something."""
    found = enumerate(_WORD.findall(text))
    return [word.lower() for place, word in found if word.lower() not in _FILLER or (place and word == "A")]


def stem(word: str) -> str:
    return re.sub(r"(?<=\D{3})(ing|ed|es|e|s)$", "", word)


@lru_cache(maxsize=256)
def tokens(text: str) -> int:
    """An estimate that needs no vocabulary: for a prompt, up to a tenth above o200k_base."""
    return len(_PIECE.findall(text))
