"""The shipped jobs that find something out, each measured on the world's truth. See `examples.py`."""

import asyncio
import math

from labd.experiment.options import Options
from labd.records.summary import summarise
from labd.store.results import results
from labd.store.store import Store
from labd_simulators.world.kinetics import GAS


def _stored(bench, read):
    with Store(bench.folder, durable=False) as store:
        return read(store)


def kinetics(bench, run):
    trials = run()

    def true_k(celsius):  # per minute, with 1 mL of catalyst in 31
        return 2 * 0.01 * math.exp(55 / GAS * (1 / 303.15 - 1 / (celsius + 273.15)))

    found = _stored(bench, lambda store: summarise(store, bench.last))["analysis"]
    errors = [abs(each.results["decay.k"] / true_k(each.parameters["temperature"]) - 1) for each in trials]
    return {"worst_k_error_percent": 100 * max(errors), "activation_error_kJ": abs(found["barrier.activation"] - 55)}


def solubility(bench, run):
    trials = run()

    def clear_point(volume):
        return 1 / (1 / 298.15 - GAS / 28 * math.log(0.68 * 60 / volume / 0.25)) - 273.15

    rows = _stored(bench, lambda store: results(store, bench.last))
    errors = [abs(each.value - clear_point(40 + 20 * each.trial)) for each in rows if each.name == "clear"]
    found = _stored(bench, lambda store: summarise(store, bench.last))["analysis"]
    return {
        "worst_clear_point_error_K": max(errors),
        "heat_error_percent": 100 * abs(found.get("vant_hoff.activation", 0) / 28 - 1),
        "metastable_K": trials[0].results["metastable"],
    }


def fed_batch(bench, run):
    world, seconds = bench.simulation.world, []
    tank, feed = world.containers["tank"], world.pumps["feed"]
    run(lambda world: seconds.append((feed.moved, 400000 * tank.concentration("O2"))))
    first = next(index for index, (moved, _) in enumerate(seconds) if moved)
    feeding, level_at = seconds[first:], math.log(2) / 0.12

    def profile(hours):
        return 2 / 0.12 * math.expm1(0.12 * min(hours, level_at)) + 4 * max(hours - level_at, 0)

    hours = range(1, len(feeding) // 3600 + 1)
    return {
        "worst_feed_error_percent": 100 * max(abs(feeding[each * 3600 - 1][0] / profile(each) - 1) for each in hours),
        "oxygen_within_5_percent": 100 * sum(abs(oxygen - 30) <= 5 for _, oxygen in feeding) / len(feeding),
        "air_afterwards_slm": bench.truth.setpoints["air.flow"].value,
        "batch_hours": first / 3600,
    }


def turbidostat(bench, run, stations="abcd", kill_at=2.5 * 86400):
    """labd is killed once, and is back a minute later."""

    async def work(service):
        texts = (Options(station).added_to(bench.text) for station in stations)
        runs = [await service.queue.continue_or_submit(bench.experiment(text), "tester") for text in texts]
        await asyncio.gather(*(service.queue.wait(each, until_held=True) for each in runs))
        return runs

    assert bench.live(work, bench.after(kill_at)) is None
    bench.bench.skip(60)
    runs, trials = bench.live(work), bench.rows("trials")
    assert [each.status for each in runs] == ["completed"] * len(stations), [each.reason for each in runs]
    rounds = [
        [
            row.round
            for row in _stored(bench, lambda store, each=each: results(store, each))
            if row.name == "grow.duration"
        ]
        for each in runs
    ]
    believed = max(runs, key=lambda each: each.ended).details.levels["medium"][0]
    return {
        "worst_rate_error_percent": 100 * max(abs(each.results["rate"] / 0.25 - 1) for each in trials),
        "rounds_lost": sum(max(each) - len(each) for each in rounds),
        "failed_fits": len(bench.said("no_fit")),
        "medium_error_mL": abs(believed - bench.truth.containers["medium"].volume),
    }
