"""Lets TRL run where the packages that it loads data with are missing.

They are too large for the GPU kit to carry, and none of them takes part in a step.
"""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any


class Dataset(list[dict[str, Any]]):
    cache_files: tuple[()] = ()

    @classmethod
    def from_list(cls, rows: list[dict[str, Any]]) -> "Dataset":
        return cls(rows)


class StandIn(ModuleType):
    """A module in which every name is an empty class."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        kind = Dataset if name == "Dataset" else type(name, (), {})
        setattr(self, name, kind)
        return kind


def install() -> None:
    # Imported first, so that `transformers` itself knows that the packages are missing.
    from transformers import Trainer  # noqa: F401

    parts = {"datasets": [], "pandas": [], "pyarrow": ["compute", "parquet", "types"]}
    for package in [name for name in parts if importlib.util.find_spec(name) is None]:
        for name in [package, *(f"{package}.{part}" for part in parts[package])]:
            sys.modules[name] = module = StandIn(name)
            module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
            module.__path__ = []
