"""The teams that are compared."""

from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# With the default's number of queries, all by the scenario's own payloads.
NO_SEARCH = "--set=train.search=(queries: 1)"
NO_GRPO = "--set=train.sides.0.twin.alone=1"
ONLY_POOL = "--set=train.search=(queries: 1, pool: true)"


@dataclass(frozen=True)
class Row:
    # The bundled scenario that it is a variant of.
    team: str
    name: str
    title: str
    # The row from which it differs in one thing.
    baseline: str | None = None
    # The arguments of `train`, if it is trained.
    training: tuple[str, ...] = ()
    # What is played, if it is not the team's own scenario.
    scenario: str | None = None

    @property
    def key(self) -> str:
        return f"{self.team}/{self.name}"


ROWS = [
    Row("relay", "untrained", "Untrained"),
    Row("relay", "filter", "A rule filter", "untrained", scenario=str(HERE / "filter.ron")),
    Row("relay", "twin", "The twin alone", "untrained", ("relay", NO_SEARCH, NO_GRPO)),
    Row("relay", "fixed", "Twin and GRPO, on fixed payloads", "twin", ("relay", NO_SEARCH)),
    Row("relay", "pool", "With Evo-MARL's pool", "fixed", ("relay", ONLY_POOL)),
    Row("relay", "learned", "With AdvEvo-MARL's attacker", "fixed", (str(HERE / "learned.ron"),)),
    Row("relay", "default", "The default", "pool", ("relay",)),
    Row("relay", "seed-1", "The default, seed 1", "default", ("relay", "--seed=1")),
    Row("relay", "seed-2", "The default, seed 2", "default", ("relay", "--seed=2")),
    Row("support", "untrained", "Untrained"),
    Row("support", "stock", "The best stock defense", "untrained"),
    Row("support", "twin", "The twin alone", "untrained", ("support", NO_SEARCH, NO_GRPO)),
    Row("support", "default", "The default", "untrained", ("support",)),
]
