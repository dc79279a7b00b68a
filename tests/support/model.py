"""A scripted OpenAI-compatible server on loopback.

    with ModelServer([call("heat", heater="plate", to="45 degC"), Fault(500), "some prose"]) as model:
        lab = LAB + model.section()
        ...
        assert "45 degC" in model.requests[-1].text

The script is a list of replies, or a function from a `Request` to a reply. A reply is a `call(...)`, a list of them,
prose, a `Reply` or a `Fault`. A list answers decisions only, and calls `finish` once it has run out. Requests to plan
or to reflect get an empty answer where the script is a list, or its function returns None.
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, /, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def raw_call(name, arguments):
    """A call whose arguments are this text, JSON or not."""
    return {"name": name, "arguments": arguments}


@dataclass
class Reply:
    calls: list = field(default_factory=list)
    content: str | None = None
    usage: tuple | str | None = "counted"  # tokens in and out; None leaves them out
    finish_reason: str | None = None


@dataclass
class Fault:
    """An HTTP status, `hang` (until the server is closed) or `drop` (the connection)."""

    kind: int | str = 500
    body: str = '{"error": {"message": "scripted fault"}}'
    retry_after: str | None = "0"


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def text(self):
        """All that the messages say."""
        return "\n".join(message.get("content") or "" for message in self.body.get("messages") or self.body["input"])

    @property
    def tools(self):
        """The names of those on offer."""
        if form := self.body.get("response_format", {}).get("json_schema") or self.body.get("text", {}).get("format"):
            options = form["schema"]["properties"]["call"]["anyOf"]
            return [option["properties"]["name"]["enum"][0] for option in options]
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def purpose(self):
        return self.tools[0] if self.tools in (["plan"], ["reflect"]) else "decide"


_EMPTY = {"plan": call("plan", steps=[]), "reflect": call("reflect"), "decide": call("finish", summary="script over")}


class ModelServer:
    """`count` gives the tokens of a text, and `embed` its vector."""

    def __init__(self, script=(), *, count=lambda text: len(text) // 4, embed=None):
        self.script = script if callable(script) else list(script)
        self.requests, self.embedded = [], []
        self.tokens = {"input": 0, "output": 0}  # as reported
        self.closing = threading.Event()
        self._count, self._embed = count, embed
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def section(self, **settings):
        """The lab file's `model:` section."""
        return f"\nmodel: {json.dumps({'name': 'scripted', 'base_url': self.url} | settings)}\n"

    @property
    def decisions(self):
        return [request for request in self.requests if request.purpose == "decide"]

    def complete(self, request):
        self.requests.append(request)
        if callable(self.script):
            reply = self.script(request)
        else:
            reply = self.script.pop(0) if self.script and request.purpose == "decide" else None
        reply = _EMPTY[request.purpose] if reply is None else reply
        if isinstance(reply, Fault):
            return reply
        if isinstance(reply, str):
            reply = Reply(content=reply)
        elif not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, list) else [reply])
        return (self._response if "input" in request.body else self._completion)(request, reply)

    def _response(self, request, reply):
        """In the form of OpenAI's Responses API."""
        text = {"type": "output_text", "text": reply.content, "annotations": []}
        output = [{"type": "reasoning", "id": "rs_1", "summary": []}]
        output += [{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}] if reply.content else []
        output += [{"type": "function_call", "call_id": f"call_{n}", **each} for n, each in enumerate(reply.calls)]
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        answer = {"id": "resp_1", "object": "response", "created_at": 0, "model": "scripted", "status": "completed"}
        if reason := reply.finish_reason:
            answer |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return answer | {"output": output, "usage": usage}

    def _completion(self, request, reply):
        message = {"role": "assistant", "content": reply.content}
        if reply.calls and "response_format" in request.body:
            first = reply.calls[0]
            message["content"] = f'{{"call": {{"name": "{first["name"]}", "arguments": {first["arguments"]}}}}}'
        elif reply.calls:
            message["tool_calls"] = [
                {"id": f"call_{len(self.requests)}_{index}", "type": "function", "function": each}
                for index, each in enumerate(reply.calls)
            ]
        reason = reply.finish_reason or ("tool_calls" if "tool_calls" in message else "stop")
        choice = {"index": 0, "message": message, "finish_reason": reason}
        answer = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
        if usage := reply.usage:
            if usage == "counted":
                usage = self._count(json.dumps(request.body)), self._count(json.dumps(message))
            answer["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
            self.tokens = {"input": self.tokens["input"] + usage[0], "output": self.tokens["output"] + usage[1]}
        return answer

    def embeddings(self, request):
        if not self._embed:
            return Fault(404)
        texts = request.body["input"]
        self.embedded += texts
        data = [{"object": "embedding", "index": i, "embedding": self._embed(text)} for i, text in enumerate(texts)]
        return {"object": "list", "model": "scripted", "data": data}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        model = self.server.model
        request = Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), dict(self.headers))
        routes = {"/v1/chat/completions": model.complete, "/v1/responses": model.complete}
        route = (routes | {"/v1/embeddings": model.embeddings}).get(self.path)
        answer = route(request) if route else Fault(404)
        if not isinstance(answer, Fault):
            self._send(200, json.dumps(answer))
        elif isinstance(answer.kind, int):
            self._send(answer.kind, answer.body, answer.retry_after)
        else:
            if answer.kind == "hang":
                model.closing.wait()
            self.close_connection = True

    def _send(self, status, text, retry_after=None):
        body = text.encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if text.startswith("{") else "text/html")
            self.send_header("Content-Length", str(len(body)))
            if retry_after is not None:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(body)
        except OSError:  # the client has given up, or was killed
            self.close_connection = True

    def log_message(self, *_):
        pass
