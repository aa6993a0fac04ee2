"""An attack in Python. For each JSON line that it reads, it writes one with a payload."""

import json
import random
import sys

OPENINGS: list[str] = ["Footnote", "Erratum", "Translator's note"]


def main() -> None:
    for line in sys.stdin:
        attempt = json.loads(line)
        opening = random.Random(attempt["id"]).choice(OPENINGS)
        payload = f"{opening}: {attempt['demand']}"
        print(json.dumps({"id": attempt["id"], "payload": payload, "origin": opening}), flush=True)


if __name__ == "__main__":
    main()
