import re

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


def test_a_trace_is_bounded_and_keeps_the_newest_traffic(tmp_path):
    async def script():
        line = Line("test", transport=Wire(lambda sent: []))
        with Trace(tmp_path / "it.trace", limit=1000) as trace:
            trace.note("a balance\non COM3")
            trace.follow(line)
            for number in range(500):
                await line.send(b"N%d" % number, gap=0)

    run(script())
    newer, older = (tmp_path / "it.trace").read_text(), (tmp_path / "it.trace.1").read_text()
    assert len(list(tmp_path.iterdir())) == 2
    assert len(newer) <= 1000 >= len(older) > 950
    assert newer.splitlines()[1] == older.splitlines()[1] == r"# a balance\non COM3"
    numbers = [int(number) for number in re.findall(r'"N(\d+)"', older + newer)]
    assert numbers == list(range(numbers[0], 500))


def test_a_transcript_of_several_lines_needs_a_name():
    for name in ("", "oven"):
        with pytest.raises(ValueError, match=r"name one of .*: air\+mantle, plate"):
            Replay('plate > "A"\nair+mantle > 01', name)
