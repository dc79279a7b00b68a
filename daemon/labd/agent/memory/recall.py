"""Long-term memory: the learnings of earlier runs and the lab's own documents, each quoted with its source.

The index is built in memory from those sources, so it is never stale and a run that is deleted leaves nothing in it.
"""

import asyncio
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import structlog

from labd.agent.memory.updating import operator_notes
from labd.agent.model.client import Client
from labd.agent.model.protocol import NoReply, storable
from labd.agent.model.redaction import Redactor
from labd.core import events
from labd.core.text import clip, quoted
from labd.experiment.execution import Execution
from labd.store.text_search import best_matches, words

log = structlog.get_logger()

FOUND = 3
CANDIDATES = 10
PASSAGE = 450  # characters
SUFFIXES = (".md", ".txt", ".rst")
MOST_TEXT = 10_000_000  # characters of all documents together
RUNS = 500  # the newest
BATCH = 64  # passages in one request for embeddings


class Passage(NamedTuple):
    source: str
    text: str


class Library:
    def __init__(self, execution: Execution, client: Client) -> None:
        self._execution, self._client, config = execution, client, execution.lab.model
        assert config
        self._embedding = bool(config.embeddings)
        self._vectors: dict[str, np.ndarray] = {}
        self._folder = _folder(Path(execution.lab.document.file).parent, config.documents) if config.documents else None
        if config.documents and not self._folder:
            said = f"{config.documents} is not a folder that labd can reach, so `recall` has no documents"
            execution.emit(events.NoDocuments(said))

    async def search(self, query: str) -> list[str]:
        """By words and, with an embedding model, by meaning too. A passage that both rank high comes first."""
        passages = await asyncio.to_thread(self._passages)
        rankings = [await asyncio.to_thread(best_matches, passages, words(query)[:32], CANDIDATES)]
        if self._embedding and passages:
            try:
                rankings.append(await self._by_meaning(passages, query))
            except (NoReply, ValueError) as error:
                log.warning("no embeddings; recall goes by words alone", run=self._execution.run.id, error=str(error))
        scores = Counter[int]()
        for ranking in rankings:
            scores.update({index: CANDIDATES - rank for rank, index in enumerate(ranking)})
        found = [passages[index] for index, _ in scores.most_common(FOUND)]
        return [f"[{clip(each.source, 120)}] {quoted(each.text)}" for each in found]

    def _passages(self) -> list[Passage]:
        documents = _documents(self._folder, self._client.redactor) if self._folder else ()
        return [*self._notes(), *self._learnings(), *documents]

    def _notes(self) -> Iterator[Passage]:
        """This run's, including those for which the notebook has no room."""
        yield from (Passage("operator's note", note) for note in operator_notes(self._execution))
        for step, text in self._execution.store.steps.notes(self._execution.run.id):
            yield Passage(f"your note, step {step}", " ".join(text.split()))

    def _learnings(self) -> Iterator[Passage]:
        """As each earlier run left them. What was learnt on a simulated bench never reaches a real one."""
        steps, seen = self._execution.store.steps, set()
        for run, name, each in steps.final_learnings(RUNS, simulated=self._execution.run.simulated):
            if each["text"] not in seen:
                seen.add(each["text"])
                source = f"run {run} {name}, step {', '.join(map(str, each['evidence']))}"
                yield Passage(f"{source}, confidence {each['confidence']:.1f}", each["text"])

    async def _by_meaning(self, passages: Sequence[Passage], query: str) -> list[int]:
        texts = [each.text for each in passages]
        missing = [text for text in dict.fromkeys([query, *texts]) if text not in self._vectors]
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            vectors = np.array(await self._client.server.embed([*map(self._client.redactor.hide, batch)]), np.float32)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
            self._vectors |= zip(batch, vectors, strict=True)
        likeness = np.array([self._vectors[text] for text in texts]) @ self._vectors[query]
        return [int(index) for index in np.argsort(-likeness, kind="stable")[:CANDIDATES] if likeness[index] > 0]


def _folder(beside: Path, name: str) -> Path | None:
    with suppress(OSError, RuntimeError):  # a folder above it is closed to labd, or `~name` is nobody's home
        if (folder := beside / Path(name).expanduser()).is_dir():
            return folder
    return None


def _documents(folder: Path, redactor: Redactor) -> Iterator[Passage]:
    room = MOST_TEXT
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.suffix.lower() in SUFFIXES and not any(part[0] == "." for part in name.parts):
            try:
                if not path.is_file():
                    continue
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    text = file.read(room)
            except OSError as error:
                log.warning("a document cannot be read", file=str(path), error=error.strerror)
                continue
            # Cut up with the stand-ins in place, since half of a match would no longer be redacted.
            for source, part in _cut(storable(name.as_posix()), redactor.hide(text)):
                yield Passage(source, redactor.incoming(part))
            if not (room := room - len(text)):
                log.warning("the documents are too large; the rest are left out", file=str(path))
                return


def _cut(name: str, text: str) -> Iterator[Passage]:
    """Whole lines up to a passage's length. A heading begins a new one."""
    first, gathered = 0, ""
    for number, line in enumerate(text.splitlines(), 1):
        pieces = textwrap.wrap(line, PASSAGE) if len(line) > PASSAGE else [line]
        for piece in pieces if line.strip() else ():
            if gathered and (piece.startswith("#") or len(gathered) + len(piece) > PASSAGE * 1.2):
                yield Passage(f"{name}:{first}", clip(gathered, 2 * PASSAGE))
                gathered = ""
            first, gathered = first if gathered else number, f"{gathered} {piece}"
    if gathered:
        yield Passage(f"{name}:{first}", clip(gathered, 2 * PASSAGE))
