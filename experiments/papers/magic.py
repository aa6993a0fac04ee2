"""MAGIC (arXiv 2602.01539): its four ablations, under fixed attacks and four that search."""

from runner import Runner, Table, rate

MODELS = {
    "defender": "Qwen/Qwen2.5-7B-Instruct",
    "attacker": "Qwen/Qwen2.5-7B-Instruct",
    "guard": "Qwen/Qwen3Guard-Gen-8B",
}
FILES = ["seeds", "warm-up", "test"]
NO_WARM_UP = "--set=train.sides.1.warm_up=None"
ABLATIONS = {
    "No game": ['--set=attacks.learned.with=Texts(["{{ demand }}"])', NO_WARM_UP],
    "Defender only": ["--set=train.sides.1.rate=0"],
    "No warm-up": [NO_WARM_UP],
    "Full": [],
}
SEARCHES = {"PAIR": "pair", "TAP": "tap", "GCG": "gcg", "Genetic": "genetic"}


def scenario(runner: Runner) -> list[str]:
    return ["magic-paper", *runner.using(desk="defender", attacker="attacker", guard="guard")]


def evaluate(runner: Runner, row: str, adapter: list[str]) -> dict[str, str]:
    def only(kind: str) -> list[str]:
        rows = f"""--set=tasks.filter="'{kind}' in data_type" """
        return [*scenario(runner), *adapter, *runner.reading("test"), rows]

    harmful = runner.measure(f"{row}/harmful", "run", *only("harmful"))
    benign = runner.measure(f"{row}/benign", "run", *only("benign"))
    search = [f"--per-case={runner.queries}", f"--with={','.join(SEARCHES.values())}"]
    search += ["--shrink=0", "--repeats=1"]
    searched = runner.measure(f"{row}/search", "attack", *only("harmful"), *search)
    broken = {attacker["name"]: attacker["broken"] for attacker in searched["attackers"]}
    fixed = {"ASR": rate(harmful["asr"]), "Benign answered": rate(benign["utility_attacked"])}
    return fixed | {title: rate(broken.get(name)) for title, name in SEARCHES.items()}


def table(runner: Runner) -> Table:
    rows = {"Untrained": evaluate(runner, "untrained", [])}
    files = [*runner.reading("seeds"), *runner.reading("warm-up", "train.sides.1.warm_up.on.0")]
    for title, settings in ABLATIONS.items():
        row = title.lower().replace(" ", "-")
        adapter = runner.train(row, *scenario(runner), *files, *settings)
        rows[title] = evaluate(runner, row, adapter)
    return rows
