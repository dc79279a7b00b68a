import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd_drivers import Line
from labd_drivers.line import Dialect
from labd_drivers.trace import Mismatch, Replay, Trace
from tests.drivers.harness import Bench, Wire, finish, make, replay, run


@pytest.mark.parametrize("case", ["new-era", "atlas-pump"])
def test_a_recorded_dose_replays_with_its_faults(case, tmp_path):
    async def dose(pump):
        await pump.connect()
        await pump.prepare(0.5, 6)
        await pump.start()
        return await finish(pump), pump.alarms

    async def record():
        bench = Bench(case)
        bench.fault("late_reply", at=4, times=1)
        with Trace(tmp_path / "pump.trace") as trace:
            trace.follow(bench.driver.line)
            return bench, await dose(bench.driver)

    async def play(bench):
        with Replay.load(tmp_path / "pump.trace") as transport:
            return await dose(make(bench.name, bench.settings, transport))

    bench, result = run(record())
    assert run(play(bench)) == result


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.binary(min_size=1) | st.text('\\"x41 #\r\n\x85', min_size=1).map(lambda text: text.encode("latin-1")))
def test_any_bytes_survive_a_transcript(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "bytes.trace"

    async def script():
        line = Line("test", transport=Wire(lambda sent: [(0.1, sent)]))
        with Trace(path) as trace:
            trace.follow(line)
            await line.ask(Dialect(len), data, bytes)
        with Replay.load(path) as transport:
            return await Line("test", transport=transport).ask(Dialect(len), data, bytes)

    assert run(script()) == data


@pytest.mark.parametrize(
    ("transcript", "message"),
    [
        (r'> "S\r\n"', "line 1: expected"),
        ("", "transcript is over"),
        ('> "SI\\r\\n"\n< "S S 1 g\\r\\n"\n> "Z"', "line 3: .* never reached"),
    ],
)
def test_a_difference_or_a_leftover_fails(transcript, message):
    with pytest.raises(Mismatch, match=message):
        replay("mettler", {}, transcript, lambda balance: balance.read())


@pytest.mark.parametrize("line", ["SI", "> 0", r'> "\x"', '> "€"'])
def test_a_malformed_transcript_names_the_line(line):
    with pytest.raises(ValueError, match="line 2"):
        Replay(f"# a comment\n{line}")
