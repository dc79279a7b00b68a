"""Three `labd serve` processes, each with a hotplate of its own, through a database restart and a kill."""

from contextlib import ExitStack

import pytest

from tests.sharing.campaigns import ASK, answer, campaign, delivered, heard, hears, optuna_trials
from tests.support.command import eventually
from tests.support.daemon import daemon_process, instruments
from tests.support.postgres import PASSWORD, QUOTED

LAB = """
name: {name}
containers:
  flask: {{capacity: 200 mL, volume: 50 mL}}
instruments:
  plate: {{driver: ika, port: "socket://127.0.0.1:4001", vessel: flask, limits: {{temperature: 150 degC}}}}
"""


@pytest.mark.timeout(400)
def test_no_result_is_lost_or_counted_twice(database, tmp_path):
    name, experiment = campaign(
        7,
        procedure="- heat: {heater: plate, to: $heat}\n" + ASK,
        release_after="8 s",
        more="cleanup:\n- heat_off: {heater: plate}\n",
    )
    with ExitStack() as stack:

        def serve(bench):
            lab, state = tmp_path / f"{bench}-served.yaml", tmp_path / bench
            return stack.enter_context(daemon_process(lab, state, LABD_SHARED_DATABASE=database.url))

        worlds = {}
        for bench in "abc":
            (lab := tmp_path / f"{bench}.yaml").write_text(LAB.format(name=bench))
            worlds[bench] = stack.enter_context(instruments(lab, tmp_path / f"{bench}-served.yaml"))
        a, b, c = map(serve, "abc")
        for each in (a, b, c):
            each.submit(experiment)
        hears(a, ("a", "running"), ("b", "running"), ("c", "running"))
        chosen = [each["parameters"] for each in a.get("runs/r1")["shared"]["trials"]]
        assert len({str(each) for each in chosen}) == 3, "benches with one seed must not try the same"

        def heating():
            return worlds["a"](lambda truth: truth.heaters["plate"].on)

        a.question()
        assert heating()
        database.stop()
        answer(a, 11)
        held = a.until("r1", "held")
        assert "shared database" in held["reason"]
        assert [each["results"] for each in held["trials"]] == [{"yield": 11}]
        assert not heating()

        database.start()
        hears(b, ("a", 11), ("a", "running"), ("b", "running"), ("c", "running"))
        assert len(optuna_trials(database, name)) == 4, "an outage must not make the living look dead"

        c.question()
        c.process.kill()
        hears(a, ("a", 11), ("a", "running"), ("b", "running"))
        c = serve("c")
        hears(a, ("a", 11), ("a", "running"), ("b", "running"), ("c", "running"))

        expected = [("a", 11), ("c", 31), ("b", 21), ("a", 12), ("c", 32), ("b", 22), ("a", 13)]
        for bench, value in expected[1:]:
            answer(daemon := {"a": a, "b": b, "c": c}[bench], value)
            if value in (31, 21, 12):
                eventually(lambda: (bench, value) in heard(daemon) and daemon.question())  # noqa: B023
        for each in (a, b, c):
            summary = each.until("r1", "completed")
            assert "budget of 7" in summary["reason"]
            assert (summary["shared"]["best"]["bench"], summary["shared"]["best"]["results"]) == ("c", {"yield": 32})
            assert heard(each) == sorted(expected)
    assert delivered(database, name) == sorted(expected)

    for path in tmp_path.rglob("*"):
        if path.is_file():
            assert PASSWORD.encode() not in (written := path.read_bytes()), path
            assert QUOTED.encode() not in written, path
