"""A small lab, and a server on loopback that stands in for a pager."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from labd_simulators.faults import Fault
from tests.support.command import eventually
from tests.support.lab import small_lab

TOKEN = "s3cr3tT0ken99"
LAB = small_lab("""
name: hood-3
containers: {syringe: {volume: 5 mL}}
instruments: {plate: {watchdog: 20 s}}
interlocks:
  too_hot: {when: probe.temperature > 90 degC, then: trip}
""")
HEAT = "heat: {heater: plate, to: 60 degC}"
ASK = "ask: {message: Is it clear, timeout: 2 h}"


def recipe(*actions, more=""):
    return "name: trial-run\nprocedure:\n" + "".join(f"  - {action}\n" for action in actions) + more


def strike(daemon, kind, instrument):
    """A fault from now on, in the world of a `daemon_thread`."""
    daemon.look(lambda truth: daemon.bench.simulation.inject(Fault(kind=kind, instrument=instrument, at=truth.now)))


class Pager:
    """Each name is one recipient. Those in `down` get an error, and those in `slow` no answer until it is closed."""

    def __init__(self):
        self.requests, self.down, self.slow = [], set(), set()
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.pager = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, name, scheme="json"):
        return f"{scheme}://127.0.0.1:{self._server.server_port}/{name}/{TOKEN}"

    def section(self, *names, **more):
        return f"alerts: {json.dumps({'to': [self.url(name) for name in names], 'simulated': True} | more)}\n"

    def tried(self, name):
        return [body for to, body, _ in self.requests if to == name]

    def got(self, name):
        return [body for to, body, taken in self.requests if to == name and taken]

    def wait(self, name, words):
        """The first message to have these words."""
        return eventually(lambda: [each for each in self.got(name) if words in each["title"] + each["message"]], 30)[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        pager, name = self.server.pager, self.path.split("/")[1]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        taken = name not in pager.down | pager.slow
        pager.requests.append((name, body, taken))
        if name in pager.slow:
            pager.closing.wait()
            return
        self.send_response(200 if taken else 503)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass
