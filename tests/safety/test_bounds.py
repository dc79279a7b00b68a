"""Input that has no end, or a cost that grows without bound. No test here measures time: each would never finish."""

import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openpyxl
import pytest

from labd.bench.liquid.hourly import HOUR, fullest_hour
from labd.runs import queue
from labd.store.rows import Transfer
from tests.safety.benches import lab, recipe
from tests.support.daemon import command, daemon_thread
from tests.support.simulated import Simulated


class _Endless(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        try:
            for _ in range(200):
                self.wfile.write(b" " * 1_000_000)
            self.server.all_was_read = True
        except OSError:
            pass

    def log_message(self, *_):
        pass


def test_a_models_reply_that_never_ends_is_cut_off(make):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Endless) as server:
        server.all_was_read = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bench = make({"model": {"name": "m", "base_url": f"http://127.0.0.1:{server.server_port}/v1"}})
        run = bench.run("objective: Wait.")
        server.shutdown()
    assert (run.status, "longer than 16 MB" in run.reason, server.all_was_read) == ("held", True, False)


def test_results_that_each_double_the_last_are_worked_out_once(make):
    chain = "".join(f"  r{number + 1}: {{is: $r{number} + $r{number}}}\n" for number in range(98))
    bench = make()
    bench.run(recipe("wait: {duration: 1 s}", more=f"results:\n  r0: {{is: 1 mL}}\n{chain}"))
    assert bench.rows("trials")[0].results["r98"] == 2**98


def test_the_api_answers_while_a_restart_checks_the_queue(tmp_path, monkeypatch):
    bench, checked, parse = Simulated(lab(), tmp_path), threading.Event(), queue.parse_experiment
    with daemon_thread(bench) as daemon:
        daemon.post("stop")
        runs = [daemon.submit(recipe("dose: {pump: feed, volume: 1 mL}")) for _ in range(3)]
    monkeypatch.setattr(queue, "parse_experiment", lambda *given: checked.wait(60) and parse(*given))
    with daemon_thread(bench) as daemon:
        daemon.post("clear")
        for run in reversed([*runs, daemon.submit(recipe("dose: {pump: feed, volume: 1 mL}"))][:3]):
            daemon.post(f"runs/{run}/resume")
        checked.set()
        began = [daemon.until(run)["started"] for run in runs]
    assert began == sorted(began)


@pytest.mark.parametrize("seed", range(20))
def test_the_fullest_hour_is_that_of_a_search_second_by_second(seed):
    rng, earlier, at = random.Random(seed), [], -HOUR - 200
    while at < -200:
        rate, volume = rng.choice((None, 1, 30)), rng.uniform(0.1, 2)
        at += rng.uniform(0, 300) + (volume / rate * 60 if rate else 0)
        earlier.append(
            Transfer("", "", "", "", "", "", "", "", 0, volume, rate, at, confirmed=volume, ended=min(at, 0))
        )
    volume, rate = rng.uniform(1, 40), rng.choice((0.2, 1, 20))

    def hour_ending(ahead):
        since = ahead - HOUR
        before = sum(
            min(each.most, (each.ended - since) * (each.rate or 1e9) / 60) for each in earlier if each.ended > since
        )
        return before + min(volume, rate * ahead / 60)

    most = max(map(hour_ending, [*range(1, int(min(volume / rate * 60, HOUR))), min(volume / rate * 60, HOUR)]))
    found = sum(fullest_hour(earlier, 0, volume, rate))
    assert most - 1e-6 <= found <= most + 0.6


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("<row><c><v>1</v></c><c><v>1</v></c></row>" * 300_000, "unpacks to over 50 times"),
        ('<row r="900000000"><c r="A900000000"><v>1</v></c></row>', "rows that Excel allows"),
        (
            "".join(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c><c r="XFD{n}" s="0"/></row>' for n in range(2, 900)),
            "formatted cells",
        ),
    ],
    ids=["packed", "long", "wide"],
)
def test_a_small_workbook_that_is_huge_inside_is_refused(tmp_path, rows, cause):
    book, plain = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["time", "x"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as out:
        for name in source.namelist():
            out.writestr(name, source.read(name).replace(b"</sheetData>", rows.encode() + b"</sheetData>"))
    assert cause in command("observe", tmp_path / "a.xlsx", code=2).stderr
