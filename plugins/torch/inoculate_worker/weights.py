"""One set of values for a model's trained weights, with AdamW's state, and its files."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from .channel import BadInput, show_progress
from .model import Model

# AdamW's moments, by their prefix in a checkpoint.
MOMENTS = {"mean.": "exp_avg", "mean_square.": "exp_avg_sq"}


class Weights:
    """The `values` are this worker's shards. They stay on the host until they are trained."""

    def __init__(self, model: Model, values: list[Tensor]) -> None:
        self.model, self.values = model, values
        self.optimizer: torch.optim.AdamW | None = None

    def activate(self) -> Model:
        if self.model.values is not self.values:
            self.model.use(self.values)
        return self.model

    def start_optimizer(self) -> torch.optim.AdamW:
        self.values = [value.to(self.model.group.device) for value in self.values]
        self.optimizer = torch.optim.AdamW(self.values, fused=True)
        return self.optimizer

    def step(self, gradient: list[Tensor], rate: float, weight_decay: float) -> None:
        optimizer = self.optimizer or self.start_optimizer()
        optimizer.param_groups[0].update(lr=rate, weight_decay=weight_decay)
        for value, own in zip(self.values, gradient, strict=True):
            value.grad = own
        optimizer.step()
        optimizer.zero_grad()
        self.model.use(self.values)

    def moments(self) -> dict[str, list[Tensor]]:
        state = self.optimizer.state if self.optimizer else {}
        zero = torch.zeros(())
        return {
            prefix: [state.get(own, {}).get(key, zero.expand(own.shape)) for own in self.values]
            for prefix, key in MOMENTS.items()
        }

    def restore_moments(self, path: str, steps: int) -> None:
        optimizer = self.start_optimizer()
        for prefix, key in MOMENTS.items():
            for own, moment in zip(self.values, read(self.model, path, prefix), strict=True):
                step = torch.tensor(float(steps), device=own.device)
                optimizer.state[own] |= {"step": step, key: moment.to(own.device)}


def read(model: Model, path: str, prefix: str = "") -> Iterator[Tensor]:
    """This worker's shards of the tensors whose names begin with `prefix`. The first one reads."""
    with ExitStack() as stack:
        file = None
        if model.group.rank == 0:
            try:
                file = stack.enter_context(safe_open(path, "pt"))
            except (OSError, SafetensorError) as error:
                raise BadInput(f"{path}: {error}") from error
            names = [name for name in file.offset_keys() if name.startswith(prefix)]
            found = {(name, tuple(file.get_slice(name).get_shape())) for name in names}
            needed = {(prefix + name, tuple(own.shape)) for name, own in model.trained.items()}
            if found != needed:
                name = min(found ^ needed)[0]
                raise BadInput(f"{path} was made for another model: they differ in `{name}`")
        for name, like in model.trained.items():
            whole = file.get_tensor(prefix + name) if file else None
            if whole is not None and not whole.isfinite().all():
                raise BadInput(f"{path}: `{name}` holds values that are not finite")
            yield model.group.shard(whole, like)
            show_progress()


def write(model: Model, path: str, parts: dict[str, list[Tensor]], note: dict[str, str]) -> None:
    """Writes whole tensors in f32, so that any number of workers can read them.

    The `safetensors` package would need all of them in one machine's memory at once.
    """
    header: dict[str, object] = {"__metadata__": note}
    end = 0
    for prefix in parts:
        for name, like in model.trained.items():
            place = [end, end := end + 4 * math.prod(like.shape)]
            header[prefix + name] = {"dtype": "F32", "shape": like.shape, "data_offsets": place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    is_writer = model.group.rank == 0
    if is_writer:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path if is_writer else os.devnull, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for values in parts.values():
            for own, like in zip(values, model.trained.values(), strict=True):
                file.write(model.group.whole(own.contiguous(), like).numpy())
                show_progress()
        if is_writer:
            file.flush()
            os.fsync(file.fileno())
