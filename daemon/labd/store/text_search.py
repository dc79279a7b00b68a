"""Word stems and ranking by words, both from SQLite's FTS5. Nothing is kept on the disk."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

_WORD = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_STOP_WORDS = frozenset(
    ("a", "an", "and", "are", "as", "at", "be", "by", "do", "does", "for", "from", "how", "in", "is", "it", "its"),
) | {"of", "on", "or", "s", "that", "the", "this", "to", "was", "what", "when", "with"}


def words(text: str) -> list[str]:
    """The words in lower case, without stop words. The A of "ligand A" is kept."""
    found = enumerate(_WORD.findall(text))
    return [word.lower() for place, word in found if word.lower() not in _STOP_WORDS or (place and word == "A")]


@contextmanager
def _index(passages: Iterable[tuple[str, str]]) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(source, text, tokenize = 'porter unicode61')")
        index.executemany("INSERT INTO passages VALUES (?, ?)", passages)
        yield index


def stems(given: Sequence[str]) -> list[str]:
    """The Porter stem of each word. Numbers stay whole, though FTS5 would split one at its decimal point."""
    with _index(("", word if word.isalpha() else "") for word in given) as index:
        index.execute("CREATE VIRTUAL TABLE terms USING fts5vocab(passages, instance)")
        found = dict(index.execute("SELECT doc, term FROM terms"))
    return [found.get(number, word) for number, word in enumerate(given, 1)]


def best_matches(passages: Iterable[tuple[str, str]], given: Sequence[str], count: int) -> list[int]:
    """The positions of the (source, text) pairs that fit these words best, by BM25."""
    match = " OR ".join(f'"{word}"' for word in given)  # quoted, so that no word is taken for FTS5's own syntax
    with _index(passages) as index:
        ranked = "SELECT rowid - 1 FROM passages WHERE passages MATCH ? ORDER BY bm25(passages, 0.3, 1) LIMIT ?"
        return [row[0] for row in index.execute(ranked, (match, count))] if match else []
