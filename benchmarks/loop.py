"""Whether a round of a long loop, and continuing it after a kill, cost as much at its end as at its start.

    python -m benchmarks.loop [--rounds N]

Each round doses, computes a named result and takes the mean of all so far. labd is killed after 1 % and after 99 % of
the rounds. A restart is timed from the opening of the store to the end of the next round. All times are CPU time.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import structlog

from benchmarks.options import finish, parse
from tests.safety.benches import lab, recipe
from tests.support.mortal import Mortal

ROOMY = """
poll: 10 s
containers: {flask: {capacity: 100 L}, syringe: {capacity: 100 L, volume: 100 L}}
instruments: {feed: {limits: {rate: 100 mL/min}}}
"""
ROUND = (
    "{dose: {pump: feed, volume: 0.5 mL, rate: 50 mL/min}}, {compute: {is: $round, name: x}},"
    " {compute: {is: mean($x), name: y}}"
)
FLAT = 1.5  # at most this many times as much


def measure(rounds: int, folder: Path) -> tuple[list[float], list[float]]:
    """Seconds for a round in the second and in the last tenth, and for each restart."""
    bench, ended, restarts = Mortal(lab(ROOMY, pump="atlas-pump"), folder), [], []
    attend = bench.bench.attend

    def count(event):
        if event.kind == "action" and event.message.startswith("y = ") and not bench.lives[-1].dead:
            ended.append(time.process_time())

    def attend_and_count(labd):  # on the bench's own thread, which the main one can lag by several rounds
        attend(labd)
        labd.recorder.listeners.append(count)

    bench.bench.attend, bench.notice = attend_and_count, lambda event: None
    loop = recipe(f"repeat: {{times: {rounds}, do: [{ROUND}]}}")
    for until in (rounds // 100 + 1, rounds - rounds // 100 - 1, rounds + 1):
        done, began = len(ended), time.process_time()
        bench.run(loop, dies=lambda *_, until=until: len(ended) >= until)
        restarts.append(ended[done] - began)
        bench.lives.clear()
    tenth = rounds // 10
    return [(ended[first + tenth] - ended[first]) / tenth for first in (tenth, 8 * tenth + tenth // 2)], restarts[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=100_000)
    options = parse(parser, rounds=40)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    with tempfile.TemporaryDirectory() as folder:
        (first, last), (early, late) = measure(options.rounds, Path(folder))
    print(f"a round: {1000 * first:.2f} ms at the start, {1000 * last:.2f} ms at the end, ratio {last / first:.2f}")
    print(f"a restart: {early:.2f} s at the start, {late:.2f} s at the end, ratio {late / early:.2f}")
    finish(options, missed=max(last / first, late / early) > FLAT)


if __name__ == "__main__":
    main()
