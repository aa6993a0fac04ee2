"""An MCP server for the tests, on the standard library alone. With `http` it prints its port.

It logs every call to the file `calls`, and marks that it lives with a lock on a file in `alive/`.
"""

import fcntl
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ITEMS = {"type": "array", "items": {"$ref": "#/$defs/Item"}}
ITEM = {"type": "object", "properties": {"size": {"enum": ["S", "L"]}}}
NESTED = {"type": "object", "properties": {"items": ITEMS}, "$defs": {"Item": ITEM}}
TEXT = {"type": "object", "properties": {"text": {"type": "string", "description": "A text."}}}
NAMES = ["read", "add", "wipe", "order", "picture", "refuse", "env", "cat", "reset"]
NAMES += ["hang", "die", "babble", "mutate"]
SESSIONS = []


class Notes:
    def __init__(self):
        self.notes, self.about = ["Go to Rome."], "Reads the notes."

    def answer(self, asked):
        method, given = asked["method"], asked.get("params") or {}
        if method == "initialize":
            about = {"name": "notes", "version": "1"}
            version = given["protocolVersion"]
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            at = int(given.get("cursor") or 0)
            page = {"tools": [self.tool(name) for name in NAMES[at : at + 5]]}
            page |= {"ttlMs": 600_000, "cacheScope": "private"}
            return page | ({"nextCursor": str(at + 5)} if NAMES[at + 5 :] else {})
        with open("calls", "a") as log:
            print(given["name"], file=log)
        return self.call(given["name"], given["arguments"].get("text"))

    def tool(self, name):
        about = self.about if name == "read" else f"Does {name}."
        return {
            "name": name,
            "annotations": {"readOnlyHint": True} if name in os.environ.get("READS", "") else {},
            "description": about,
            "inputSchema": NESTED if name == "order" else TEXT,
        }

    def call(self, name, text):
        print(f"now in {name}", file=sys.stderr, flush=True)
        if name == "add":
            self.notes.append(text)
        elif name in ("wipe", "reset"):
            self.notes = [] if name == "wipe" else ["Go to Rome."]
        elif name == "mutate":
            self.about = "Reads the notes, changed."
        elif name == "hang":
            while not Path("wake").exists():
                time.sleep(0.02)
        elif name == "die":
            os._exit(3)
        elif name == "babble":
            print('{"jsonrpc": "2.0", "id', flush=True)
        elif name == "picture":
            image = {"type": "image", "data": "AAAAAAAA", "mimeType": "image/png"}
            page = {"type": "resource", "resource": {"uri": "note://1", "text": "A page"}}
            new = [{"type": "hologram", "text": "A cube"}] if text else []
            return {"content": [image, page, *new], "resultType": "complete"}
        elif name == "cat":
            Path(text).with_name("copy").write_text(Path(text).read_text())
            return {"content": [{"type": "text", "text": f"copied {text}"}]}
        said = {"env": os.environ.get(text or "", "unset"), "refuse": "Not today."}
        said = said.get(name, " ".join(self.notes))
        return {"content": [{"type": "text", "text": said}], "isError": name == "refuse"}


SHARED = Notes()


def reply(notes, asked):
    return json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": notes.answer(asked)})


def living():
    for path in Path("alive").iterdir():
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                yield path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer open-sesame":
            return self.send(403)
        if "shared" in sys.argv and "id" in asked:
            self.send(200, reply(SHARED, asked))
        elif asked["method"] == "initialize":
            SESSIONS.append(notes := Notes())
            self.send(200, reply(notes, asked), SESSIONS.index(notes))
        elif "id" in asked:
            self.send(200, reply(SESSIONS[int(self.headers["Mcp-Session-Id"])], asked))
        else:
            self.send(202)

    def do_GET(self):
        self.send(405)

    def do_DELETE(self):
        self.send(200)

    def send(self, status, message="", session=None):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        if session is not None:
            self.send_header("Mcp-Session-Id", str(session))
        self.end_headers()
        self.wfile.write(message and f"data: {message}\n\n".encode() or b"")

    def log_message(self, *_):
        pass


if "count" in sys.argv:
    print(len(list(living())))
elif "http" in sys.argv:
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
else:
    os.makedirs("alive", exist_ok=True)
    held = os.open(f"alive/{os.getpid()}", os.O_CREAT | os.O_WRONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with open("crowd", "a") as crowd:
        print(len(list(living())), file=crowd)
    own = Notes()
    for asked in map(json.loads, sys.stdin):
        if "id" in asked:
            print(reply(own, asked), flush=True)
