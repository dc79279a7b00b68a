"""Servers that call themselves OpenAI-compatible, and differ from it."""

import json

import pytest

from tests.agent.benches import DOSE, TASK, dosed, rows, stir, with_model
from tests.support.model import Fault, Reply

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
