import asyncio
import json
import socket
import stat
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest

from labd.core import events
from labd.service.api import server
from labd.service.api.events import BACKLOG, MAX_CLIENTS, Broadcast
from labd.service.api.guard import MAX_BODY
from labd.service.control.client import actor
from tests.daemon.stations import DOSING, LAB, asked, deeds
from tests.support.command import eventually
from tests.support.daemon import command, daemon_thread


@pytest.fixture
def stranger(idle):
    with httpx.Client(base_url=idle.url, trust_env=False, verify=False) as client:
        yield client


def test_the_token_guards_every_route_but_two(idle, stranger):
    paths = idle.get("openapi.json")["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", "/"), ("post", "/mcp"), ("get", "/api/v1/openapi.json"), ("get", "/nothing")]
    assert len(routes) > 25
    assert {path for method, path in routes if stranger.request(method, path).status_code != 401} == {
        "/metrics",
        "/healthz",
    }
    for wrong in ("Bearer", f"Bearer {idle.token}x", f"Basic {idle.token}", "Bearer é".encode()):
        assert stranger.post("/api/v1/stop", headers={"Authorization": wrong}).status_code == 401
    assert stranger.post(f"/api/v1/stop?token={idle.token}").headers["WWW-Authenticate"] == "Bearer"
    assert "twin" not in stranger.get("/").text
    assert idle.http.get("/").status_code == 200
    assert stat.S_IMODE((idle.state / "token").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://site.invalid"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1"}, {"Host": "site.invalid"}],
)
def test_another_web_site_can_do_and_read_nothing(idle, headers):
    for method, path in (("POST", "/api/v1/stop"), ("OPTIONS", "/api/v1/stop"), ("GET", "/metrics"), ("POST", "/mcp")):
        response = idle.http.request(method, path, headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (403, "forbidden")
        assert not [name for name in response.headers if name.startswith("access-control")]


def test_the_page_itself_is_let_in_also_through_a_tunnel_or_a_proxy(idle):
    for headers in (
        {"Origin": idle.url},
        {"Origin": "http://localhost:8000", "Host": "localhost:8000"},
        {"Origin": "https://lab.invalid", "Sec-Fetch-Site": "same-origin"},
    ):
        assert idle.http.get("/api/v1/status", headers=headers).status_code == 200


def test_a_sign_in_link_works_once_and_holds_no_token(idle, stranger, monkeypatch):
    link = idle.labd_json("page")["link"]
    assert idle.token not in link
    code = {"code": link.partition("#code=")[2]}
    reply = stranger.post("/sign-in", json=code)
    assert (reply.json(), dict(reply.cookies)) == ({"token": idle.token, "name": actor()}, {})
    assert stranger.post("/sign-in", json=code).status_code == 401
    monkeypatch.setattr("labd.service.api.signin.CODE_LIFETIME", -1)
    assert stranger.post("/sign-in", json=idle.post("sign-in-codes", 201)).status_code == 401
    assert idle.labd("page", "--token").stdout.strip() == idle.token


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
REFUSED = {
    "large": ("runs", b"#" * (MAX_BODY + 1), 413, "512 KiB"),
    "large file": ("runs", b"#" * 300_000, 400, "256 KiB"),
    "alias bomb": ("runs", BOMB, 400, "alias"),
    "deep YAML": ("runs", "a: " + "[" * 5000, 400, "nested"),
    "not UTF-8": ("runs", "name: 60 °C".encode("cp1252"), 400, "UTF-8"),
    "empty": ("runs", "", 400, "expected keys"),
    "past a limit": ("runs?file=hot.yaml", "procedure:\n- heat: {heater: plate, to: 151 degC}", 400, "hot.yaml:2:"),
    "seed": ("runs?seed=-1", DOSING, 400, "seed"),
    "deep JSON": ("actions/wait", '{"a":' * 31 + "1" + "}" * 31, 400, "nested"),
    "very deep JSON": ("actions/wait", "[" * 200_000, 400, "nested"),
    "wide JSON": ("actions/wait", json.dumps({"a": [0] * 30_000}), 400, "entries"),
    "broken JSON": ("refill", '{"container": ', 400, "not valid JSON"),
    "NaN": ("questions/answer", '{"values": {"a": NaN}}', 400, "not valid JSON"),
    "half a character": ("actions/dose", r'{"pump": "feed", "volume": "1 mL", "key": "\ud800"}', 400, "not valid JSON"),
    "misspelt key": ("clear", '{"deliverd": "1 mL"}', 400, "deliverd"),
    "list": ("actions/heat", "[1]", 400, "dictionary"),
    "bare number": ("actions/heat", '{"heater": "plate", "to": 60}', 400, "unit"),
    "variable": ("actions/heat", '{"heater": "$x", "to": "60 degC"}', 404, "heater"),
    "key": ("actions/dose", '{"pump": "feed", "volume": "1 mL", "key": 1}', 400, "text"),
    "action": ("actions/het", "{}", 404, "did you mean 'heat'"),
    "too hot": ("actions/heat", '{"heater": "plate", "to": "151 degC"}', 409, "150"),
    "no run": ("runs/current/pause", "", 400, "no run"),
    "route": ("nothing", "", 404, "openapi.json"),
    "method": ("status", "", 405, "openapi.json"),
}


@pytest.mark.parametrize(("path", "body", "status", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_request_is_refused_with_its_cause(idle, path, body, status, cause):
    response = idle.http.post(f"/api/v1/{path}", content=body)
    assert response.status_code == status, response.text
    assert cause in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 9000000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b"#" * (MAX_BODY + 1)],
    ids=["announced", "chunked"],
)
def test_a_large_body_is_refused_before_it_has_arrived(idle, rest):
    head = f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {idle.token}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(idle.url).port), timeout=60) as connection:
        connection.sendall(head.encode() + rest)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_schema_types_every_reply(idle):
    paths = idle.get("openapi.json")["paths"]
    for path in paths.keys() - {"/metrics", "/api/v1/events"}:
        for operation in paths[path].values():
            for reply in operation["responses"].values():
                schema = reply["content"]["application/json"]["schema"]
                inner = schema.get("items") or schema.get("additionalProperties") or schema
                assert "$ref" in inner or "prefixItems" in inner or inner.get("type") == "string", path


def test_a_channel_is_observed(idle):
    seen = idle.get("channels/probe.temperature", over="1 min")
    assert (seen["unit"], seen["value"]) == ("degC", pytest.approx(22, abs=0.5))
    assert idle.get("channels/flask.volume", over="1 ms")["value"] == 50
    assert "did you mean" in idle.get("channels/probe.temp", 404)["error"]["message"]
    for over in ("60", "0 s", "2 days"):
        idle.get("channels/probe.temperature", 400, over=over)


def test_healthz_follows_the_supervisor_and_not_the_trip(daemon, monkeypatch):
    daemon.post("stop")
    assert daemon.http.get("/healthz").json() == {"status": "ok"}
    monkeypatch.setattr(daemon.service.bench.supervisor, "check", lambda: None)
    daemon.call(lambda: daemon.service.thread.call(lambda: asyncio.sleep(10)))
    response = daemon.http.get("/healthz")
    assert (response.status_code, response.json()) == (503, {"status": "stalled"})


def test_the_stream_tells_of_a_run_as_it_happens(daemon):
    with daemon.http.stream("GET", "/api/v1/events") as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        lines = response.iter_lines()
        next(lines)
        run, kinds = daemon.submit(DOSING), []
        for event in (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")):
            kinds.append(event["kind"])
            if event["kind"] == "question":
                daemon.post("questions/answer", question=event["data"]["question"]["id"])
            if event["kind"] == "run_ended":
                break
    assert (event["run"], event["data"]["status"]) == (run, "completed")
    assert {"submitted", "run_started", "action", "answered"} <= set(kinds)


def test_a_slow_reader_loses_the_oldest_events_and_is_told(idle):
    async def read():
        broadcast = Broadcast(idle.service)
        notice, stream = idle.service.listeners.pop(), broadcast.stream("r1")
        await anext(stream)
        for number in range(BACKLOG + 5):
            notice(events.Note(str(number), run="r1"))
            notice(events.Note("of another run", run="r2"))
        broadcast.close()
        return [json.loads(frame.removeprefix("data: ")) async for frame in stream]

    missed, *rest = idle.call(read)
    assert (missed["kind"], missed["data"]) == ("missed", {"count": 5})
    assert [each["message"] for each in rest] == [str(number) for number in range(5, BACKLOG + 5)]


def test_streams_are_limited_and_a_closed_one_frees_its_place(idle):
    def another():
        with idle.http.stream("GET", "/api/v1/events") as response:
            return response.status_code

    with ExitStack() as stack:
        for _ in range(MAX_CLIENTS):
            stack.enter_context(idle.http.stream("GET", "/api/v1/events"))
        assert another() == 503
    eventually(lambda: another() == 200)


def test_a_name_stays_one_line_of_text_and_the_terminal_obeys_nothing(daemon):
    asked(daemon, run := daemon.submit(DOSING.replace("go on?", r"\e[2Jgo on?")))
    daemon.http.post(f"/api/v1/runs/{run}/pause", headers={"Labd-Actor": "Zo%C3%AB%0A%1B" + "x" * 500})
    assert ("hold", "Zoë " + "x" * 76) in deeds(daemon, run)
    assert "\x1b" not in daemon.labd("status").stdout


def test_serve_says_why_it_cannot_start(idle, tmp_path, monkeypatch):
    monkeypatch.setattr("labd.service.logs.configure", lambda **options: None)
    for listen, state, cause in (
        (urlsplit(idle.url).netloc, tmp_path / "new", "already in use"),
        ("127.0.0.1", tmp_path / "new", "HOST:PORT"),
        ("127.0.0.1:0", idle.state, "another labd"),
    ):
        assert (
            cause in command("serve", "--simulate", "--lab", LAB, "--state", state, "--listen", listen, code=2).stderr
        )
    assert idle.labd_json("status")["daemon"] == idle.url


def test_a_request_that_waits_its_turn_is_not_taken_for_an_idle_connection(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "KEEP_ALIVE", 0.5)
    monkeypatch.setattr(server, "TURN", 0.25)
    with daemon_thread(LAB, tmp_path / "state") as daemon, ExitStack() as stack:
        address = urlsplit(daemon.url)
        *crowd, kept = (stack.enter_context(closing(HTTPConnection(address.netloc, timeout=30))) for _ in range(9))
        for each in crowd:
            each.connect()
        kept.request("GET", "/healthz")
        kept.getresponse().read()
        for each in (*crowd, kept):
            each.request("GET", "/healthz")
        assert kept.getresponse().status == 200
