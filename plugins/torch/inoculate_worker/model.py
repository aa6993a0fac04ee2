"""A model of `transformers`, with a place for the weights that are trained."""

import re
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from .channel import BadInput, Json, show_progress
from .group import Group, local

ALL_WEIGHTS = "ALL_WEIGHTS"


def read_config(folder: str) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"{folder}: {error}") from error


def model_class(config: Any) -> Any:
    """The class that the model was saved from. Other tools expect its names in an adapter."""
    for mapping in (
        transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
    ):
        if type(config) in mapping and not config.is_encoder_decoder:
            return mapping[type(config)]
    raise BadInput(f"a model of the type `{config.model_type}` cannot continue a text")


def load_network(folder: str, **options: Any) -> Any:
    try:
        network, found = model_class(read_config(folder)).from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **options
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise BadInput(f"{folder}: {error}") from error
    # `transformers` would go on with random values.
    if missing := sorted(found["missing_keys"]):
        raise BadInput(f"{folder}: tensor `{missing[0]}` is missing")
    return network


def blocks(network: Any) -> tuple[str, nn.ModuleList]:
    """The blocks of the text model, and their name."""
    lists = [own for own in network.get_decoder().modules() if isinstance(own, nn.ModuleList)]
    return next((name, own) for name, own in network.named_modules() if own is lists[0])


def lora_targets(folder: str) -> Json:
    """The linear layers of all blocks. Experts and their routers are left as they are."""
    config = read_config(folder)
    with torch.device("meta"):
        prefix, layers = blocks(model_class(config)(config))
    # Mamba's kernels read this layer's weight themselves, and would pass an adapter by.
    left_out = r"\.experts\.|\.(gate|router)($|\.)|(mamba|mixer)\.out_proj"
    found = {
        name: [layer.out_features, layer.in_features]
        for name, layer in layers.named_modules()
        if isinstance(layer, nn.Linear) and not re.search(left_out, name)
    }
    kinds = sorted({re.escape(name.partition(".")[2]) for name in found})
    return {
        "pattern": rf"{re.escape(prefix)}\.\d+\.({'|'.join(kinds)})",
        "layers": [[f"{prefix}.{name}", shape] for name, shape in found.items()],
    }


def weight_scale(folder: str) -> float | None:
    """The root mean square of the matrices of the middle block, if they are stored as such."""
    middle = read_config(folder).get_text_config().num_hidden_layers // 2
    squares, count = 0.0, 0
    for path in Path(folder).glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            for name in file.offset_keys():
                if f".layers.{middle}." in name and not re.search("vis|audio|conv|scale", name):
                    matrix = file.get_tensor(name)
                    if matrix.ndim > 1 and matrix.is_floating_point() and matrix.itemsize > 1:
                        squares += float(matrix.float().square().sum())
                        count += matrix.numel()
    return (squares / count) ** 0.5 if count else None


class Model:
    """`adapter` is an `adapter_config.json`. With none, nothing is trained."""

    def __init__(self, group: Group, folder: str, quantize: str | None, adapter: Json | None):
        self.group, self.adapter = group, adapter
        self.is_whole = adapter is not None and adapter["peft_type"] == ALL_WEIGHTS
        self.network = self.load(folder, quantize).eval().requires_grad_(self.is_whole)
        prefix, self.blocks = blocks(self.network)
        self.drop_encoders(prefix)
        if adapter and not self.is_whole:
            try:
                settings = peft.PeftConfig.from_peft_type(**adapter | {"inference_mode": False})
                peft.get_peft_model(self.network, settings).eval()
            except (TypeError, ValueError) as error:
                raise BadInput(f"the adapter does not fit {folder}: {error}") from error
        for module in self.network.modules():
            # Otherwise it repacks its weights for a kernel that has no backward pass.
            module.training |= type(module).__module__.startswith("bitsandbytes")
        for module in [*self.blocks, self.network]:
            self.place(module)
        stem = "" if self.is_whole else "base_model.model."
        self.trained: dict[str, Tensor] = {
            stem + name.replace(".default", ""): weight
            for name, weight in self.network.named_parameters()
            if weight.requires_grad
        }
        # The values that were last put into `trained`.
        self.values: list[Tensor] | None = None

    def load(self, folder: str, quantize: str | None) -> Any:
        half = "auto" if self.is_whole else torch.bfloat16
        options: Json = {"dtype": half if self.group.is_half else torch.float32}
        self.is_quantized = bool(quantize) or hasattr(read_config(folder), "quantization_config")
        if self.is_quantized:
            if self.is_whole or self.group.size > 1:
                raise BadInput("a quantized model takes only a LoRA adapter, and one worker")
            options["device_map"] = {"": self.group.device}
        if quantize:
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=quantize == "Nf4",
                load_in_8bit=quantize == "Int8",
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=options["dtype"],
            )
        return load_network(folder, **options)

    def drop_encoders(self, blocks_name: str) -> None:
        """Frees what stands beside the text model, since no image or sound is ever read."""
        parent, _, text_model = blocks_name.rpartition(".")[0].rpartition(".")
        if parent and text_model in ("language_model", "text_model"):
            holder = self.network.get_submodule(parent)
            for name in [name for name, _ in holder.named_children() if name != text_model]:
                setattr(holder, name, None)

    def place(self, module: nn.Module) -> None:
        """One block at a time, so that no machine holds the whole model in f32."""
        for weight in module.parameters():
            if weight.requires_grad and weight.dtype != torch.float32:
                weight.data = weight.data.float()
        if self.group.size > 1:
            half = torch.bfloat16 if self.group.is_half else None
            policy = MixedPrecisionPolicy(param_dtype=half, reduce_dtype=torch.float32)
            fully_shard(module, mesh=self.group.mesh, mp_policy=policy)
        elif not self.is_quantized:
            module.to(self.group.device)
        show_progress()

    def use(self, values: list[Tensor]) -> None:
        # FSDP keeps the outermost weights gathered after a pass, and would not see the new ones.
        if self.group.size > 1:
            self.network.reshard()
        for weight, own in zip(self.trained.values(), values, strict=True):
            local(weight).copy_(own)
        self.values = values

    def recompute_activations(self, is_on: bool) -> None:
        if is_on and not self.network.is_activation_checkpointing:
            self.network.activation_checkpointing_enable({"use_reentrant": False})
        # Only the block itself is told that it trains, so that dropout stays off within it.
        for block in self.blocks:
            block.training = is_on

    def __call__(self, **inputs: Any) -> Any:
        with torch.autocast(self.group.device.type, torch.bfloat16, self.group.is_half):
            output = self.network(**inputs)
        show_progress()
        return output
