"""Answers and late results from the command line, the API or the inbox. All of this runs on the bench's loop."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from labd.bench.bench import Bench
from labd.bench.questions import numbers
from labd.core.errors import InputError, NotFound, Refused
from labd.core.events import Answered
from labd.core.question import Question, QuestionKind
from labd.experiment.experiment import Experiment
from labd.experiment.loading import parse_experiment
from labd.experiment.trial_results import check_valid, conclude, record_of, trial_variables
from labd.store.rows import Trial
from labd.tables.cells import fold

ANSWERED: tuple[QuestionKind, ...] = ("ask", "dose", "result")


class Results:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._store = bench, bench.store
        self._recording = asyncio.Lock()
        self._parse = lru_cache(maxsize=8)(lambda text, file: parse_experiment(text, bench.lab, file))

    async def by_sample(self) -> dict[str, list[Question]]:
        """Every result that this bench has asked for, oldest first, by its folded sample id."""
        bench, found = self._bench, dict[str, list[Question]]()
        await bench.recorder.sync()
        for each in await bench.recorder.read(lambda: self._store.questions.for_results(bench.name)):
            found.setdefault(fold(each.subject), []).append(each)
        return found

    async def answer(self, actor: str, reference: str | None, values: Mapping[str, str | float]) -> Question:
        """Answer the open question that an id, a run or a sample stands for, or correct a sample's results."""
        samples = await self.by_sample() if reference and values else {}
        with_this_id = [each for group in samples.values() for each in group if each.id == reference]
        of_sample = samples.get(fold(reference or ""))
        asked = of_sample or with_this_id
        question = self._question_for(asked, values) if asked else self._bench.questions.find(reference, ANSWERED)
        return await self._record(actor, question, numbers(question, values), correcting=bool(of_sample))

    @staticmethod
    def _question_for(asked: Sequence[Question], names: Mapping[str, object]) -> Question:
        """Of the questions about one sample, the one that wants these names: the open one, or else the latest."""
        fitting = [each for each in asked if each.wants.keys() & names.keys()]
        if not fitting:
            raise NotFound("value", next(iter(names)), {name for each in asked for name in each.wants})
        waiting = [each for each in fitting if each.status == "open"]
        if len(waiting) > 1:
            raise InputError(f"several questions are about this sample; name one of {', '.join(q.id for q in waiting)}")
        return (waiting or fitting)[-1]

    async def take(self, actor: str, asked: Sequence[Question], values: Mapping[str, float]) -> None:
        """Record values from a file for the sample that these questions are about. Some may still be missing."""
        await self._bench.recorder.sync()
        asked = await self._bench.recorder.read(lambda: [self._store.questions.get(each.id) or each for each in asked])
        question = self._question_for(asked, values)
        if question.status != "no" and not await self._seen_before(asked, values):  # a person's rejection stands
            await self._record(
                actor, question, {name: values[name] for name in question.wants if name in values}, correcting=True
            )

    async def _seen_before(self, asked: Sequence[Question], values: Mapping[str, float]) -> bool:
        """Whether the sample has had each of these values before, so that a file that is read again undoes nothing."""
        had = {item for each in asked for item in each.answer.items()}
        if had and not had >= set(values.items()):
            ids = {each.id for each in asked}
            for run in {each.run for each in asked}:
                told = await self._bench.recorder.read(partial(self._store.events.of_kind, run, Answered))
                had |= {item for each in told if each.question.id in ids for item in each.question.answer.items()}
        return had >= set(values.items())

    async def _record(
        self, actor: str, question: Question, values: Mapping[str, float], *, correcting: bool
    ) -> Question:
        """Record an answer. Raises InputError, and keeps nothing, if a value or a derived result is out of range."""
        bench = self._bench
        async with self._recording:
            await bench.recorder.sync()
            stored = await bench.recorder.read(lambda: self._store.questions.get(question.id))
            question = bench.questions.open.get(question.id) or stored or question
            experiment, trial = await self._check(question, values) if values else (None, None)
            if question.kind != "result" and question.status != "open":
                raise InputError(f"that question is no longer open: {question.message}")
            differs = any(question.answer.get(name, value) != value for name, value in values.items())
            if (differs or question.status == "no") and not correcting:
                how = f"To correct it, name its sample: `labd answer {question.subject} NAME=VALUE`"
                raise Refused("changed", f"{question.actor or 'someone'} has dealt with that meanwhile. {how}")
            bench.questions.record(question, values, actor)
            await bench.recorder.sync()
            session = bench.sessions.get(question.run)
            if experiment and trial and not (session and session.attended):
                await self._conclude(experiment, trial)  # the run is not active, so its runner will not
        return question

    async def _check(self, question: Question, values: Mapping[str, float]) -> tuple[Experiment | None, Trial | None]:
        recorder, store = self._bench.recorder, self._store
        run, entry = await recorder.read(lambda: (store.runs.get(question.run), store.journal.get(question.id)))
        if not run or entry is None:
            return None, None
        experiment = await asyncio.get_running_loop().run_in_executor(None, self._parse, run.experiment, run.file)
        trial = await recorder.read(lambda: store.trials.get(entry.run, entry.trial))
        variables = experiment.variables()
        if trial:
            variables = trial_variables(experiment, trial, *await recorder.read(lambda: record_of(store, trial)))
        variables.adopt({name: (value, question.wants[name]) for name, value in values.items()})
        check_valid(experiment, variables, values.keys())
        return experiment, trial

    async def _conclude(self, experiment: Experiment, trial: Trial) -> None:
        recorder = self._bench.recorder
        if trial.finished and trial.ended is not None:
            conclude(experiment, trial, *await recorder.read(lambda: record_of(self._store, trial)))
            recorder.save(self._store.trials, (trial.run, trial.number), trial)
            await recorder.sync()
