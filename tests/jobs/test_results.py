"""Late results: typed, and dropped into the inbox. The inbox is told the time, so no test waits for it."""

import asyncio
from contextlib import asynccontextmanager

import openpyxl
import pytest

from labd.core.errors import InputError
from labd.core.events import Answered
from labd.runs.inbox import PATIENCE, QUIET, Inbox
from labd.service.hosting import watching_inbox
from tests.jobs.benches import lab, procedure, ran, record
from tests.support.simulated import Simulated

EXPERIMENT = """
trials: [{}, {}, {}]
procedure:
  - await_result: {names: [yield], unit: "%", timeout: 48 h}
  - await_result: {names: [product, standard], timeout: 48 h}
results:
  yield: {min: 0 %, max: 105 %}
  assay: {is: $product / $standard * 83 %, max: 105 %}
agent: {pending: 3}
"""


def inbox_of(service, folder):
    inbox = Inbox(service.thread, service.bench, service.results, str(folder))
    service.listeners.append(inbox.notice)
    return inbox


class Waiting:
    """A run whose three trials all await their results."""

    def __init__(self, bench, service, run, folder):
        self.bench, self.service, self.run, self.folder = bench, service, run, folder
        self.inbox, self.clock = inbox_of(service, folder), 0.0

    async def look(self, after=QUIET):
        await self.inbox.look(self.clock)
        self.clock += after
        await self.inbox.look(self.clock)

    async def drop(self, text, name="hplc.csv", after=QUIET):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        await self.look(after)

    def answers(self, name="yield"):
        asked = self.service.store.questions.all()
        return [each.answer.get(name) for each in asked if name in each.wants]

    async def refusals(self):
        await self.service.thread.do(lambda: None)
        return self.bench.said("result_refused")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@asynccontextmanager
async def waiting(folder, more=""):
    bench = Simulated(lab("", more=more), folder / "state")
    bench.bench.patient = True
    async with bench.service() as service:
        run = await service.queue.submit(bench.experiment(EXPERIMENT), "tester")
        await until(lambda: len(bench.said("step")) == 3)
        yield Waiting(bench, service, run, folder / "inbox")


def with_a_waiting_run(test):
    def run(tmp_path):
        async def main():
            async with waiting(tmp_path) as here:
                await test(here)

        asyncio.run(main())

    return run


@with_a_waiting_run
async def test_rows_are_matched_by_sample_and_missing_is_not_zero(here):
    await here.drop("Sample,Yield (%),Product,Standard\nblank,0,0,0\nR1-3,30,1,2\nr1-2,n/a,,2\nr1-1,10,1,4\n")
    assert here.answers() == [10, None, 30]
    assert here.answers("standard") == [4, 2, 2]
    trials = here.service.store.trials
    await until(lambda: [each.status for each in trials.all()] == ["done", "pending", "done"])
    await here.drop("sample,yield,product\nr1-2,0,1\n", "later.csv")
    await here.service.queue.wait(here.run)
    assert [(each.results["yield"], each.results["assay"]) for each in trials.all()] == [
        (10, 20.75),
        (0, 41.5),
        (30, 41.5),
    ]
    assert not await here.refusals()

    await here.service.answer("ada", "r1-3", {"yield": "33 %"})  # the run is over
    assert trials.all()[2].results["yield"] == 33


@with_a_waiting_run
async def test_a_file_is_read_only_when_it_is_complete(here):
    await here.drop("sample,yield\nr1-1,8\n", "growing.csv", after=QUIET / 2)
    await here.drop("sample,yield\nr1-2,8", "cut.csv", after=0)
    await here.drop("sample,yield\nr1-1,87\n", "growing.csv")
    await here.drop("sample,yield\nr1-3,1\n", "~$lock.csv")
    await here.drop("sample,yield\nr1-3,1\n", "copy.csv.part")
    assert here.answers() == [87, None, None]
    await here.look(after=PATIENCE * QUIET)
    assert here.answers() == [87, 8, None]

    book = openpyxl.Workbook()
    for row in (["Sequence 12"], [], ["Sample name", "yield"], ["r1-3", 0.555]):
        book.active.append(row)
    book.active["B4"].number_format = "0.0%"
    book.save(whole := here.folder.parent / "whole.xlsx")
    await here.drop(whole.read_bytes()[:-200], "book.xlsx")
    assert here.answers()[2] is None
    await here.drop(whole.read_bytes(), "book.xlsx")
    assert here.answers()[2] == 55.5


@with_a_waiting_run
async def test_a_duplicate_is_ignored_and_a_correction_keeps_both_values(here):
    await here.drop("sample,yield\nr1-1,78\n")
    await here.drop("sample,yield\nr1-1,78.0\n", "again.csv")
    await here.service.answer("ada", "r1-1", {"yield": 78})
    await here.drop("sample,yield\nr1-1,79\n", "reinjected.csv")
    await here.service.answer("ada", "R1-1", {"yield": "80 %"})
    here.inbox = inbox_of(here.service, here.folder)  # as after a restart, every file is read again
    await here.look()
    assert here.answers() == [80, None, None]
    events = here.service.store.events.of_kind(here.run.id, Answered)
    assert [(each.actor, each.data["earlier"]) for each in events] == [
        ("inbox:hplc.csv", {}),
        ("inbox:reinjected.csv", {"yield": 78}),
        ("ada", {"yield": 79}),
    ]
    assert "yield = 80 %; corrected from yield = 79 %" in events[-1].message
    await until(lambda: here.service.store.trials.all()[0].results == {"yield": 80})


@with_a_waiting_run
async def test_what_is_not_valid_is_refused_however_it_comes(here):
    for values, said in [
        ({"yield": 140}, "yield came to 140 %"),
        ({"yield": "5 mL"}, "but got a volume"),
        ({"yield": float("nan")}, "nan"),
        ({"yeild": 5}, "did you mean 'yield'"),
        ({"product": 9, "standard": 1}, "assay came to 747 %"),
        ({"product": 9}, "needs standard"),
    ]:
        with pytest.raises(InputError, match=said):
            await here.service.answer("ada", "r1-1", values)
    await here.drop("sample,yield\nr1-1,140\nr1-2,50\nr1-3,<LOD\n")
    assert here.answers() == [None, 50, None]
    (said,) = await here.refusals()
    assert "hplc.csv:2: sample r1-1: yield came to 140 %" in said
    assert "hplc.csv:4: '<LOD' under 'yield' is not a number" in said
    await here.service.thread.call(here.service.bench.recorder.sync)
    here.inbox = inbox_of(here.service, here.folder)
    await here.look()
    assert len(await here.refusals()) == 1


@with_a_waiting_run
async def test_files_as_people_save_them(here):
    for number, text in enumerate(
        [
            "SAMPLE;YIELD\r\nr1-1;{},5\r\n",
            "Report of 3 May\n\nsample id\tyield [%]\n\nr1-1\t{}.5\n",
            '\ufeffNo,Vial,Sample,"Yield"\n1,7, r1-1 ,"{},5 %"\n',
            "yield,which\n{}.5,r1_1\n",
        ],
        10,
    ):
        await here.drop(text.format(number), f"{number}.csv")
        assert here.answers()[0] == number + 0.5
    assert not await here.refusals()
    for text, said in [
        ("sample,yield\nr1-2,87,5\n", "more cells than the header"),
        ("sample,peak,yield\nr1-2,product,81\nr1-2,,9\n", "several rows for r1-2"),
        ("sample,area\nr1-2,87\n", "no column is headed yield or product or standard"),
        ("sample,yield,Yield\nr1-2,87,88\n", "several columns are headed yield"),
        ("sample,yield (mL)\nr1-2,87\n", "but got a volume"),
        ("yield\n87\n", "no row names a known sample"),
    ]:
        await here.drop(text, f"{len(text)}-{said[:5]}.csv")
        assert said in (await here.refusals())[-1]
    assert here.answers()[1] is None


def test_the_watched_folder_takes_a_file_that_was_there_before_its_question(tmp_path, monkeypatch):
    monkeypatch.setattr("labd.runs.inbox.QUIET", 0.01)
    monkeypatch.setattr("labd.runs.inbox.LOOK_EVERY", 0.02)
    (tmp_path / "lab.yaml").write_text(lab("", more="inbox: results"))
    bench = Simulated(tmp_path / "lab.yaml", tmp_path / "state")
    bench.bench.patient = True

    async def main():
        async with bench.service() as service, watching_inbox(service):
            await until((tmp_path / "results").exists)
            (tmp_path / "results" / "early.csv").write_text("sample,yield\nlot 7,42\n")
            await asyncio.sleep(0.2)
            return await bench.carry_out(
                service, procedure("await_result: {sample: lot 7, names: [yield], timeout: 1 h}")
            )

    assert asyncio.run(main()).status == "completed"
    assert record(bench, "trials")[0].results == {"yield": 42}


def test_a_result_that_never_comes_fails_its_trial_until_it_is_given(tmp_path):
    bench = ran(tmp_path, lab(""), "await_result: {names: [yield], timeout: 1 min}", status="failed")
    (trial,) = record(bench, "trials")
    assert (trial.results, trial.reason) == ({}, "no result came for sample r1-1")

    async def late():
        async with bench.service("offline") as service:
            await service.answer("ada", "r1-1", {"yield": 12})

    asyncio.run(late())
    assert [(each.status, each.results) for each in record(bench, "trials")] == [("done", {"yield": 12})]
