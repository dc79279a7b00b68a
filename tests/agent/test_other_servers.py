"""Servers that call themselves OpenAI-compatible, and differ from it."""

import asyncio
import json

import pytest

from labd.cli.start import model_section
from labd.records.outcome import three_lines
from labd.store.store import Store
from tests.agent.benches import CAMPAIGN, DOSE, LAB, TASK, dosed, rows, stir, with_model
from tests.support.daemon import command, daemon_thread
from tests.support.model import Fault, ModelServer, Reply, call
from tests.support.simulated import Simulated

ARGUMENTS = json.loads(DOSE["arguments"])


def answer(message, **more):
    return Fault(200, json.dumps({"choices": [{"message": message}]} | more))


def dosing(arguments=DOSE["arguments"], **more):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "dose", "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (answer(dosing(ARGUMENTS, id="a")), "tools"),
        (answer(dosing(id=1)), "tools"),
        (answer(dosing() | {"role": None, "reasoning_content": "Hm.", "content": "\ud800"}), "tools"),
        (f"<think>Feed it.</think>\n{json.dumps({'call': {'name': 'dose', 'arguments': ARGUMENTS}})}", "json"),
    ],
    ids=["arguments as an object", "a number for an id", "no id and no role", "thoughts before the JSON"],
)
def test_a_call_in_another_dialect_is_carried_out(tmp_path, reply, output):
    with with_model(tmp_path, [reply], output=output) as bench:
        assert bench.run(TASK, until_held=True).status == "completed"
    assert dosed(bench) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Fault(200, '{"error": {"message": "the provider is overloaded"}}'), "the provider is overloaded"),
        (Fault(422, '{"detail": "no such field"}'), "no such field"),
        (Fault(404, "no page"), "HTTP 404 (check `base_url` and `name`): no page"),
    ],
)
def test_what_the_server_says_is_passed_on(tmp_path, fault, said):
    with with_model(tmp_path, [fault], retries=0) as bench:
        assert said in bench.run(TASK, until_held=True).reason


def test_a_reply_that_the_server_does_not_count_is_still_charged_to_the_budget(tmp_path):
    with with_model(tmp_path, [Reply([DOSE], usage=(1000, 0))]) as bench:
        bench.run(TASK)
    first = rows(bench, "exchanges")[0]
    assert (first.input_tokens, first.estimated) == (1000, True)
    assert first.output_tokens > 10


def test_a_server_that_refuses_the_example_call_is_asked_without_it(tmp_path):
    replies = [stir(100), "I would feed it now.", DOSE]

    def strict(request):
        if any(message["role"] == "tool" for message in request.body["messages"]):
            return Fault(400, '{"message": "Unexpected role user after role tool"}')
        return replies.pop(0) if replies else None

    with with_model(tmp_path, strict) as bench:
        assert bench.run(TASK, until_held=True).status == "completed"
    assert dosed(bench) == pytest.approx(1, abs=0.02)


def refusal(message, status=400):
    return Fault(status, json.dumps({"error": {"message": message, "type": "invalid_request_error"}}))


NO_TOOLS = refusal(
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. To use function"
    " tools, use /v1/responses or set reasoning_effort to 'none'."
)


def behaving(refuses, replies=(DOSE,)):
    """A script that gives these replies to the requests which `refuses` lets through."""
    replies = list(replies)
    return lambda request: refuses(request.body) or (replies.pop(0) if replies else None)


def as_openai_reasoning(body):
    if "messages" in body and "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    return NO_TOOLS if "messages" in body and "tools" in body and body.get("reasoning_effort") != "none" else None


def as_mistral(body):
    detail = [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]
    return Fault(422, json.dumps({"message": {"detail": detail}})) if "max_completion_tokens" in body else None


def as_vllm(body):
    too_long = refusal("'max_tokens' or 'max_completion_tokens' is too large. The maximum context length is 8192.")
    return too_long if body.get("max_tokens", 0) > 8192 else None


@pytest.mark.parametrize(
    ("server", "settings", "limit", "refusals"),
    [
        (as_openai_reasoning, {}, "max_output_tokens", 2),
        (as_openai_reasoning, {"api": "responses", "reasoning_effort": "high"}, "max_output_tokens", 0),
        (as_openai_reasoning, {"reasoning_effort": "none"}, "max_completion_tokens", 1),
        (as_mistral, {}, "max_tokens", 0),  # which is also the only one that Ollama reads
        (as_vllm, {}, "max_tokens", 1),
    ],
)
def test_each_server_is_asked_in_the_way_that_it_takes(tmp_path, server, settings, limit, refusals):
    with with_model(tmp_path, behaving(server), **settings) as bench:
        assert bench.run(TASK + "budget: {tokens: 25000}", until_held=True).status == "completed"
    last = bench.model.requests[-1].body
    assert dosed(bench) == pytest.approx(1, abs=0.02)
    assert last[limit] == 4096 if server is as_vllm else 10_000 < last[limit] < 25_000
    assert sum(bool(each.error) for each in rows(bench, "exchanges")) == refusals
    assert last.get("store") is (False if "input" in last else None)


def test_an_ample_budget_does_not_limit_the_reasoning(tmp_path):
    with with_model(tmp_path, []) as bench:
        bench.run(TASK + "budget: {tokens: 500000}")
    assert not [key for key in bench.model.requests[0].body if key.startswith("max_")]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_json_output_is_strict_and_may_come_in_a_fence_with_nulls(tmp_path, api):
    given = json.dumps({"call": {"name": "dose", "arguments": ARGUMENTS | {"rate": None, "hypothesis": None}}})
    done = json.dumps({"call": {"name": "finish", "arguments": {"summary": "done"}}})
    with with_model(tmp_path, [f"Here:\n```json\n{given}\n```", done], output="json", api=api) as bench:
        assert bench.run(TASK, until_held=True).status == "completed"
    body = bench.model.requests[0].body
    form = body["response_format"]["json_schema"] if api == "chat" else body["text"]["format"]

    def check(part):
        if "properties" in part:
            assert (part["required"], part["additionalProperties"]) == (list(part["properties"]), False)
        return part

    json.loads(json.dumps(form["schema"]), object_hook=check)
    assert (form["strict"], dosed(bench)) == (True, pytest.approx(1, abs=0.02))


@pytest.mark.parametrize(
    ("api", "reason", "said"),
    [
        ("chat", "content_filter", "content filter"),
        ("responses", "content_filter", "content filter"),
        ("chat", "length", "cut off"),
        ("responses", "max_output_tokens", "cut off"),
    ],
)
def test_a_reply_that_was_stopped_is_called_that_and_none_of_it_is_done(tmp_path, api, reason, said):
    with with_model(tmp_path, lambda request: Reply([DOSE], finish_reason=reason), api=api) as bench:
        assert said in bench.run(TASK, until_held=True).reason
    assert dosed(bench) == 0


@pytest.mark.parametrize(("ids", "millilitres"), [("aaa", 1), ([None] * 3, 1), ("aba", 2), ("abc", 3), ("a" * 30, 1)])
def test_a_call_that_comes_again_under_its_id_is_done_once_and_the_model_is_told(tmp_path, ids, millilitres):
    calls = [dosing(id=each)["tool_calls"][0] for each in ids]
    with with_model(tmp_path, [answer({"role": "assistant", "tool_calls": calls})]) as bench:
        bench.run(TASK)
    assert dosed(bench) == pytest.approx(millilitres, abs=0.03)
    assert ("with one id, and done once" in bench.model.decisions[1].text) == (millilitres < 3)


@pytest.mark.parametrize(("fault", "code"), [(NO_TOOLS, 1), (Fault(503), 0)])
def test_a_model_that_never_decided_is_plain_in_the_outcome(tmp_path, fault, code):
    with ModelServer(lambda request: fault) as model:
        (tmp_path / "lab.yaml").write_text(LAB + model.section(api="chat", retries=0))
        (tmp_path / "campaign.yaml").write_text(CAMPAIGN + "budget: {steps: 2}")
        state = ("--state", tmp_path / "state")
        said = command(
            "run", tmp_path / "campaign.yaml", "--lab", tmp_path / "lab.yaml", "--simulate", *state, code=code
        )
    assert "THE MODEL NEVER DECIDED, so the optimizer did: " in said.stdout
    assert f"HTTP {fault.kind}" in said.stdout
    with Store(tmp_path / "state") as store:
        assert not next(each for each in store.events.all() if each.kind == "run_ended").sound  # the alert warns


@pytest.mark.parametrize(
    ("script", "code", "said"),
    [
        (behaving(as_openai_reasoning, [call("note", text="ready")]), 0, "through the Responses API"),
        (lambda request: "Ready!", 1, "try `output: json`"),
        (lambda request: Fault(401), 1, "OPENAI_API_KEY"),
        (lambda request: Fault("drop"), 0, "Warning: the model scripted"),
    ],
)
def test_check_connect_tries_one_tool_call(tmp_path, script, code, said):
    with ModelServer(script) as model:
        (tmp_path / "lab.yaml").write_text(model.section())
        assert (
            said in command("check", "--connect", "--lab", tmp_path / "lab.yaml", "--state", tmp_path, code=code).stdout
        )


def test_the_demo_keeps_the_files_settings_under_another_name(tmp_path):
    (tmp_path / "lab.yaml").write_text("model: {name: a, base_url: 'http://127.0.0.1:9/v1', timeout: 7 min}")
    given = model_section(tmp_path / "lab.yaml", "b", "http://127.0.0.1:8/v1")
    assert given == {"name": "b", "base_url": "http://127.0.0.1:8/v1", "timeout": "7 min"}


def test_a_refusal_of_a_call_from_outside_is_not_the_runs(tmp_path):
    async def work():
        async with bench.service("daemon") as service:
            run = await service.queue.submit(bench.experiment("procedure: [{wait: {duration: 1 h}}]"), "tester")
            while not run.started:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await service.queue.pause(run, "tester")
            await service.manual.act("mcp", "heat", {"heater": "plate", "to": "900 degC"}, by_person=False)
            await service.queue.resume(run, "tester")
            await service.queue.wait(run)
            return three_lines(service.store, run)[2]

    bench = Simulated(LAB, tmp_path)
    assert "refusal" not in asyncio.run(work())
    assert len(bench.said("refused")) == 1


def test_submit_fails_as_run_does_when_the_server_refused_every_request(tmp_path):
    (tmp_path / "job.yaml").write_text(CAMPAIGN + "budget: {steps: 2}")
    with ModelServer(lambda request: Fault(401)) as model, daemon_thread(LAB + model.section(), tmp_path) as daemon:
        daemon.labd("submit", tmp_path / "job.yaml", "--wait", code=1)
        assert daemon.get("runs/r1")["status"] == "completed"
