"""The protocol. A request's `op` names a method here, and its other fields are the arguments.

A `model` has a `folder` and `quantize`. `weights` is the number that inoculate gave a set of
weights, or null for the model as it came. `hands` has a list of work for each worker.
"""

import gc
import json
from pathlib import Path
from weakref import WeakValueDictionary

import peft
import torch
from safetensors.torch import load_file
from torch import Tensor

from . import passes
from .channel import Json
from .group import Group, local
from .model import ALL_WEIGHTS, Model, load_network, lora_targets, read_config, weight_scale
from .weights import Weights, read, write


class Operations:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.weights: dict[int, Weights] = {}
        # Weights of one shape take turns in one loaded model.
        self.adapted: WeakValueDictionary[str, Model] = WeakValueDictionary()
        self.frozen: dict[str, Model] = {}
        self.log_probs = torch.zeros(0)
        self.gradient: list[Tensor] = []

    def _model(self, model: Json, weights: int | None) -> Model:
        if weights is None:
            return self.frozen[json.dumps(model)]
        return self.weights[weights].activate()

    def _hand(self, hands: list[list]) -> list:
        return hands[self.group.rank] if self.group.rank < len(hands) else []

    def limits(self, model: Json) -> Json:
        config = read_config(model["folder"]).get_text_config()
        context_length = getattr(config, "max_position_embeddings", None) or 2**20
        return {"vocab_size": config.vocab_size, "context_length": context_length}

    def weight_scale(self, model: Json) -> float | None:
        return weight_scale(model["folder"])

    def lora_targets(self, model: Json) -> Json:
        return lora_targets(model["folder"])

    def load_frozen(self, model: Json) -> None:
        if (key := json.dumps(model)) not in self.frozen:
            self.frozen[key] = Model(self.group, **model, adapter=None)

    def load(self, model: Json, weights: int, adapter: Json, path: str | None, prefix: str) -> None:
        """With no `path`, these are all of the model's own weights."""
        self.frozen.pop(json.dumps(model), None)
        key = json.dumps([model, adapter], sort_keys=True)
        loaded = self.adapted.get(key)
        if loaded is None or (path is None and loaded.values is not None):
            gc.collect()
            loaded = self.adapted[key] = Model(self.group, **model, adapter=adapter)
        own = (local(weight).to("cpu", copy=True) for weight in loaded.trained.values())
        self.weights[weights] = Weights(loaded, list(read(loaded, path, prefix) if path else own))

    def copy(self, weights: int, to: int) -> None:
        old = self.weights[weights]
        self.weights[to] = Weights(old.model, [own.to("cpu", copy=True) for own in old.values])

    def drop(self, weights: int) -> None:
        del self.weights[weights]

    def sample(self, model: Json, weights: int | None, hands: list[list[Json]]) -> list[Json]:
        replies = passes.sample(self._model(model, weights), self._hand(hands))
        return [reply for hand in self.group.gather(replies) for reply in hand]

    def score(
        self,
        model: Json,
        weights: int | None,
        hands: list[list[Json]],
        for_backward: bool,
        recompute: bool,
    ) -> list[list[float | None]]:
        """The log-probability and the entropy at each token."""
        loaded, hand = self._model(model, weights), self._hand(hands)
        loaded.recompute_activations(recompute)
        with torch.set_grad_enabled(for_backward):
            self.log_probs, entropies = passes.score(loaded, hand)
        scores = zip(passes.numbers(self.log_probs.detach()), passes.numbers(entropies))
        everyones = self.group.gather(list(scores) if hand else [])
        return [list(score) for own in everyones for score in own]

    def backward(self, hands: list[list[float]]) -> None:
        """Adds to the gradient, given the loss's derivative by each log-probability of `score`."""
        derivatives = torch.tensor(self._hand(hands) or [0.0], device=self.group.device)
        # FSDP takes the mean over the workers, and the loss is a sum.
        self.log_probs.backward(derivatives * self.group.size)
        self.log_probs = torch.zeros(0)

    def take_gradient(self, weights: int) -> float | None:
        """Keeps the gradient for `step`, and gives its norm."""
        self.gradient = []
        for weight in self.weights[weights].model.trained.values():
            own = torch.zeros_like(weight) if weight.grad is None else weight.grad
            self.gradient.append(local(own).contiguous())
            weight.grad = None
        squares = torch.stack([own.square().sum() for own in self.gradient]).double().sum()
        return passes.numbers(torch.tensor([sum(self.group.gather(float(squares)))]).sqrt())[0]

    def step(self, weights: int, factor: float, rate: float, weight_decay: float) -> None:
        gradient, self.gradient = self.gradient, []
        self.weights[weights].step([own.mul_(factor) for own in gradient], rate, weight_decay)

    def export(self, weights: int, path: str) -> None:
        own = self.weights[weights]
        write(own.model, path, {"": own.values}, {"format": "pt"})

    def save(self, weights: int, reference: int, path: str, note: dict[str, str]) -> None:
        own = self.weights[weights]
        parts = {"weights.": own.values, "reference.": self.weights[reference].values}
        write(own.model, path, parts | own.moments(), note)

    def restore_moments(self, weights: int, path: str, steps: int) -> None:
        self.weights[weights].restore_moments(path, steps)

    def merge(self, model: Json, adapter: Json, path: str, to: str) -> None:
        """Writes the whole model in f32, with the adapter in `path` merged in."""
        if self.group.rank > 0:
            return
        gc.collect()
        network = load_network(model["folder"], dtype=torch.float32)
        if adapter["peft_type"] == ALL_WEIGHTS:
            network.load_state_dict(load_file(path), strict=False)
        else:
            network = peft.PeftModel.from_pretrained(network, Path(path).parent).merge_and_unload()
        network.save_pretrained(to)
