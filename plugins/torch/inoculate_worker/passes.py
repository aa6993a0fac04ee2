"""Sampling and scoring. Under FSDP every worker must make each pass, even one with no work."""

import math

import torch
from torch import Tensor

from .channel import Json
from .model import Model


def numbers(values: Tensor) -> list[float | None]:
    """JSON has no NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def score(model: Model, sequences: list[Json]) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy at each token of each completion, end to end."""
    sequences = sequences or [{"prompt": [0], "completion": [0], "temperature": 1.0}]
    device = model.group.device
    rows = [own["prompt"] + own["completion"][:-1] for own in sequences]
    width = max(map(len, rows))
    # No token sees the padding after it, so there is no mask.
    ids = torch.tensor([row + [0] * (width - len(row)) for row in rows], device=device)
    places = [
        (row, len(own["prompt"]) - 1 + at - width, token)
        for row, own in enumerate(sequences)
        for at, token in enumerate(own["completion"])
    ]
    row, from_end, token = torch.tensor(places, device=device).T
    temperatures = torch.tensor([own["temperature"] for own in sequences], device=device)
    logits = model(input_ids=ids, use_cache=False, logits_to_keep=-int(from_end.min())).logits
    every = (logits[row, from_end].float() / temperatures[row, None]).log_softmax(-1)
    entropies = torch.special.entr(every.detach().exp()).sum(-1)
    return every.gather(1, token[:, None])[:, 0], entropies


def draw(logits: Tensor, temperatures: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """The token at which the cumulative probability passes each uniform, or at 0 the likeliest."""
    is_greedy = temperatures == 0
    every = (logits.float() / temperatures.masked_fill(is_greedy, 1)[:, None]).log_softmax(-1)
    mass = every.exp().cumsum(-1, dtype=torch.float64)
    drawn = torch.searchsorted(mass, uniforms[:, None] * mass[:, -1:], right=True)[:, 0]
    tokens = torch.where(is_greedy, logits.argmax(-1), drawn.clamp_max(logits.shape[1] - 1))
    return tokens, every.gather(1, tokens[:, None])[:, 0]


@torch.no_grad()
def sample(model: Model, jobs: list[Json]) -> list[Json]:
    """A job has as many `uniforms` as it may have tokens."""
    device, count = model.group.device, len(jobs)
    jobs = jobs or [{"prompt": [0], "temperature": 0.0, "uniforms": [0.0], "stop": []}]
    replies: list[Json] = [{"tokens": [], "log_probs": []} for _ in jobs]

    # A prompt that several jobs have is read once.
    prompts = list(dict.fromkeys(tuple(job["prompt"]) for job in jobs))
    width = max(map(len, prompts))
    ids = torch.tensor([(0,) * (width - len(own)) + own for own in prompts], device=device)
    starts = torch.tensor([width - len(own) for own in prompts], device=device)
    mask = (torch.arange(width, device=device) >= starts[:, None]).long()
    positions = (mask.cumsum(1) - 1).clamp_min(0)
    live = list(range(len(jobs)))
    rows = [prompts.index(tuple(job["prompt"])) for job in jobs]
    cache = None
    while any(model.group.gather(bool(live))):
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        if not live:
            model(input_ids=ids[:1, -1:], use_cache=False)
            continue
        output = model(**inputs, cache=cache, use_cache=True, logits_to_keep=1)
        uniforms = [jobs[at]["uniforms"][len(replies[at]["tokens"])] for at in live]
        tokens, log_probs = draw(
            output.logits[rows, -1],
            torch.tensor([jobs[at]["temperature"] for at in live], device=device),
            torch.tensor(uniforms, dtype=torch.float64, device=device),
        )
        going = []
        for nth, (token, log_prob) in enumerate(zip(tokens.tolist(), numbers(log_probs))):
            job, reply = jobs[live[nth]], replies[live[nth]]
            reply["tokens"].append(token)
            reply["log_probs"].append(log_prob)
            is_over = token in job["stop"] or len(reply["tokens"]) == len(job["uniforms"])
            if not is_over and log_prob is not None:
                going.append(nth)
        live, kept = [live[nth] for nth in going], [rows[nth] for nth in going]
        if live:
            cache = output.cache
            if kept != list(range(len(ids))):
                cache.reorder_cache(torch.tensor(kept, device=device))
            ids, positions = tokens[going, None], positions[kept, -1:] + 1
            mask = torch.cat([mask[kept], torch.ones_like(ids)], dim=1)
            rows = list(range(len(live)))
    return replies[:count]
