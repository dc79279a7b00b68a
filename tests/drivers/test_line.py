import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd_drivers import Line, urgent
from labd_drivers.errors import BadReply, LinkError, NoReply, PortError
from labd_drivers.line import Dialect, ending
from tests.drivers.harness import Wire, now, run, virtual

TEXT = Dialect(ending(rb"\n"))


def echoing(*delays):
    """Answers each request with itself, after the next of these delays (None: never), and later after 10 ms."""
    delays = iter(delays)
    wire = Wire(lambda data: [] if (delay := next(delays, 0.01)) is None else [(delay, data)])
    return Line("test", transport=wire), wire


async def ask(line, text, dialect=TEXT, **options):
    """Takes any line for the answer, as a protocol whose replies do not name their request must."""
    return await line.ask(dialect, f"{text}\n".encode(), lambda frame: frame.decode().strip(), **options)


def order(wire):
    return [data.decode().strip() for _, data in wire.sent]


@virtual
async def test_a_split_reply_is_put_together():
    wire = Wire(lambda data: [(0.1 * place, bytes([byte])) for place, byte in enumerate(b"12.5\n")])
    assert await ask(Line("test", transport=wire), "a") == "12.5"


@virtual
async def test_a_cut_off_reply_is_an_error_and_no_part_of_the_next():
    replies = iter([b"12.", b"7\n", b"8\n"])
    line = Line("test", transport=Wire(lambda data: [(0.01, next(replies))]))
    with pytest.raises(BadReply):
        await ask(line, "a", repeatable=False)
    assert await ask(line, "b") == "7"


@virtual
async def test_only_a_repeatable_request_is_sent_again():
    line, wire = echoing(None, None, None)
    for text, repeatable in (("run", False), ("query", True)):
        with pytest.raises(NoReply):
            await ask(line, text, repeatable=repeatable)
    assert order(wire) == ["run", "query", "query"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(1.001, 9), st.floats(0.001, 0.1))
def test_a_reply_that_was_held_up_is_never_the_next_answer(late, usual):
    async def script():
        line, _ = echoing(late, *[usual] * 999)
        with pytest.raises(NoReply):
            await ask(line, "first", repeatable=False)
        while now() < 10:
            text = str(now())
            assert await ask(line, text) == text

    run(script())


@virtual
async def test_a_slow_instrument_s_backlog_is_never_the_next_answer():
    line, _ = echoing(1.2, 1.1, 0.9)  # the second is answered 0.9 s after the first
    with pytest.raises(NoReply):
        await ask(line, "a", repeatable=False)
    assert await ask(line, "b") == "b"


@pytest.mark.parametrize(("before", "after"), [(b"stray\n", b""), (b"str", b"ay\n")])
@virtual
async def test_a_stray_line_is_not_an_answer_even_if_it_straddles_the_request(before, after):
    line, wire = echoing()
    await ask(line, "a")
    wire.say(before)
    asyncio.get_running_loop().call_later(0.005, wire.say, after)
    assert await ask(line, "b") == "b"


@virtual
async def test_a_cancelled_request_s_reply_is_seen_out():
    line, wire = echoing(0.5, 0.6)
    first, queued = asyncio.create_task(ask(line, "a")), asyncio.create_task(ask(line, "never"))
    await asyncio.sleep(0.1)
    first.cancel()
    queued.cancel()
    assert await ask(line, "b") == "b"
    assert wire.sent == [(0, b"a\n"), (pytest.approx(0.5), b"b\n")]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0.01, 0.02, 0.05]), st.integers(0, 6), st.booleans()), max_size=8))
def test_cancelling_at_any_moment_leaves_the_line_usable(plans):
    async def one(line, text, delay, hops, hurry):
        with urgent() if hurry else contextlib.nullcontext():
            task = asyncio.create_task(ask(line, text, stopping=hurry))
        await asyncio.sleep(delay)
        for _ in range(hops):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() or task.result() == text

    async def script():
        line, _ = echoing()
        await asyncio.gather(*(one(line, str(number), *plan) for number, plan in enumerate(plans)))
        assert await ask(line, "last") == "last"
        assert now() < 1

    run(script())


@virtual
async def test_an_urgent_sequence_goes_ahead_and_stays_whole():
    line, wire = echoing()
    waiting = [asyncio.create_task(ask(line, text)) for text in "abc"]
    await asyncio.sleep(0.001)
    with urgent():
        await ask(line, "stop")
        await ask(line, "confirm")
    await asyncio.gather(*waiting)
    assert order(wire) == ["a", "stop", "confirm", "b", "c"]


@virtual
async def test_a_stop_is_not_held_up_by_stopping_a_dead_neighbour():
    wire = Wire(lambda data: [] if data == b"dead\n" else [(0.01, data)])
    line = Line("test", transport=wire)
    with urgent():
        dead, live = await asyncio.gather(
            *(ask(line, name, Dialect(TEXT.cut, peer=name), stopping=True) for name in ("dead", "live")),
            return_exceptions=True,
        )
    assert (type(dead), live) == (NoReply, "live")
    assert wire.sent[1][0] < 0.1


@virtual
async def test_a_start_that_gives_way_to_a_stop_is_not_sent_again():
    line, wire = echoing(0.5)
    start = asyncio.create_task(ask(line, "run", repeatable=False))
    await asyncio.sleep(0.01)
    with urgent():
        assert await ask(line, "stop", stopping=True) == "stop"
    with pytest.raises(LinkError):
        await start
    assert order(wire).count("run") == 1


@virtual
async def test_the_guard_is_asked_when_the_turn_comes_not_when_it_is_queued():
    line, wire = echoing(0.5)

    def guard():
        if now() > 0.2:
            raise PermissionError

    _, refused, after = await asyncio.gather(
        ask(line, "a"), ask(line, "run", guard=guard), ask(line, "b"), return_exceptions=True
    )
    assert (type(refused), after, order(wire)) == (PermissionError, "b", ["a", "b"])


@virtual
async def test_gaps_are_kept():
    line, wire = echoing(None)
    await line.send(b"set\n", gap=0.25)
    for text in "ab":
        await ask(line, text, Dialect(TEXT.cut, gap=0.1))
    assert [time for time, _ in wire.sent] == pytest.approx([0, 0.255, 0.365], abs=0.001)


@virtual
async def test_a_lost_port_fails_at_once_backs_off_and_returns():
    line, wire = echoing(None)
    task = asyncio.create_task(ask(line, "a"))
    await asyncio.sleep(0.1)
    wire.refusal = PortError("gone")
    wire.lose(OSError("unplugged"))
    with pytest.raises(PortError, match="unplugged"):
        await task
    assert now() == pytest.approx(0.1)
    while now() < 60:
        with pytest.raises(PortError, match="gone"):
            await ask(line, "b")
        await asyncio.sleep(0.1)
    assert 10 < len(wire.opened) < 20
    assert wire.opened[-1] - wire.opened[-2] < 5.2
    wire.refusal = None
    with urgent():
        assert await ask(line, "stop") == "stop"
    assert line.generation == 2


@virtual
async def test_a_network_connection_that_has_gone_silent_is_made_anew():
    line = Line("socket://server:4001", transport=Wire(lambda data: []))
    for _ in range(4):
        with pytest.raises(NoReply):
            await ask(line, "a")
    assert line.generation == 2


@virtual
async def test_each_exchange_is_reported_with_its_latency():
    line, _ = echoing(None, 0.2)
    seen = []
    line.on_exchange = lambda latency, error: seen.append((round(latency, 3), error and error.code))
    await ask(line, "a", Dialect(TEXT.cut, unmistakable=True))
    assert seen == [(1, "no_reply"), (0.2, None)]


@virtual
async def test_a_watched_notice_is_found_once_however_it_is_split():
    line, wire = echoing()
    seen = []
    line.watch(rb"\*RS\r", seen.append)
    await ask(line, "a")
    for part in (b"x*R", b"S", b"\r", b"y"):
        wire.say(part)
    assert len(seen) == 1
