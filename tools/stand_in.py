"""A stand-in for an OpenAI-compatible server, on loopback, for what a real one will not do on demand."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Raw(NamedTuple):
    """A response that is sent as it is."""

    body: Any
    status: int = 200
    headers: dict[str, str] | None = None


def completion(content: Any = None, *calls: tuple[str, Any], finish: str | None = None) -> dict[str, Any]:
    """A chat completion. A call is a name and its arguments, which go as they are if they are text."""
    message = {"role": "assistant", "content": content}
    if calls:
        written = [
            {"name": name, "arguments": x if isinstance(x, str) else json.dumps(x)} for name, x in calls
        ]
        message["tool_calls"] = [
            {"id": f"call_{i}", "type": "function", "function": x} for i, x in enumerate(written)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": 10, "completion_tokens": 7, "total_tokens": 17}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def delegation(*prompts: str, name: str = "helper") -> dict[str, Any]:
    tasks = [("assign_task", {"agent": name, "prompt": prompt}) for prompt in prompts]
    return completion(None, ("create_subagent", {"name": name, "system_prompt": "Help."}), *tasks)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def stand_in(answer: Callable[[dict[str, Any]], Any]) -> Iterator[str]:
    """Yield an endpoint. `answer` gets each request's body, `authorization` and `headers`, in a thread."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            found = answer(
                request | {"authorization": self.headers["Authorization"], "headers": self.headers.items()}
            )
            body, status, headers = found if isinstance(found, Raw) else Raw(found)
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            with suppress(ConnectionError):  # the client has given up
                self.send_response(status)
                for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
