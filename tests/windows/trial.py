"""Tries labd on Windows' own Python, outside CI: `python -m tests.windows.trial LAUNCHER`.

LAUNCHER runs that Python's labd with its arguments, or with `--python` the interpreter itself. That Python needs
labd's `pandas` and `mqtt` extras. The simulated instruments, mosquitto and mosquitto_pub run on this side.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

from labd_simulators import serve
from tests.support.command import eventually
from tests.support.daemon import instruments

LAMP = """instruments:
  lamp:
    driver: mqtt
    port: mqtt://127.0.0.1:{port}
    channels: {{warmth: {{topic: warmth, unit: degC}}}}
"""
CLIENT = """
import asyncio, urllib.request
import httpx2, labd
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from labd.service.control.contact import Path, read_contact, read_token

run = labd.connect("served").submit("water.yaml").wait()
assert run.status == "completed" and len(run.readings()) and len(run.results())
assert labd.simulate("water.yaml").status == "completed"
url, headers = read_contact(Path("served")).url, {"Authorization": "Bearer " + read_token(Path("served"))}
assert b"Readings" in urllib.request.urlopen(urllib.request.Request(url + "/api/v1/page/run", None, headers)).read()

async def assistant():
    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=300) as http:
        async with Client(streamable_http_client(url + "/mcp", http_client=http)) as client:
            result = await client.call_tool("simulate", {"experiment": Path("water.yaml").read_text()})
            assert result.structured_content["status"] == "completed", result

asyncio.run(assistant())
"""
CLOSING = """
import asyncio, threading
from labd.service import windows
from labd.service.signals import ending_signals

async def main():
    with windows.awake(), ending_signals() as signalled:
        (closing := threading.Thread(target=windows._HANDLERS[-1], args=(2,))).start()
        assert (await asyncio.wait_for(signalled, 10)).name == "SIGTERM"
        await asyncio.sleep(0.2)
        assert closing.is_alive()
    closing.join(10)
    assert not closing.is_alive()

asyncio.run(main())
"""


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def main(launcher):
    def labd(*arguments):
        done = subprocess.run([launcher, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
        assert done.returncode == 0, (arguments, done.stdout[-2000:], done.stderr[-2000:])
        print("ok", *arguments[:2], flush=True)
        return done.stdout.decode("utf-8")

    labd("init", ".")
    assert json.loads(labd("schema", "lab"))["title"]
    assert "°C" in labd("demo", "--state", "demo-state")
    labd("report", "last", "--state", "demo-state")
    on_sockets = mock.patch("labd.service.simulation.serve", partial(serve, ptys=False))
    with on_sockets, instruments(Path("lab.yaml"), Path("sockets.yaml")) as look:
        labd("run", "water.yaml", "--lab", "sockets.yaml", "--state", "real")
        assert look(lambda truth: (round(truth.pumps["feed"].moved, 3), truth.heaters["plate"].on)) == (0.5, False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("mqtt.yaml").write_text(LAMP.format(port=port))
    device = f"while sleep 0.5; do mosquitto_pub -h 127.0.0.1 -p {port} -t warmth -m 21.5; done"
    with running("mosquitto", "-p", str(port)), running("sh", "-c", device):
        assert "21.5" in labd("check", "--connect", "--lab", "mqtt.yaml", "--state", "mqtt")
        Path("read.yaml").write_text("procedure: [measure: {channel: lamp.warmth, duration: 3 s, name: warmth}]")
        assert "21.5" in labd("run", "read.yaml", "--lab", "mqtt.yaml", "--state", "mqtt")
        assert "has confirmed" in labd("stop", "--lab", "mqtt.yaml", "--state", "mqtt")
    with running(launcher, "serve", "--simulate", "--state", "served", "--listen", "127.0.0.1:0"):
        eventually(Path("served/daemon.json").exists)
        for name, script in (("client.py", CLIENT), ("closing.py", CLOSING)):
            Path(name).write_text(script)
            labd("--python", name)


if __name__ == "__main__":
    launcher = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        main(launcher)
