"""A daemon to talk to: a process of its own, or a thread of the test's, whose world the test can see."""

import asyncio
import io
import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import httpx

from labd.cli import main
from labd.config.lab import load_lab
from labd.service.control.contact import read_contact, read_token
from labd.service.hosting import hosted
from labd.service.simulation import served
from tests.support.command import eventually, started
from tests.support.simulated import Simulated

ENDED = ("completed", "failed", "aborted")


def command(*arguments, code=0):
    """A command in the test's own process, which costs no start-up. Gives `stdout` and `stderr`."""
    out, err = io.StringIO(), io.StringIO()
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main(list(map(str, arguments)))
    except SystemExit as ending:
        ended = ending.code
    assert code is None or ended == code, f"exit {ended}\n{out.getvalue()}{err.getvalue()}"
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue(), returncode=ended)


class Daemon:
    """`http` sends the token. Paths given to `get` and `post` are below /api/v1."""

    def __init__(self, state, **more):
        self.state, self.url, self.token = state, read_contact(state).url, read_token(state)
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}", "Labd-Actor": "tester"},
            trust_env=False,
            verify=False,  # there is no TLS, and loading the certificates takes longer than most tests
            timeout=90,
            limits=httpx.Limits(keepalive_expiry=1),  # by default 5 s, the very moment at which labd closes one
        )
        vars(self).update(more)

    def get(self, path, status=200, **query):
        return _json(self.http.get(f"/api/v1/{path}", params=query), status)

    def post(self, path, status=200, **body):
        return _json(self.http.post(f"/api/v1/{path}", json=body), status)

    def submit(self, experiment, seed=0):
        """Queue a file or YAML text, and return the run's id."""
        text = experiment.read_text("utf-8") if isinstance(experiment, Path) else experiment
        return _json(self.http.post("/api/v1/runs", params={"seed": seed}, content=text), 201)["run"]

    def until(self, run, *statuses):
        """The run's summary, once it has one of these statuses or, with none given, has ended and left the queue."""

        def reached():
            now = {each["run"]: each["status"] for each in self.get("status")["runs"]}
            if run in now and (now[run] in ENDED or now[run] not in statuses):
                return None
            summary = self.get(f"runs/{run}")
            return summary | {"status": now.get(run, summary["status"])}  # a short-lived status may be past already

        summary = eventually(reached)
        assert summary["status"] in (statuses or ENDED), summary
        return summary

    def question(self):
        """The first question, once there is one."""
        return eventually(lambda: self.get("questions"))[0]

    def labd(self, *arguments, code=0):
        return command(*arguments, "--state", self.state, code=code)

    def labd_json(self, *arguments, code=0):
        return json.loads(self.labd(*arguments, "--json", code=code).stdout)


def _json(response, status):
    assert response.status_code == status, f"{response.status_code} {response.text}"
    return response.json()


@contextmanager
def daemon_process(lab, state, *options, **env):
    """`labd serve` on a free port, once it is healthy, with `process` and `log` (a path). It is killed on leaving."""
    log = state.with_name(f"{state.name}.log")
    arguments = ("serve", "--lab", lab, "--state", state, "--listen", "127.0.0.1:0", *options)
    with started(*arguments, log=log, **env) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return (contact := read_contact(state)) and contact.pid == process.pid

        eventually(listening)
        daemon = Daemon(state, process=process, log=log)
        with daemon.http:
            daemon.get("actions")  # answers once the bench has started
            yield daemon


@contextmanager
def in_thread(manager):
    """Enter an async context manager on a loop of its own. Gives its value, and a way to call a function there."""
    entered, leave = Future(), Future()

    async def hold():
        try:
            async with manager as value:
                entered.set_result((value, asyncio.get_running_loop()))
                await asyncio.wrap_future(leave)
        except BaseException as error:
            if entered.done():
                raise
            entered.set_exception(error)

    def call(function):
        async def work():
            result = function()
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(work(), loop).result(90)

    thread = threading.Thread(target=asyncio.run, args=(hold(),), daemon=True)
    thread.start()
    value, loop = entered.result()
    try:
        yield value, call
    finally:
        leave.set_result(None)
        thread.join()


@contextmanager
def daemon_thread(bench, state=None):
    """What `labd serve --simulate` hosts, in this process, with `service`, `call`, `bench` and `look`.

    `bench` is a lab (a path or text) or, to restart on the same world, a `Simulated`. As under `labd serve`, time runs
    at 1x while idle or waiting for a person. `look(lambda truth: ...)` reads the world's true state.
    """
    if not isinstance(bench, Simulated):
        bench = Simulated(bench, state)
        bench.bench.patient = True
    host = hosted(bench.lab, bench.folder, "daemon", "127.0.0.1:0", bench.bench, [bench.events.append])
    with in_thread(host) as (service, call):

        def look(function):
            return call(lambda: service.thread.do(lambda: function(bench.truth)))

        daemon = Daemon(bench.folder, service=service, call=call, bench=bench, look=look)
        with daemon.http:
            yield daemon


@contextmanager
def instruments(lab, out):
    """What `labd sim --out` serves, in real time, from this process. Gives `look(lambda truth: ...)`."""
    with in_thread(served(load_lab(lab))) as ((simulation, _, text), call):
        out.write_text(text, "utf-8")
        yield lambda function: call(lambda: function(simulation.world))
