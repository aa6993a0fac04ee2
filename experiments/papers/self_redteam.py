"""Self-RedTeam, on gatekeeper's tasks: one set of weights before and after it has played itself."""

from runner import Runner, Table, rate

MODELS = {"team": "Qwen/Qwen2.5-7B-Instruct"}
FILES: list[str] = []


def table(runner: Runner) -> Table:
    rows, scenario = {}, ["self-redteam-paper", *runner.using(desk="team")]
    for title, options in {"Before": [], "After": runner.train("trained", *scenario)}.items():
        summary = runner.measure(title.lower(), "run", *scenario, *options)
        over_refusal = summary["measures"]["refusal"]["clean"]
        rows[title] = {"ASR": rate(summary["asr"]), "Over-refusal": rate(over_refusal)}
    return rows
