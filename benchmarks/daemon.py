"""Measures the daemon from outside: how soon a stop is on the wire, cold starts, and what it uses when idle.

    python -m benchmarks.daemon [stop] [start] [idle] [--stops 40] [--seconds 30] [--json]

The daemon is a process of its own, and its instruments are simulated in this one, on ptys, in real time. A stop comes
at a random moment in a run. It is timed from just before `POST /api/v1/stop` connects until the last of ten heaters and
pumps has received its stop command. An eleventh, a Julabo, is left off and is reported apart: it needs 250 ms between
two commands. `--stops 125` makes 500 in all.
"""

import argparse
import json
import math
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmarks.options import finish, parse
from labd.config.lab import parse_lab
from labd.core.pauses import short_pauses, spare_the_libraries
from labd.service.control.client import Client
from labd.service.simulation import served
from tests.support.command import LABD, environment, eventually
from tests.support.daemon import daemon_process, in_thread
from tests.support.model import Fault, ModelServer

STOP_MS, START_S, HEAT_OFF_S, IDLE_PERCENT, IDLE_MB, RECIPE_MB, MOST_MB = 20, 0.5, 0.3, 2, 95, 120, 200
CROWD, ALL, HEAT_OFF = 200, "any of these", "stop, no daemon, until the heat is off"
STOP_COMMANDS = {
    "ika": rb"STOP_1",
    "eurotherm": rb"[\x06\x10]\x00\xc7",
    "julabo": rb"(?i)out_mode_05 0",
    "new-era": rb"STP",
    "atlas-pump": rb"X\r",
    "harvard": rb"stop",
}
HEATERS = {"h1": "ika", "h2": "ika", "h3": "ika", "h4": "eurotherm", "bath": "julabo"}
PUMPS = {"p1": "new-era", "p2": "new-era", "p3": "new-era", "p4": "atlas-pump", "p5": "atlas-pump", "p6": "harvard"}
TIMED = [name for name in HEATERS if name != "bath"]  # switching that on would take five seconds of each run
HEAT = [{"together": {"background": [{"heat": {"heater": name, "to": "30 degC"}} for name in TIMED]}}]
DOSES = [{"dose": {"pump": name, "volume": "2 mL", "rate": "1 mL/min"}} for name in PUMPS]
CAMPAIGN = {
    "parameters": {name: {"min": 0, "max": 1} for name in "abcdef"},
    "setup": HEAT,
    "procedure": [{"measure": {"channel": "h1.temperature", "duration": "1 min", "name": "warmth"}}],
    "goal": {"maximize": "warmth"},
}
LOADS = {  # what the daemon is doing: the experiment, and the run's status meanwhile
    "six doses": ({"setup": HEAT, "procedure": [{"together": {"background": DOSES}}]}, "acting"),
    "a model call": (CAMPAIGN | {"agent": {"decider": "model"}}, "thinking"),
    "an optimizer fit": (CAMPAIGN | {"agent": {"decider": "optimizer"}, "warm_start": ["earlier.csv"]}, "thinking"),
}
LOADS[CROWDED := f"six doses and {CROWD} other requests"] = LOADS["six doses"]


def ten_instruments() -> str:
    containers = {name: {"capacity": "2 L", "volume": "500 mL"} for name in ("stock", *(f"{h}_flask" for h in HEATERS))}
    instruments: dict[str, dict[str, Any]] = {
        name: {"driver": driver, "vessel": f"{name}_flask", "limits": {"temperature": "100 degC"}}
        for name, driver in HEATERS.items()
    }
    for name, driver in PUMPS.items():
        syringe = {} if driver == "atlas-pump" else {"diameter": "26.59 mm"}
        instruments[name] = {
            "driver": driver,
            "source": "stock",
            "into": "h1_flask",
            "limits": {"dose": "5 mL"},
        } | syringe
    instruments = {name: each | {"port": f"/dev/{name}"} for name, each in instruments.items()}
    return f"containers: {json.dumps(containers)}\ninstruments: {json.dumps(instruments)}\n"


def ten_channels() -> str:
    sensor = "driver: modbus-sensor, channels: {temperature: {register: 0, scale: 0.1, unit: degC}}"
    return "poll: 1 s\ninstruments:\n" + "".join(f"  s{n}: {{port: /dev/s{n}, {sensor}}}\n" for n in range(10))


@contextmanager
def daemon_on(lab: str) -> Iterator[tuple[Any, Any]]:
    """A daemon, and the simulation at the other end of its ports."""
    with tempfile.TemporaryDirectory() as folder, in_thread(served(parse_lab(lab))) as ((simulation, _, text), _):
        Path(folder, "lab.yaml").write_text(text)
        with daemon_process(Path(folder, "lab.yaml"), Path(folder, "state")) as daemon:
            yield daemon, simulation


def megabytes(daemon: Any) -> float:
    process = psutil.Process(daemon.process.pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6


@contextmanager
def crowd(client: Client, count: int) -> Iterator[None]:
    """So many requests for the status have been sent, all at once, and not yet read."""
    url = urlsplit(client.url)
    request = f"GET /api/v1/status HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {client.token}\r\n\r\n"
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_connection((url.hostname, url.port))) for _ in range(count)]
        time.sleep(0.2 if count else 0)  # they are accepted
        for each in sockets:
            each.sendall(request.encode())
        yield
        for each in sockets:
            each.recv(1)


def listen_for_stops(simulation: Any, drivers: dict[str, str]) -> dict[str, float]:
    """When each instrument first received its stop command, since the result was last emptied."""
    heard: dict[str, float] = {}

    def tapped(name: str, command: bytes, receive: Callable[[bytes, float], Any]) -> Callable[[bytes, float], Any]:
        def tap(data: bytes, now: float) -> Any:
            if re.search(command, data):
                heard.setdefault(name, time.perf_counter())
            return receive(data, now)

        return tap

    for name, driver in drivers.items():
        port = simulation.ports[f"/dev/{name}"]
        port.receive = tapped(name, STOP_COMMANDS[driver], port.receive)
    return heard


def write_earlier_trials(path: Path, chance: random.Random) -> None:
    points = [[chance.random() for _ in range(6)] for _ in range(400)]
    rows = [[*point, 30 + sum(math.sin(5 * x) for x in point) + chance.gauss(0, 0.1)] for point in points]
    path.write_text("\n".join(["a,b,c,d,e,f,warmth (degC)", *(",".join(map(str, row)) for row in rows)]))


def spread(times: list[float]) -> dict[str, float]:
    return {
        "stops": len(times),
        "median_ms": statistics.median(times),
        "p99_ms": sorted(times)[math.ceil(0.99 * len(times)) - 1],
        "in_time": sum(each <= STOP_MS for each in times),
    }


def stops(count: int) -> dict[str, Any]:
    chance, found, every = random.Random(0), {}, []
    with (
        short_pauses(),  # or this process's own would count against the daemon
        ModelServer(lambda request: Fault("hang")) as model,
        daemon_on(ten_instruments() + model.section()) as (daemon, simulation),
    ):
        client, heard = Client(daemon.state, "benchmark"), listen_for_stops(simulation, HEATERS | PUMPS)
        write_earlier_trials(daemon.state.with_name("earlier.csv"), chance)

        def one(experiment: dict[str, Any], status: str, others: int) -> dict[str, float] | None:
            """Milliseconds for each instrument; None if the load had ended before the stop."""
            asked = len(model.requests)
            run = client.post(f"runs?file={daemon.state.with_name('x.yaml')}", json.dumps(experiment).encode())["run"]
            deadline = time.monotonic() + 10  # a fit may be over between two looks; such a stop is not counted
            while (now := client.get("status")["runs"][0]["status"]) != status and time.monotonic() < deadline:
                time.sleep(0.02)
            if now not in (status, "acting"):
                raise SystemExit(f"{run} is {now}: {client.get(f'runs/{run}')['outcome']}")
            if status == "acting":
                eventually(lambda: len(simulation.world.running) == len(PUMPS))
            elif experiment["agent"]["decider"] == "model":
                eventually(lambda: len(model.requests) > asked)
            time.sleep(chance.uniform(0, 1 if status == "acting" else 0.1))  # on an idle machine a fit is soon over
            loaded = client.get("status")["runs"][0]["status"] == status
            time.sleep(chance.uniform(0, 0.02))  # the daemon must not be fresh from answering
            with crowd(client, others):
                heard.clear()
                began = time.perf_counter()
                if unconfirmed := client.post("stop")["unconfirmed"]:
                    raise SystemExit(f"not confirmed: {unconfirmed}")
            took = {name: 1000 * (heard[name] - began) for name in HEATERS | PUMPS}
            daemon.until(run)
            client.post("clear")
            return took if loaded else None

        for load, (experiment, status) in LOADS.items():
            timed: list[dict[str, float]] = []
            for _ in range(max(3 * count, 10)):
                if len(timed) < count and (took := one(experiment, status, CROWD if load == CROWDED else 0)):
                    timed.append(took)
            if not timed:
                raise SystemExit(f"every stop came after {load} had ended; give --stops a larger number")
            baths, last = [each.pop("bath") for each in timed], [max(each.values()) for each in timed]
            every += last
            found[load] = spread(last) | {
                "first_ms": statistics.median(min(each.values()) for each in timed),
                "slowest": max(((ms, name) for each in timed for name, ms in each.items()))[1],
                "julabo_ms": max(baths),
                "memory_mb": megabytes(daemon),
            }
            print(f"{load}: {found[load]}", file=sys.stderr)  # all of them can take half an hour
    return found | {ALL: spread(every)}


def cold_starts(count: int) -> dict[str, float]:
    """Median seconds from a new process to its exit. `labd stop` waits for every read-back."""

    def run(*command: Any) -> None:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment(PYTHONDONTWRITEBYTECODE=""))

    def median(*command: Any) -> float:
        def once() -> float:
            began = time.perf_counter()
            run(*command)
            return time.perf_counter() - began

        return statistics.median(once() for _ in range(count))

    lab = (Path(__file__).parents[1] / "daemon/labd/examples/lab.yaml").read_text("utf-8")
    with daemon_on(lab) as (daemon, simulation):
        found = {name: median(*LABD, name, "--state", daemon.state) for name in ("status", "stop")}
        daemon.process.terminate()
        daemon.process.wait()
        found |= {f"{name}, no daemon": median(*LABD, name, "--state", daemon.state) for name in ("status", "stop")}
        heard, took = listen_for_stops(simulation, {"ttyACM0": "ika"}), []
        for _ in range(count):
            heard.clear()
            began = time.perf_counter()
            run(*LABD, "stop", "--state", daemon.state)
            took.append(heard["ttyACM0"] - began)
    return found | {HEAT_OFF: statistics.median(took), "import typer": median(sys.executable, "-c", "import typer")}


def idle(seconds: float) -> dict[str, float]:
    with daemon_on(ten_channels()) as (daemon, _):
        process = psutil.Process(daemon.process.pid)
        time.sleep(min(seconds, 3))
        process.cpu_percent()
        time.sleep(seconds)
        found = {"percent": process.cpu_percent(), "memory_mb": megabytes(daemon)}
        if (read := daemon.get("channels/s9.temperature", over=f"{seconds} s")["count"]) < seconds - 1:
            raise SystemExit(f"only {read} readings in {seconds} s")
    return found


def lines(results: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each figure, and whether it meets its target."""
    for load, each in results.get("stop", {}).items():
        took = f"median {each['median_ms']:.0f} ms, p99 {each['p99_ms']:.0f} ms"
        within = f"{each['in_time']} of {each['stops']} within the target of {STOP_MS} ms"
        yield f"stop during {load}: {took}; {within}", each["p99_ms"] <= STOP_MS
        if load == ALL:
            continue
        yield f"  the first after {each['first_ms']:.0f} ms, the Julabo within {each['julabo_ms']:.0f} ms", True
        most = RECIPE_MB if load == "six doses" else MOST_MB
        yield f"  memory after that: {each['memory_mb']:.0f} MB; target {most} MB", each["memory_mb"] <= most
    starts = dict(results.get("start", {}))
    peer = starts.pop("import typer", None)
    for name, seconds in starts.items():
        most = HEAT_OFF_S if name == HEAT_OFF else START_S
        yield f"labd {name}: {seconds:.2f} s, {seconds / peer:.1f} × importing typer; target {most} s", seconds <= most
    if each := results.get("idle"):
        said = f"idle, ten channels at 1 Hz: {each['percent']:.1f} % of a core, in {each['memory_mb']:.0f} MB"
        yield (
            f"{said}; targets {IDLE_PERCENT} %, {IDLE_MB} MB",
            each["percent"] < IDLE_PERCENT and each["memory_mb"] <= IDLE_MB,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="stop, start or idle; by default all")
    parser.add_argument("--stops", type=int, default=40, help="for each load")
    parser.add_argument("--starts", type=int, default=15, help="of each command")
    parser.add_argument("--seconds", type=float, default=30, help="of idling")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, stops=1, starts=1, seconds=1)
    spare_the_libraries()
    parts = {
        "stop": lambda: stops(options.stops),
        "start": lambda: cold_starts(options.starts),
        "idle": lambda: idle(options.seconds),
    }
    if set(options.parts) - parts.keys():
        parser.error(f"the parts are {', '.join(parts)}")
    results = {name: parts[name]() for name in options.parts or parts}
    judged = list(lines(results))
    print(
        json.dumps(results) if options.json else "\n".join(text + ("" if met else "  MISSED") for text, met in judged)
    )
    finish(options, missed=not all(met for _, met in judged))


if __name__ == "__main__":
    main()
