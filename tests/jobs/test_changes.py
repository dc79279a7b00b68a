"""Stations, later starts, and what a person changes in a run that is under way."""

import asyncio

import pytest

from labd.core.errors import InputError, Refused
from labd.experiment.options import Options
from labd.service import changing
from tests.safety.benches import PUMPS, lab, recipe, sleep
from tests.support.command import eventually, labd, labd_json
from tests.support.daemon import daemon_thread
from tests.support.mortal import Mortal
from tests.support.simulated import Simulated

SIP, HOUR = "dose: {pump: feed, volume: 1 mL}", "wait: {duration: 1 h, name: rest}"
SECOND = PUMPS["harvard"] | {"port": "COM9", "source": "syringe", "into": "other", "limits": {"dose": "40 mL"}}
STATIONS = {
    "containers": {"other": {"capacity": "100 mL"}},
    "instruments": {"feed2": SECOND},
    "stations": {"a": {"inflow": "feed", "vial": "flask"}, "b": {"inflow": "feed2", "vial": "other"}},
}
AT_A_STATION = recipe(
    "dose: {pump: inflow, volume: $size, rate: 1 mL/min}",
    "compute: {is: vial.volume, name: vial}",
    more="parameters: {size: {min: 1 mL, max: 20 mL}}",
)


@pytest.fixture
def make(tmp_path):
    return lambda *more, **options: Mortal(lab(*more, **options), tmp_path)


def steered(bench, experiment, change, at=600, **options):
    """Run it, with `change(service, run)` on the main loop once the bench's clock has reached `at`."""

    async def work(service):
        run = await service.queue.continue_or_submit(bench.experiment(experiment), "tester")
        reached, main = asyncio.Event(), asyncio.get_running_loop()

        def pause():
            service.bench.sessions.get(run.id).hold("pause", "paused", "")
            main.call_soon_threadsafe(reached.set)

        bench.bench.patient = True  # so that time does not race while it is paused
        await service.thread.do(lambda: service.thread.loop.call_later(at - bench.bench.now(), pause))
        await reached.wait()
        await change(service, run)
        await service.queue.resume(run, "ada")
        await service.queue.wait(run)
        return run

    return bench.live(work, **options)


def test_skip_ends_a_wait_and_the_status_has_shown_where_the_run_was(make):
    bench, seen = make(), []

    async def change(service, run):
        seen.extend((await service.status()).runs)
        await changing.skip(service, run, "ada")

    run = steered(bench, recipe(HOUR, SIP), change)
    assert (seen[0].step, seen[0].next) == ("wait: name rest, duration 1 h", "dose: pump feed, volume 1 mL")
    assert seen[0].ends == pytest.approx([run.started + 3606] * 2, abs=10)
    assert (run.status, bench.rows("trials")[0].results["rest.duration"]) == ("completed", pytest.approx(600, abs=15))
    assert bench.said("changed") == ["ada ended `wait: name rest, duration 1 h` early"]
    assert bench.truth.pumps["feed"].moved == pytest.approx(1, abs=0.01)


def test_a_skipped_ramp_stays_where_it_is_and_a_loop_can_be_skipped_whole(make):
    bench, seen = make(), []
    bench.simulation.on_step = lambda world: seen.append(world.heaters["plate"].setpoint)
    loop = "repeat: {times: 9, do: [{heat: {heater: plate, to: 90 degC, rate: 1 K/min}}]}"
    run = steered(bench, recipe(loop, "wait: {duration: 5 min}"), lambda s, run: changing.skip(s, run, "ada", "loop"))
    assert (run.status, seen[-60], max(seen)) == ("completed", pytest.approx(32, abs=0.5), seen[-60])


@pytest.mark.parametrize("action", [HOUR, "wait: {until: probe.temperature > 99 degC, timeout: 1 h}"])
def test_an_extension_outlasts_a_kill(make, action):
    bench = make()
    extend = lambda service, run: changing.extend(service, run, "ada", "30 min")  # noqa: E731
    assert steered(bench, recipe(action), extend, dies=bench.after(1000)) is None
    bench.run(recipe(action))
    assert bench.bench.now() == pytest.approx(5400, abs=90)


def test_amend_replaces_later_actions_and_a_restart_continues_the_amended_file(make):
    bench, amended = make(), recipe(SIP, HOUR, "dose: {pump: feed, volume: 3 mL}")

    async def change(service, run):
        for wrong, said in [
            (recipe(SIP, "wait: {duration: 2 h, name: rest}", SIP), "has begun, up to its action 2"),
            (recipe(SIP, HOUR, "dose: {pump: feed, volume: 99 mL}"), "limit"),
            (recipe(SIP, HOUR, SIP, more="limits: {feed: {dose: 5 mL}}"), "`limits` cannot"),
        ]:
            with pytest.raises(InputError, match=said):
                await changing.amend(service, run, "ada", wrong, "new.yaml", apply=True)
        assert "+  - dose: {pump: feed, volume: 3 mL}" in await changing.amend(
            service, run, "ada", amended, "f", apply=True
        )

    assert steered(bench, recipe(SIP, HOUR, SIP), change, dies=bench.after(1000)) is None
    assert (bench.run(amended).id, bench.truth.pumps["feed"].moved) == ("r1", pytest.approx(4, abs=0.02))


def test_amend_gives_a_campaign_other_ranges_a_new_goal_and_more_steps(make):
    bench = make()

    def campaign(low, high, way, steps):
        more = f"parameters: {{v: {{min: {low} mL, max: {high} mL}}}}\ngoal: {{{way}: y}}\nbudget: {{steps: {steps}}}"
        return recipe("dose: {pump: feed, volume: $v}", HOUR, "compute: {is: $v, name: y}", more=more)

    async def change(service, run):
        await changing.amend(service, run, "ada", campaign(3, 4, "minimize", 4), "f", apply=True)

    run = steered(bench, campaign(1, 2, "maximize", 2), change)
    first, *later = (each.parameters["v"] for each in bench.rows("trials"))
    assert (run.status, len(later), first <= 2, min(later) >= 3) == ("completed", 3, True, True)
    assert run.details.goal.best(bench.rows("trials")).number == 1


def test_stations_run_side_by_side_on_one_stock_whose_reservations_add_up(make):
    bench = make(STATIONS | {"containers": STATIONS["containers"] | {"syringe": {"volume": "30 mL"}}})

    async def work(service):
        bench.bench.patient = True
        texts = (Options(station, {"size": "20 mL"}).added_to(AT_A_STATION) for station in "ab")
        runs = [await service.queue.submit(bench.experiment(text), "tester") for text in texts]
        assert len(service.queue.active) == 2
        await asyncio.wait(
            [asyncio.create_task(service.queue.wait(each, until_held=True)) for each in runs],
            return_when="FIRST_COMPLETED",
        )
        while not any(each.status == "held" for each in runs):
            await sleep(service, 10)
        return [each.reason for each in runs if each.status == "held"]

    (reason,) = bench.live(work, mode="daemon")
    assert "syringe holds" in reason
    assert sum(each.moved for each in bench.truth.pumps.values()) <= 20.01


def test_check_run_and_note_from_the_command_line(tmp_path):
    (tmp_path / "lab.yaml").write_text(
        lab(STATIONS | {"containers": STATIONS["containers"] | {"syringe": {"volume": "30 mL"}}})
    )
    (tmp_path / "job.yaml").write_text(AT_A_STATION)
    there, both = {"cwd": tmp_path, "LABD_STATE": "state"}, ("job.yaml", "--station", "a", "--station", "b")
    assert "add `--station a`" in labd("check", "job.yaml", "--set", "size=2 mL", code=2, **there).stderr
    assert "outside the range" in labd("check", *both, "--set", "size=21 mL", code=2, **there).stderr
    assert (
        "syringe will run out: the stations take 40 mL" in labd("check", *both, "--set", "size=20 mL", **there).stdout
    )
    runs = labd_json("run", *both, "--set", "size=2 mL", "--simulate", **there)["runs"]
    assert [(each["name"], each["best"]["results"]["vial"]) for each in runs] == [("test at a", 52), ("test at b", 2)]
    assert [each["remedies"] for each in runs] == [[], []]
    labd("note", "r2", "=it was cloudy", **there)
    labd("export", "r2", "--out", "out", **there)
    assert "noted: =it was cloudy" in (tmp_path / "out/events.csv").read_text("utf-8")
    assert "m2,vial,1,," in (tmp_path / "out/results.csv").read_text("utf-8")


def test_a_run_waits_for_its_time_or_for_another_and_is_paused_if_that_fails(make):
    bench = make(STATIONS)
    elsewhere = bench.experiment(recipe("dose: {pump: feed2, volume: 1 mL}"))

    async def work(service):
        queue, late = service.queue, service.bench.now() + 500
        timed = await queue.submit(bench.experiment(recipe(SIP)), "tester", at=late)
        following = await queue.submit(elsewhere, "tester", after=timed.id)
        await queue.wait(following)
        assert late <= timed.started < timed.ended <= following.started
        failing = await queue.submit(
            bench.experiment(recipe("wait: {until: flask.volume < 1 mL, timeout: 9 s}")), "tester"
        )
        orphan = await queue.submit(elsewhere, "tester", after=failing.id)
        while orphan.status != "paused":
            await sleep(service, 5)
        return orphan

    assert "r3 did not complete" in bench.live(work, mode="daemon").reason


def test_a_loop_that_is_cut_short_leaves_its_latest_value(make):
    bench = make()
    loop = "repeat: {times: 9, do: [{compute: {is: $round * 1 mL, name: x}}, {wait: {duration: 100 s}}]}"
    steered(
        bench, recipe(loop, "dose: {pump: feed, volume: $x}"), lambda s, run: changing.skip(s, run, "ada", "loop"), 250
    )
    assert bench.truth.pumps["feed"].moved == pytest.approx(3, abs=0.01)


def test_the_background_is_never_skipped_and_is_extended_with_its_do(make):
    bench = make()
    behind = "{dose: {pump: feed, rate: 5 mL/h, every: 1 min, duration: 61 min}}"

    async def change(service, run):
        with pytest.raises(Refused):
            await changing.skip(service, run, "ada", "r1/1.1/1/background/1")
        await changing.extend(service, run, "ada", "1 h")

    assert (
        steered(bench, recipe(f"together: {{background: [{behind}], do: [{{{HOUR}}}]}}"), change).status == "completed"
    )
    assert bench.truth.pumps["feed"].moved == pytest.approx(10, abs=0.15)


def test_the_commands_reach_a_daemon(tmp_path):
    first, second = "ask: {message: Ready, timeout: 1 h}", "ask: {message: Again, timeout: 1 h}"
    bench = Simulated(lab(), tmp_path / "state")
    bench.bench.patient = True
    (tmp_path / "new.yaml").write_text(recipe(f"repeat: {{duration: 1 h, do: [{{{first}}}]}}", SIP))
    with daemon_thread(bench) as daemon:
        run = daemon.submit(recipe(f"repeat: {{duration: 1 h, do: [{{{first}}}]}}", second))
        eventually(lambda: daemon.get("questions"))
        daemon.labd("amend", tmp_path / "new.yaml", "--yes")
        daemon.labd("extend", "5", "min")
        daemon.labd("note", run, "it foams")
        daemon.labd("skip")
        assert daemon.until(run)["status"] == "completed"
        kinds = [each["kind"] for each in daemon.get(f"runs/{run}/events")]
    assert (kinds.count("changed"), kinds.count("remark")) == (3, 1)
    assert bench.truth.pumps["feed"].moved == pytest.approx(1, abs=0.01)


def test_the_observer_takes_on_the_instruments_that_an_amendment_adds(make):
    bench, more = make(), "parameters: {v: {min: 1, max: 2}}\ngoal: {maximize: y}\nbudget: {steps: 2}"
    first = HOUR, "compute: {is: $v, name: y}"
    amended = recipe(*first, "heat: {heater: plate, to: 50 degC}", "wait: {duration: 20 min}", more=more)

    async def change(service, run):
        await changing.amend(service, run, "ada", amended, "f", apply=True)

    steered(bench, recipe(*first, more=more), change)
    assert "probe.temperature: rose" in " ".join(bench.rows("steps")[-1].observations)
