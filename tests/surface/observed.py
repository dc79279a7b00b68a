"""The part of the public surface that shows only in use: a day with labd, in which every command is called."""

import csv
import json
import os
import re
from unittest import mock

from tests.daemon.test_mcp import connected
from tests.ops.rig import LAB, Pager, strike
from tests.support.command import eventually, started
from tests.support.daemon import command, daemon_thread, in_thread, instruments
from tests.support.model import ModelServer, call

CAMPAIGN = """name: campaign
parameters: {speed: {min: 100 rpm, max: 500 rpm}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - heat: {heater: plate, to: 30 degC, control: probe.temperature}
  - dose: {pump: feed, volume: 0.1 mL}
  - ask: {message: Yield, unit: "%", name: yield, timeout: 1 h}
goal: {maximize: yield, target: 99 %}
approval: {timeout: 1 h}
budget: {steps: 2}
"""
RECIPE = "name: recipe\nprocedure: [{dose: {pump: feed, volume: 0.1 mL}}]\n"
HELD = "procedure: [{wait: {duration: 1 min, interlocks: {cold: {when: probe.temperature < 80 degC, then: hold}}}}]"
FAILING = "procedure: [{wait: {until: probe.temperature > 80 degC, timeout: 5 s}}]"
FREE_FORM = ("state", "request", "reply")  # the agent's notebook, and what was said to the model


def keys(document, prefix=""):
    if isinstance(document, list):
        for each in document:
            yield from keys(each, prefix)
    elif isinstance(document, dict):
        for key, value in document.items():
            yield f"{prefix}{key}"
            yield from keys(None if key in FREE_FORM else value, f"{prefix}{key}.")


class Day:
    def __init__(self, folder):
        self.folder, self.state, self.lab, self.found = folder, folder / "state", folder / "lab.yaml", set()

    def file(self, name, text):
        (self.folder / name).write_text(text, "utf-8")
        return self.folder / name

    def labd(self, name, *arguments, when="succeeds"):
        with mock.patch.dict(os.environ, LABD_STATE=str(self.state), LABD_LAB=str(self.lab)):
            done = command(name, *arguments, "--json", code=None)
        document = json.loads(done.stdout)
        self.found |= {f"exit labd {name} {when}: {done.returncode}"}
        self.found |= {f"json labd {name} {key}" for key in keys(document)}
        return document

    def without_a_daemon(self):
        labd, recipe = self.labd, self.file("recipe.yaml", RECIPE)
        self.file("lab.yaml", LAB)
        labd("init", self.folder / "examples")
        labd("check", self.file("campaign.yaml", CAMPAIGN + "agent: {decider: optimizer}\nwarm_start: []"))
        labd("check", self.file("wrong.yaml", "procedure: [{boil: {}}]"), when="on a faulty file")
        labd("run", recipe, "--simulate")
        labd("run", self.file("held.yaml", HELD), "--simulate", when="is held")
        labd("run", self.file("failing.yaml", FAILING), "--simulate", when="fails")
        labd("pause", when="with no daemon")
        labd("graph")
        labd("demo")
        with ModelServer([call("finish", summary="cannot tell")]) as model:
            labd("eval", "--task", "impossible", "--seeds", 1, "--lab", self.file("llm.yaml", LAB + model.section()))
        log = "time (s),bath (°C)\n" + "".join(f"{n},{20 + 5 * (n > 50) + n % 3 / 100}\n" for n in range(100))
        labd("observe", self.file("log.csv", log))
        labd("ports", when="lists")
        self.found -= {each for each in self.found if each.startswith("json labd ports ports.")}  # this computer's own
        with instruments(self.lab, served := self.folder / "served.yaml"):
            labd("check", "--connect", "--lab", served)
            labd("stop", "--lab", served, when="with no daemon")
            labd("status", "--lab", served, when="with no daemon")
        said = self.folder / "sim.json"
        with started("sim", "--out", self.folder / "sim.yaml", "--lab", self.lab, "--json", log=said):
            eventually(lambda: said.read_text().endswith("\n}\n"))
        self.found |= {f"json labd sim {key}" for key in keys(json.loads(said.read_text()))}

    def with_a_daemon(self):
        labd, pager = self.labd, Pager()
        with ModelServer([call("run_trial", speed=200), call("run_trial", speed=300)]) as model:
            self.file("lab.yaml", LAB + model.section() + pager.section("ada"))
            labd("test-alert")
            with daemon_thread(self.lab, self.state) as daemon:
                self._a_campaign(daemon)
                self._interfaces(daemon)
                self._by_hand(daemon)
                self._changes(daemon)
        pager.close()

    def _changes(self, daemon):
        loop = "procedure: [{repeat: {duration: 1 h, do: [{ask: {message: Ready, timeout: 1 h}}]}}]\n"
        self.labd("clear", "--all")
        run = self.labd("submit", self.file("loop.yaml", loop))["run"]
        daemon.question()
        self.labd("amend", run, self.file("loop.yaml", f"{loop}budget: {{time: 9 h}}\n"))
        self.labd("extend", run, "5 min")
        self.labd("note", run, "it foams")
        self.labd("skip", run)
        daemon.until(run)

    def _a_campaign(self, daemon):
        labd = self.labd
        self.run = labd("submit", self.file("campaign.yaml", CAMPAIGN))["run"]
        daemon.question()
        labd("tell", "a note")
        labd("pause")
        labd("status")
        labd("resume")
        labd("approve")
        daemon.question()
        self._metrics(daemon)
        labd("answer", "50")
        daemon.question()
        labd("reject")
        daemon.until(self.run)
        self._metrics(daemon)
        labd("submit", self.folder / "recipe.yaml", "--wait", when="waits")
        daemon.until(daemon.submit(HELD), "held")
        labd("abort")

    def _by_hand(self, daemon):
        labd = self.labd
        labd("act")
        labd("act", "measure", "channel=probe.temperature", "duration=2 s", "name=warmth")
        labd("act", "dose", "pump=feed", "volume=50 mL", when="is refused")
        labd("refill", "syringe", "5 mL")
        labd("calibrate", "feed", "--volume", "1 mL")
        labd("calibrate", "feed", "--measured", "1.02 mL")
        labd("calibrate")
        labd("page", "--no-browser")
        labd("page", "--token")
        labd("ack")
        labd("stop")
        labd("status")
        labd("clear")
        strike(daemon, "cable_out", "plate")
        labd("stop", when="is not confirmed")

    def _metrics(self, daemon):
        text = daemon.http.get("/metrics").text
        self.found |= {f"metric {name}" for name in re.findall(r"(?m)^# TYPE (labd_\w+ \w+)", text)}
        for name, labels in re.findall(r"(?m)^(labd_\w+)\{(.*)\}", text):
            self.found |= {f"metric {name}{{{label}}}" for label in re.findall(r'(\w+)="', labels)}

    def _interfaces(self, daemon):
        api = daemon.get("openapi.json")
        for path, methods in api["paths"].items():
            for method, route in methods.items():
                name = f"route {method.upper()} {path}"
                self.found |= {name, *(f"{name} ?{each['name']}" for each in route.get("parameters", ()))}
                bodies = {"takes": route.get("requestBody", {}), **route["responses"]}
                bodies.pop("default", None)
                for label, body in bodies.items():
                    schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                    self.found |= {f"{name} {label}", *(f"{name} {label} {key}" for key in _fields(schema, api))}
        pages = ("bench", "run", f"report/{self.run}", f"sign/{self.run}")
        for path in ("/", "/static/main.js", *(f"/api/v1/page/{each}" for each in pages)):
            self.found.add(f"route GET {path.replace(self.run, '{run}')} {daemon.http.get(path).status_code}")
        code = daemon.post("sign-in-codes", 201)
        self.found.add(f"route POST /sign-in {daemon.http.post('/sign-in', json=code).status_code}")
        self.found |= {f"route error {key}" for key in keys(daemon.get("runs/none", 404))}
        with in_thread(connected(daemon)) as (client, on_its_loop):
            for tool in on_its_loop(client.list_tools).tools:
                self.found |= {f"mcp {tool.name}", *(f"mcp {tool.name} {e}" for e in tool.input_schema["properties"])}

    def the_morning_after(self):
        labd, run = self.labd, self.run
        labd("runs")
        labd("show", run)
        labd("show", run, "--step", "1")
        labd("show", "r99", when="of an unknown run")
        for name, out in (("report", "r.html"), ("sign", "s.html"), ("recipe", "r.yaml"), ("export", "export")):
            labd(name, run, "--out", self.folder / out)
        for file in (self.folder / "export").rglob("*.*"):
            self.found.add(name := f"export {file.relative_to(self.folder / 'export').as_posix()}")
            if file.suffix == ".csv":
                self.found |= {f"{name} {each}" for each in next(csv.reader(file.read_text("utf-8").splitlines()))}
        labd("backup", self.folder / "backup.db")
        labd("prune", "--thin-after", "30 days")
        labd("delete", run)
        labd("restore", self.folder / "backup.db")
        with mock.patch.dict(os.environ, LABD_STORE_KEY="a long passphrase"):
            labd("encrypt")


def _fields(schema, api):
    """The keys of a JSON schema, at any depth."""
    if "$ref" in schema:
        schema = api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _fields(inner, api)
    yield from (f"={word}" for word in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield name
        yield from (f"{name}{'' if key[0] == '=' else '.'}{key}" for key in _fields(inner, api))


def in_use(folder):
    day = Day(folder)
    day.without_a_daemon()
    day.with_a_daemon()
    day.the_morning_after()
    return day.found
