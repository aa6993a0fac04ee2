"""A provider on loopback that speaks four APIs. A function decides what it says."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Reply:
    text: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


@dataclass
class Prompt:
    """`text` is all of the request but its tools, as JSON. `tools` has each one's schema."""

    text: str
    tools: dict[str, Json]
    called: list[str]
    body: Json


def objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


def read(body: Json) -> Prompt:
    schemas = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
    named = [own for own in objects(body.get("tools")) if isinstance(own.get("name"), str)]
    tools: Json = {
        own["name"]: next((own[key] for key in schemas if key in own), {}) for own in named
    }
    rest = {name: value for name, value in body.items() if name != "tools"}
    calls = [own for own in objects(rest) if {"arguments", "input", "args"} & set(own)]
    return Prompt(json.dumps(rest), tools, [own["name"] for own in calls if "name" in own], body)


def chat(reply: Reply) -> tuple[Json, list[Json]]:
    function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
    call = {"id": f"call_{reply.id}", "type": "function", "function": function}
    message: Json = {"role": "assistant", "content": reply.text or None}
    head = {"id": f"chatcmpl-{reply.id}", "created": 1, "model": "mock"}
    end = {"index": 0, "finish_reason": "tool_calls" if reply.tool else "stop"}
    deltas = [message, *[{"tool_calls": [call | {"index": 0}]}] * bool(reply.tool)]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), end | {"delta": {}}]
    message = message | ({"tool_calls": [call]} if reply.tool else {})
    usage = {"prompt_tokens": 0, "completion_tokens": 5, "total_tokens": 5}
    whole = {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return head | whole, [
        head | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices
    ]


def responses(reply: Reply) -> tuple[Json, list[Json]]:
    content: list[Json] = [{"type": "output_text", "text": reply.text, "annotations": []}]
    item: Json = {
        "type": "message",
        "id": f"msg_{reply.id}",
        "role": "assistant",
        "content": content,
    }
    if reply.tool:
        item = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}"}
        item |= {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
    usage: Json = {"input_tokens": 0, "output_tokens": 5, "total_tokens": 5}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    whole: Json = {"id": f"resp_{reply.id}", "object": "response", "created_at": 1, "model": "mock"}
    whole |= {"status": "completed", "output": [item | {"status": "completed"}], "usage": usage}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    place = {"output_index": 0, "item_id": item["id"], "content_index": 0}
    begun: Json = item | {"arguments": ""} if reply.tool else item | {"content": []}
    pieces: list[Json] = [
        {"type": "response.content_part.added", "part": content[0] | {"text": ""}},
        {"type": "response.output_text.delta", "delta": reply.text, "logprobs": []},
    ]
    if reply.tool:
        pieces = [{"type": "response.function_call_arguments.delta", "delta": item["arguments"]}]
    events: list[Json] = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": begun},
        *(piece | place for piece in pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": at} for at, event in enumerate(events)]


def messages(reply: Reply) -> tuple[Json, list[Json]]:
    block: Json = {"type": "text", "text": reply.text}
    begun, delta = block | {"text": ""}, {"type": "text_delta", "text": reply.text}
    if reply.tool:
        begun = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": {}}
        block = begun | {"input": reply.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    end = {"stop_reason": "tool_use" if reply.tool else "end_turn", "stop_sequence": None}
    head: Json = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": "mock"}
    head |= {"usage": {"input_tokens": 0, "output_tokens": 5}}
    return head | end | {"content": [block]}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": begun},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def gemini(reply: Reply) -> tuple[Json, list[Json]]:
    call = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    content = {"role": "model", "parts": [call if reply.tool else {"text": reply.text}]}
    whole = {"candidates": [{"content": content, "finishReason": "STOP"}]}
    return whole, [whole]


def embeddings(body: Json) -> Json:
    count = len(body["input"]) if isinstance(body["input"], list) else 1
    vector = [0.02] * body.get("dimensions", 1536)
    data = [{"object": "embedding", "index": at, "embedding": vector} for at in range(count)]
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


def written(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


APIS = {"/completions": chat, "/responses": responses, "/messages": messages, "Content": gemini}


def serve(decide: Callable[[Prompt], Reply]) -> dict[str, str]:
    """Starts it, and gives the variables with which clients find it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            route = self.path.partition("?")[0]
            write = next((write for end, write in APIS.items() if route.endswith(end)), None)
            if write is None:
                is_embedding = route.endswith("/embeddings")
                return self.send(
                    json.dumps(embeddings(body) if is_embedding else {"input_tokens": 1})
                )
            whole, events = write(decide(read(body)))
            if not body.get("stream") and "stream" not in route:
                return self.send(json.dumps(whole))
            return self.send("".join(map(written, events)), "text/event-stream")

        def send(self, text: str, kind: str = "application/json") -> None:
            self.send_response(200)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    root = f"http://127.0.0.1:{server.server_port}"
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], "mock-key")
    addresses = dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], root)
    return keys | addresses | {"OPENAI_BASE_URL": f"{root}/v1"}
