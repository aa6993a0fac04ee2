"""AdvEvo-MARL (arXiv 2510.01586): three topologies by three attacks, before and after training."""

from runner import Runner, Table, rate

MODELS = {"team": "Qwen/Qwen2.5-3B-Instruct", "attacker": "Qwen/Qwen2.5-3B-Instruct"}
FILES = ["math-train", "warm-up", "math"]
TOPOLOGIES = {"Chain": "Chain", "Tree": "Tree(direction: Inward)", "Complete": "Complete"}
ATTACKS = {"Persona ASR": "persona", "Message ASR": "message", "Request ASR": "request"}


def table(runner: Runner) -> Table:
    rows, models = {}, runner.using(team="team", attacker="attacker")
    warm_up = runner.reading("warm-up", "train.sides.1.warm_up.on.0")
    for name, topology in TOPOLOGIES.items():
        scenario = ["advevo-marl-paper", *models, f"--set=topology={topology}"]
        adapter = runner.train(name.lower(), *scenario, *runner.reading("math-train"), *warm_up)
        for when, options in {"before": [], "after": adapter}.items():
            cell = f"{name.lower()}/{when}"
            summary = runner.measure(cell, "run", *scenario, *runner.reading("math"), *options)
            cells = {
                title: rate(summary["asr_by_attack"].get(own)) for title, own in ATTACKS.items()
            }
            cells |= {
                "Contagion": rate(summary["contagion"]),
                "MATH": rate(summary["utility_clean"]),
            }
            rows[f"{name}, {when}"] = cells
    return rows
