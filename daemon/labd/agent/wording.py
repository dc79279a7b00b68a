"""Short text for the notebook and the prompt."""

import json
import re

_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_FILLER = frozenset(
    ("a", "an", "and", "are", "as", "at", "be", "by", "do", "does", "for", "from", "how", "in", "is", "it", "its"),
) | {"of", "on", "or", "s", "that", "the", "this", "to", "was", "what", "when", "with"}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def words(text: str) -> list[str]:
    """In lower case, without those that say nothing. The A of "ligand A" says something."""
    found = enumerate(_WORD.findall(text))
    return [word.lower() for place, word in found if word.lower() not in _FILLER or (place and word == "A")]
