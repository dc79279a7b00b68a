"""With the official client."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.daemon.stations import DOSING, asked, dosed, heating, pass_time, world
from tests.support.command import LABD, environment
from tests.support.daemon import command, daemon_thread, in_thread

ASSISTANT = types.Implementation(name="assistant", version="1")
DOSE = {"pump": "feed", "volume": "0.1 mL", "key": "a"}


@asynccontextmanager
async def connected(daemon, **options):
    headers = {"Authorization": f"Bearer {daemon.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=90) as http,
        Client(
            streamable_http_client(f"{daemon.url}/mcp", http_client=http), client_info=ASSISTANT, **options
        ) as client,
    ):
        yield client


@pytest.fixture
def call(daemon):
    with in_thread(connected(daemon)) as (client, on_its_loop):
        yield lambda tool, **arguments: on_its_loop(lambda: client.call_tool(tool, arguments))


def refusal(result):
    assert result.is_error
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_tools_are_the_actions_and_nothing_that_is_for_people(idle, mode):
    async def talk():
        async with connected(idle, mode=mode) as client:
            for name in ("clear", "refill", "approve", "answer", "resume", "ask", "calibrate"):
                assert "unknown tool" in refusal(await client.call_tool(name, {}))
            return {each.name: each for each in (await client.list_tools()).tools}

    tools = asyncio.run(talk())
    assert tools.keys() == {each["name"] for each in idle.get("actions")} | {"status", "observe", "stop"} | {
        "lab",
        "schema",
        "check",
        "simulate",
        "submit",
        "follow",
        "results",
    }
    assert {"heat", "heat_off", "stir", "dose", "wait", "measure"} <= tools.keys()
    assert "key" in tools["dose"].input_schema["required"]
    assert "150 degC" in tools["heat"].description


def test_actions_pass_the_same_gate_and_journal(daemon, call):
    first = call("dose", **DOSE)
    assert "0.1 mL" in first.content[0].text
    assert call("dose", **DOSE).structured_content == first.structured_content == daemon.post("actions/dose", **DOSE)
    assert "key" in refusal(call("dose", pump="feed", volume="1 mL"))
    assert "needs a `key`" in refusal(call("together", background=[{"dose": {"pump": "feed", "volume": "1 mL"}}]))
    assert "5 mL" in refusal(call("dose", pump="feed", volume="6 mL", key="b"))
    assert "unit" in refusal(call("heat", heater="plate", to=60))
    assert (daemon.look(dosed), daemon.look(heating)) == (0.1, set())
    journal = [(each.actor, each.status) for each in daemon.service.store.journal.all()]
    assert journal == [("assistant (MCP)", "done"), ("assistant (MCP)", "refused")]


def test_it_observes_and_stops(daemon, call):
    assert "probe.temperature = 2" in call("measure", channel="probe.temperature", duration="10 s").content[0].text
    assert call("observe", channel="probe.temperature").structured_content["value"] == pytest.approx(22, abs=0.5)
    call("heat", heater="plate", to="60 degC")
    assert call("status").structured_content["instruments"]["plate"]["setpoint"] == 60
    call("stop")
    assert daemon.look(heating) == set()
    assert "tripped" in refusal(call("heat", heater="plate", to="60 degC"))


def test_a_runs_instruments_are_out_of_reach_even_while_it_is_paused(daemon, call):
    asked(daemon, run := daemon.submit(DOSING))
    daemon.post(f"runs/{run}/pause")
    for result in (call("dose", **DOSE), call("heat", heater="plate", to="90 degC"), call("heat_off", heater="plate")):
        assert f"run {run} is using" in refusal(result)
    assert not call("heat", heater="other", to="30 degC").is_error
    assert daemon.look(lambda truth: (dosed(truth), truth.heaters["plate"].setpoint)) == (0, 40)


def test_heat_goes_off_when_its_lease_is_not_renewed(daemon, call):
    call("heat", heater="plate", to="60 degC")
    pass_time(daemon, 400)
    call("heat", heater="plate", to="60 degC")
    pass_time(daemon, 400)
    call("status")  # looking renews nothing
    assert daemon.look(heating) == {"plate"}
    pass_time(daemon, 210)
    assert daemon.look(heating) == set()


def test_stdio_is_a_bridge_that_outlasts_a_restart_of_the_daemon(tmp_path):
    bench = world(tmp_path / "state")
    assert "labd serve" in command("mcp", "--state", bench.folder, code=2).stderr
    server = StdioServerParameters(
        command=LABD[0], args=[*LABD[1:], "mcp", "--state", str(bench.folder)], env=environment()
    )

    async def talk():
        first = daemon_thread(bench)
        first.__enter__()
        async with Client(server, client_info=ASSISTANT, mode="legacy") as client:
            try:
                assert "dose" in [each.name for each in (await client.list_tools()).tools]
                outcome = await client.call_tool("dose", DOSE)
            finally:
                first.__exit__(None, None, None)
            assert "no labd is serving" in refusal(await client.call_tool("dose", DOSE))
            with daemon_thread(bench) as daemon:
                assert (await client.call_tool("dose", DOSE)).structured_content == outcome.structured_content
                assert [each.actor for each in daemon.service.store.journal.all()] == ["assistant (MCP)"]

    asyncio.run(talk())
    assert dosed(bench.truth) == 0.1
