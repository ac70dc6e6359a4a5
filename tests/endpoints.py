"""A mock of OpenAI's chat API, on loopback."""

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from helpers import serving


def said(text, finish="stop", prompt_tokens=100, **more):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}, **more}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 10}}, {}


def refused(status, message="No.", **headers):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1", **headers}


@contextmanager
def endpoint(respond):
    """Its URL, and the requests that it got. `respond` takes a prompt and the whole request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            prompt = request["messages"][0]["content"]
            requests.append({**request, "prompt": prompt, "key": self.headers["authorization"], "at": time.time()})
            status, body, headers = respond(prompt, request)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"content-type": "application/json", "content-length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    with serving(Handler) as address:
        yield f"{address}/v1", requests
