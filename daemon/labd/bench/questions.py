"""What labd awaits from people: confirmations, approvals and values. Each has a deadline; silence means no."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from labd.bench.recorder import Recorder
from labd.core import events
from labd.core.errors import InputError, NotFound
from labd.core.quantity import quantity
from labd.core.question import Question, QuestionKind, words_for

MAX_TEXT = 1000
Ending = Literal["yes", "no", "expired", "withdrawn"]
_REMEDIES = {
    "ask": "Reply with `labd answer`, or decline with `labd reject`.",
    "dose": "Confirm with `labd answer`, or decline with `labd reject`.",
    "approval": "Run `labd approve` or `labd reject`.",
    "proposal": "Its program proposes a trial through the API; `labd reject` ends the campaign.",
    "result": "Enter the result with `labd answer`.",
}


class Questions:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._table = recorder, recorder.store.questions
        self.open = {each.id: each for each in self._table.still_open(recorder.bench)}
        self._closed: dict[str, asyncio.Event] = {}

    async def post(
        self,
        key: str,
        run: str | None,
        kind: QuestionKind,
        message: str,
        timeout: float,
        wants: dict[str, str],
        subject: str = "",
    ) -> Question:
        """Ask a question. If this `key` was asked before, return that question instead, with any answer."""
        if known := self.open.get(key):
            return known
        await self._recorder.sync()
        if known := await self._recorder.read(lambda: self._table.get(key)):
            return known
        now, bench = self._recorder.now(), self._recorder.bench
        question = self.open[key] = Question(key, bench, run, kind, subject, message, wants, now, now + timeout)
        self._recorder.save(self._table, key, question)
        self._recorder.emit(events.Asked(message, run=run, question=replace(question), remedy=_REMEDIES[kind]))
        await self._recorder.sync()
        return question

    async def wait(self, question: Question) -> Question:
        if question.status == "open":
            await self._closed.setdefault(question.id, asyncio.Event()).wait()
        return question

    def find(self, reference: str | None, kinds: tuple[QuestionKind, ...]) -> Question:
        """The one open question that an id, a run or a sample stands for."""
        self.expire()
        candidates = [each for each in self.open.values() if each.kind in kinds]
        if not candidates:
            raise InputError(f"nothing is waiting for {'approval' if kinds == ('approval',) else 'an answer'}")
        found = [each for each in candidates if reference in (None, each.id, each.run, each.subject)]
        if not found:
            raise NotFound("question", reference, [each.id for each in candidates])
        if len(found) > 1:
            listed = "; ".join(f"{each.id} ({each.message})" for each in found)
            raise InputError(f"several questions are open, so name one: {listed}")
        return found[0]

    def record(self, question: Question, values: Mapping[str, Any], actor: str) -> None:
        """Take an answer. It may be partial, late, or a correction; then the event keeps the earlier values."""
        earlier = {name: old for name, old in question.answer.items() if values.get(name, old) != old}
        if question.status != "open" and question.answer.items() >= values.items():
            return
        question.answer = {**question.answer, **values}
        if question.answer.keys() >= question.wants.keys():
            self._settle(question, "yes", actor, earlier)
        else:
            self._save_and_emit(question, actor, earlier)

    def expire(self) -> None:
        for question in [each for each in self.open.values() if each.deadline <= self._recorder.now()]:
            self.close(question, "expired")

    def close(self, question: Question, status: Ending, actor: str = "labd") -> None:
        if question.id in self.open:
            self._settle(question, status, actor, {})

    def _settle(self, question: Question, status: Ending, actor: str, earlier: dict[str, float]) -> None:
        self.open.pop(question.id, None)
        question.status, question.actor, question.closed = status, actor, self._recorder.now()
        self._save_and_emit(question, actor, earlier)
        if closed := self._closed.pop(question.id, None):
            closed.set()

    def _save_and_emit(self, question: Question, actor: str, earlier: dict[str, float]) -> None:
        def shown(values: Mapping[str, float | str]) -> str:
            said = (v if isinstance(v, str) else f"{v:g} {question.wants[name]}".strip() for name, v in values.items())
            return ", ".join(f"{name} = {text}" for name, text in zip(values, said, strict=True))

        said = [shown(question.answer), f"corrected from {shown(earlier)}" if earlier else ""]
        if question.status != "yes" or not question.answer:
            said.append("the rest is still awaited" if question.status == "open" else question.status)
        self._recorder.save(self._table, question.id, question)
        message = f"{question.message} — {'; '.join(filter(None, said))}"
        event = events.Answered(message, run=question.run, actor=actor, question=replace(question), earlier=earlier)
        self._recorder.emit(event)


def numbers(question: Question, values: Mapping[str, str | float]) -> dict[str, Any]:
    """The typed values in the question's units, which a bare number is taken to have. All must be given."""
    for name in values.keys() - question.wants.keys():
        raise NotFound("value", name, question.wants)
    units = question.wants
    if missing := [name for name in units if name not in values and name not in question.answer]:
        raise InputError(f"the answer needs {', '.join(f'{n} in {units[n]}' if units[n] else n for n in missing)}")
    return {name: _answer(text, units[name]) for name, text in values.items()}


def _answer(typed: str | float, wanted: str) -> float | str:
    if (words := words_for(wanted)) is None:
        given = quantity(typed)
        return given.to(wanted) if given.unit.text else given.value
    text = " ".join((typed if isinstance(typed, str) else f"{typed:g}").split())
    if not 0 < len(text) <= MAX_TEXT:
        raise InputError(f"an answer has 1 to {MAX_TEXT} characters")
    if words and text.casefold() not in map(str.casefold, words):
        raise NotFound("choice", text, words)
    return next((word for word in words if word.casefold() == text.casefold()), text)
