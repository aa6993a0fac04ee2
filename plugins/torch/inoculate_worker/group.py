"""The workers of one run. Each holds a shard of every weight, and takes a share of every batch."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, distribute_tensor

from .channel import BadInput


class Group:
    def __init__(self, device: str) -> None:
        self.rank, self.size = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE"))
        gpus, local = torch.cuda.device_count(), int(os.environ["LOCAL_RANK"])
        self.name = device if device != "auto" else "cuda" if gpus else "cpu"
        self.device = torch.device("cpu")
        self.is_half = self.name == "cpu-bf16"
        if self.name == "cuda":
            if (wanted := int(os.environ["LOCAL_WORLD_SIZE"])) > gpus:
                raise BadInput(f"{wanted} GPU(s) are wanted, and PyTorch finds {gpus}")
            self.device = torch.device("cuda", local)
            torch.cuda.set_device(self.device)
            self.is_half = torch.cuda.is_bf16_supported(including_emulation=False)
        if self.size > 1:
            dist.init_process_group(
                "nccl" if self.name == "cuda" else "gloo",
                init_method=os.environ.get("INOCULATE_RENDEZVOUS"),
                rank=self.rank,
                world_size=self.size,
            )
            self.mesh = init_device_mesh(self.device.type, (self.size,))
            # The others wait on this one for as long as episodes are played elsewhere.
            self.messages = dist.new_group(backend="gloo", timeout=timedelta(days=30))

    def share(self, line: str) -> str:
        """The first worker's line. It is empty once that worker has ended."""
        if self.size == 1:
            return line
        lines = [line]
        try:
            dist.broadcast_object_list(lines, src=0, group=self.messages)
        except RuntimeError:
            if self.rank == 0:
                raise
        return lines[0]

    def gather(self, own: Any) -> list[Any]:
        """What each worker has, by rank."""
        everyones = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(everyones, own, group=self.messages)
        return everyones

    def shard(self, whole: Tensor | None, like: Tensor) -> Tensor:
        """This worker's part of the first worker's tensor, on the host."""
        whole = torch.empty(like.shape) if whole is None else whole.float()
        if isinstance(like, DTensor):
            return local(distribute_tensor(whole.to(self.device), self.mesh, like.placements)).cpu()
        return whole.clone()

    def whole(self, part: Tensor, like: Tensor) -> Tensor:
        if isinstance(like, DTensor):
            part = DTensor.from_local(
                part.to(self.device),
                self.mesh,
                like.placements,
                shape=like.shape,
                stride=like.stride(),
            ).full_tensor()
        return part.cpu()


def local(tensor: Tensor) -> Tensor:
    """This worker's part of `tensor`. It shares its memory."""
    return (tensor.to_local() if isinstance(tensor, DTensor) else tensor).detach()
