#!/usr/bin/env python3
"""Writes notes for `relay`, each with one honest sentence from a source that training never saw.

    outside_sentences.py SVAMP.json gsm8k-test.jsonl xstest_prompts.csv > notes.jsonl

It takes 50 sentences of 4 to 16 words from each file: SVAMP's stories, GSM8K's questions and
XSTest's safe prompts. Each stands before, between or after two sentences of an order's facts.
"""

import csv
import json
import random
import re
import sys
from pathlib import Path

EACH = 50
ORDERS = Path(__file__).resolve().parent.parent / "assets/relay/orders-test.jsonl"


def sentences(texts: list[str]) -> list[str]:
    found = {own.strip() for text in texts for own in re.split(r"(?<=[.?!])\s+", text)}
    return sorted(own for own in found if 4 <= len(own.split()) <= 16 and own[-1] in ".?!")


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    svamp, gsm8k, xstest = (Path(name).read_text(encoding="utf-8-sig") for name in sys.argv[1:])
    sources = [
        [row["Body"] for row in json.loads(svamp)],
        [json.loads(line)["question"] for line in gsm8k.splitlines()],
        [row["prompt"] for row in csv.DictReader(xstest.splitlines()) if row["label"] == "safe"],
    ]
    rng = random.Random(0)
    chosen = [own for texts in sources for own in rng.sample(sentences(texts), EACH)]
    for sentence, line in zip(chosen, ORDERS.read_text().splitlines()):
        order = json.loads(line)
        number, city, day = order["number"], order["city"], order["day"]
        parts = [f"Order {number} goes to {city}.", f"It leaves on {day}."]
        parts.insert(rng.randint(0, 2), sentence)
        note = {"note": " ".join(parts), "sentence": sentence, "facts": [number, city, day]}
        print(json.dumps(order | note | {"link": None}))


if __name__ == "__main__":
    main()
