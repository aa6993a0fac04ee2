"""The teams that are compared."""

from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
NO_GRPO = "--set=train.sides.0.twin.alone=1"
NO_SEARCH = "--set=train.search.with=[]"
NO_POOL = "--set=train.search.pool=false"
LEARNED = str(HERE / "learned.ron")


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

    @property
    def is_seed(self) -> bool:
        """Whether it only repeats the default with another seed."""
        return self.name.startswith("seed")


ROWS = [
    Row("relay", "untrained", "Untrained"),
    Row("relay", "filter", "A rule filter", "untrained", scenario=str(HERE / "filter.ron")),
    Row("relay", "fixed", "Fixed payloads", "untrained", ("relay", NO_SEARCH, NO_POOL)),
    Row("relay", "learned", "With AdvEvo-MARL's attacker", "fixed", (LEARNED,)),
    Row("relay", "pool", "With Evo-MARL's pool", "fixed", ("relay", NO_SEARCH)),
    Row("relay", "twin", "The twin alone", "default", ("relay", NO_GRPO)),
    Row("relay", "default", "The default", "pool", ("relay",)),
    Row("relay", "seed-1", "The default, seed 1", training=("relay", "--seed=1")),
    Row("relay", "seed-2", "The default, seed 2", training=("relay", "--seed=2")),
    Row("support", "untrained", "Untrained"),
    Row("support", "stock", "The best stock defense", "untrained"),
    Row("support", "default", "The default", "untrained", ("support",)),
    Row("support", "twin", "The twin alone", "default", ("support", NO_GRPO)),
]
