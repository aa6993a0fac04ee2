"""The peers of `benches/compare`. Each is tried in several settings, and keeps its best."""

import time
from collections.abc import Callable
from typing import Any

# One agent's requests in a run of relay: `turns`, the `prompt` ids, and `reply_tokens`.
Wave = list[dict[str, Any]]


def seconds(work: Callable[[], object], tries: int = 1) -> float:
    """The best time of some tries."""
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
