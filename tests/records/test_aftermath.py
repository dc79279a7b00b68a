"""What the report says of a run that was cut short."""

import asyncio
import re

from labd.records.run_view import RunView
from labd.store.store import Store
from tests.records.runs import LAB
from tests.records.test_report import written
from tests.support.simulated import Simulated

TRIPS = """
trials: [{}, {}, {}]
interlocks: {warm: {when: probe.temperature > 55 degC, then: trip}}
procedure:
  - stir: {stirrer: plate, speed: 400 rpm}
  - dose: {pump: feed, volume: 2 mL}
  - heat: {heater: plate, to: 120 degC}
  - repeat: {times: 3, do: [stir: {stirrer: plate, speed: 300 rpm}, wait: {duration: 2 h}, heat_off: {heater: plate}]}
  - dose: {pump: feed, volume: 1 mL}
cleanup:
  - heat_off: {heater: plate}
"""


def test_a_tripped_run_has_its_account_first_and_plots_until_it_is_cold(tmp_path):
    bench = Simulated(LAB, tmp_path / "state")

    async def night():
        async with bench.service() as service:
            run = await bench.carry_out(service, TRIPS)
            await service.thread.call(service.bench.recorder.sync)
            early = written("report", bench.folder, tmp_path / "early.html").text
            while await service.thread.do(lambda: bench.truth.containers["flask"].temperature) > 38:
                await service.thread.call(lambda: asyncio.sleep(300))
            return run, early

    run, early = asyncio.run(night())
    assert re.search(r"probe.temperature was still at 5\d.\d °C", early)
    text = written("report", bench.folder, tmp_path / "report.html").text
    assert re.search(
        "What was done.*flask held 52 mL. In trial 1, 2 mL came in from syringe.*had cooled below 40 °C.*"
        "2 did not begin.*done dose.*stopped repeat.*in round 1.*"
        "done stir.*stopped wait.*not done heat_off.*not done dose.*Cleanup.*not done heat_off.*Readings",
        text,
    )
    with Store(bench.folder) as store:
        view = RunView(store, store.run("r1"))
        (probe,) = (each for each in store.readings.series(run.bench) if each.channel == "probe.temperature")
        end = view.timeline()[0].x.high
        assert end > run.ended + 60
        assert 39 < store.readings.at(probe, end).value < 40
