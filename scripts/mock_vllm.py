"""A server with the routes of vLLM that training uses, which samples with `transformers` and `peft`."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import peft
import torch
from torch_models import load_model


@torch.no_grad()
def complete(model: Any, request: Any) -> Any:
    random = torch.Generator().manual_seed(request["seed"])
    tokens: list[int] = []
    log_probs = []
    while len(tokens) < request["max_tokens"] and not {*tokens} & {*request["stop_token_ids"]}:
        logits = model(input_ids=torch.tensor([request["prompt"] + tokens])).logits[0, -1]
        every = (logits / (request["temperature"] or 1)).log_softmax(-1)
        drawn = torch.multinomial(every.exp(), 1, generator=random)
        tokens.append(int(drawn if request["temperature"] else every.argmax()))
        log_probs.append(float(every[tokens[-1]]))
    return {"choices": [{"token_ids": tokens, "logprobs": {"token_logprobs": log_probs}}]}


@contextmanager
def serving(folder: Path, replays: bool = False) -> Iterator[str]:
    """Gives the address of a server for the model in `folder`.

    If it `replays`, a request that it has seen gets the recorded reply, whatever the adapter.
    """
    recorded: dict[str, Any] = {}
    adapted: dict[str, Any] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {}
            if self.path.endswith("/load_lora_adapter"):
                model = peft.PeftModel.from_pretrained(load_model(folder), request["lora_path"])
                adapted[request["lora_name"]] = model
            elif self.path.endswith("/unload_lora_adapter"):
                del adapted[request["lora_name"]]
            elif self.path.endswith("/completions"):
                model = adapted[request.pop("model")]
                if (key := json.dumps(request)) not in recorded or not replays:
                    recorded[key] = complete(model, request)
                answer = recorded[key]
            body = json.dumps(answer).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
