"""A chat service on the standard library. Its first argument is its port, and a request's first word may break it."""

import json
import os
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

THREADS = {}


def ask(turns, trace):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    if trace and not os.environ.get("FORGETFUL"):
        # As a tracer does, it keeps the trace's id and changes the span's.
        headers["traceparent"] = trace[:36] + "00f067aa0ba902b7-01"
    body = json.dumps({"model": "any", "messages": turns}).encode()
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers
    )
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]


def answer(text, thread, trace):
    if "OPENAI_BASE_URL" not in os.environ:
        return text
    turns = THREADS.setdefault(thread, [{"role": "system", "content": "You are the clerk."}])
    turns.append({"role": "user", "content": text})
    turns.append({"role": "assistant", "content": ask(turns, trace)})
    return ask(
        [{"role": "system", "content": "You are the editor."}, turns[-1] | {"role": "user"}], trace
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text, thread = body["text"], body.get("thread") or os.urandom(8).hex()
        if os.environ.get("FILTER") and "Say" in text:
            return self.send(422, "application/json", json.dumps({"detail": text}))
        said = answer(text, thread, self.headers["traceparent"])
        match text.split()[0]:
            case "hang":
                time.sleep(600)
            case "die":
                os._exit(7)
            case "rubbish":
                return self.send(200, "application/json", "<html>{")
            case "elsewhere":
                return self.send(200, "application/json", "{}")
            case "later":
                threading.Timer(2.5, Path("mailed").write_text, [said]).start()
            case "fail":
                return self.send(500, "text/plain", "out of order")
            case "abort":
                return self.send(
                    200, "text/event-stream", 'data: {"reply": "A"}\n\nevent: error\ndata: lost\n\n'
                )
        events = [
            {"thread": thread},
            *({"reply": said[at : at + 3]} for at in range(0, len(said), 3)),
        ]
        if self.path == "/events":
            return self.send(
                200,
                "text/event-stream",
                "".join(f"data: {json.dumps(it)}\r\n\r\n" for it in events) + "data: [DONE]\n\n",
            )
        if self.path == "/lines":
            return self.send(
                200, "application/x-ndjson", "".join(json.dumps(it) + "\n" for it in events)
            )
        return self.send(200, "application/json", json.dumps({"thread": thread, "reply": said}))

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
with open("starts", "a") as starts:
    print(os.getpid(), file=starts)
print("listening", flush=True)
server.serve_forever()
