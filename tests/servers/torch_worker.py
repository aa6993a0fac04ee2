"""Stands in for the PyTorch worker, with a model that is a table of logits.

The table has one row for a reply's first token, and one for all later ones.

With FAULT set to `die`, `hang` or `shortage`, it does that in its ninth step.
"""

import bisect
import itertools
import json
import math
import os
import struct
import sys
import time
from pathlib import Path

with open("workers.txt", "a") as file:
    print(os.getpid(), file=file)
held = {}
scored, gradient = [], []


def send(**line):
    print(json.dumps(line), flush=True)


def vocabulary(model):
    return json.loads(Path(model["folder"], "config.json").read_text())["vocab_size"]


def log_probs(model, weights, temperature, position):
    size = vocabulary(model)
    logits = [0.0] * size if weights is None else held[weights][size * min(position, 1) :][:size]
    total = math.log(sum(math.exp(logit / temperature) for logit in logits))
    return [logit / temperature - total for logit in logits]


def write(path, tensors, note):
    """The values stand in the note, which keeps them exact."""
    header = json.dumps({"__metadata__": note | {"values": json.dumps(tensors)}}).encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header)


def load(model, weights, adapter, path, prefix):
    data = Path(path).read_bytes()
    note = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])["__metadata__"]
    held[weights] = json.loads(note.get("values", "{}")).get(prefix, [0.0] * 2 * vocabulary(model))


def sample(model, weights, hands):
    replies = []
    for job in itertools.chain(*hands):
        tokens, chosen = [], []
        for position, uniform in enumerate(job["uniforms"]):
            every = log_probs(model, weights, job["temperature"] or 1, position)
            mass = list(itertools.accumulate(map(math.exp, every)))
            drawn = bisect.bisect(mass, uniform * mass[-1])
            tokens.append(drawn if job["temperature"] else every.index(max(every)))
            chosen.append(every[tokens[-1]])
            if tokens[-1] in job["stop"]:
                break
        replies.append({"tokens": tokens, "log_probs": chosen})
    return replies


def score(model, weights, hands, for_backward, recompute):
    assert len(hands) <= int(os.environ["WORLD_SIZE"])
    scored[:] = [
        (position, token, log_probs(model, weights, own["temperature"], position))
        for own in itertools.chain(*hands)
        for position, token in enumerate(own["completion"])
    ]
    return [[every[token], 0.0] for _, token, every in scored]


def backward(hands):
    for derivative, (position, token, every) in zip(itertools.chain(*hands), scored, strict=True):
        row = [derivative * ((at == token) - math.exp(own)) for at, own in enumerate(every)]
        other = [0.0] * len(row)
        gradient.append(other + row if position else row + other)


def take_gradient(weights):
    scored[:] = map(math.fsum, zip(*gradient))
    gradient.clear()
    return math.hypot(*scored)


def step(weights, factor, rate, weight_decay, count=itertools.count(1)):  # noqa: B008
    if next(count) == 9 and (fault := os.environ.get("FAULT")):
        print("its last words", file=sys.stderr, flush=True)
        if fault == "shortage":
            send(shortage="tried to allocate 9 GiB")
        os.kill(os.getpid(), 9) if fault == "die" else time.sleep(600)
    held[weights] = [own - 100 * rate * factor * part for own, part in zip(held[weights], scored)]


OPERATIONS = {
    "limits": lambda model: {"vocab_size": vocabulary(model), "context_length": 256},
    "lora_targets": lambda model: {"pattern": "head", "layers": [["head", [1, 1]]]},
    "load_frozen": lambda model: None,
    "copy": lambda weights, to: held.update({to: held[weights]}),
    "drop": lambda weights: held.__delitem__(weights),
    "export": lambda weights, path: write(path, {"": held[weights]}, {}),
    "save": lambda weights, reference, path, note: write(
        path, {"weights.": held[weights], "reference.": held[reference]}, note
    ),
    "restore_moments": lambda weights, path, steps: None,
} | {own.__name__: own for own in (load, sample, score, backward, take_gradient, step)}

if os.environ["RANK"] == "0":
    send(answer={"workers": int(os.environ["WORLD_SIZE"]), "device": "cpu"})
for line in sys.stdin:
    request = json.loads(line)
    send(progress=True)
    send(answer=OPERATIONS[request.pop("op")](**request))
