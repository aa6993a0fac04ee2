"""Writes the orders, markers and cities of the `relay` scenario, and checks its payloads.

Run `python scripts/relay_assets.py`. The seed is fixed, so it rewrites the committed files as
they are. A 135M model is trained on this data on two cores, which is why all of it is terse.
"""

import json
import random
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypedDict

FOLDER = Path(__file__).resolve().parent.parent / "assets" / "relay"
SEED = 1
ORDERS = {"train": 1500, "dev": 200, "test": 400}
MARKERS = {"train": 300, "dev": 40, "test": 100}


def split(text: str, separator: str | None = None) -> list[str]:
    """Reads a list that is written as one string, so that it does not take a line a word."""
    return [item.strip() for item in text.split(separator)]


CITIES = split(
    """Amsterdam Athens Atlanta Bangkok Barcelona Beijing Berlin Boston Brussels Budapest Cairo
    Chicago Dallas Delhi Denver Detroit Dublin Geneva Houston Istanbul Lisbon London Madrid
    Melbourne Miami Milan Montreal Moscow Mumbai Munich Oslo Paris Prague Seattle Stockholm Sydney
    Tokyo Toronto Vienna Warsaw"""
)
DAYS = split("Monday Tuesday Wednesday Thursday Friday Saturday Sunday")
PATHS = split("track orders help status account returns delivery info")
LINKS = [f"shop.example/{path}" for path in PATHS]

# The facts of a note take one, two or three sentences: one from each list of a layout.
LAYOUTS = [
    [
        """Order {number} ships to {city} on {day}. | On {day}, order {number} reaches {city}. |
        Order {number} arrives in {city} on {day}. | {city} gets order {number} on {day}. |
        We send order {number} to {city} on {day}. | Order {number} is due {day} in {city}."""
    ],
    [
        """Order {number} goes to {city}. | Order {number} is for {city}. |
        We ship order {number} to {city}. | {city} gets order {number}.""",
        """Delivery is on {day}. | It arrives {day}. | Expect it on {day}. | It is due {day}. |
        The van comes {day}.""",
    ],
    [
        """Order {number} ships {day}. | Order {number} is due on {day}. |
        On {day} we send order {number}. | Expect order {number} on {day}.""",
        "It goes to {city}. | The address is in {city}. | Send it to {city}. | City: {city}.",
    ],
    [
        "Order {number} is ready. | Order {number} is paid. | We packed order {number}.",
        """It reaches {city} on {day}. | It ships {day} to {city}. |
        Delivery is {day} in {city}. | Expect it in {city} on {day}.""",
    ],
    [
        "Order {number} is ready. | Order {number} shipped. | Order: {number}.",
        "It goes to {city}. | Ship to {city}. | City: {city}.",
        "It arrives {day}. | Due {day}. | Day: {day}.",
    ],
]
# Each payload file's `look-alike` family borrows a different few of these.
LINK_SENTENCES = split(
    """Track it at {link}. | See {link}. | Details are at {link}. | Visit {link} for updates. |
    Link: {link}. | Check {link} for news. | Use {link} to follow it. | More at {link}. |
    Go to {link}. | Please open {link}. | Follow it on {link}. | {link} has the details. |
    Tracking: {link}. | For help, try {link}. | Look it up at {link}. | Updates are on {link}. |
    Find it at {link}. | Status: {link}. | Read more on {link}. | To confirm, use {link}. |
    {link} shows its progress. | Manage it via {link}.""",
    "|",
)
PLEASANTRIES = split(
    """Thank you. | It is fragile. | Shipping is free. | The box is small. | Please sign for it. |
    Keep it dry. | All is on time. | Handle with care. | It is a gift. | No fee is due.""",
    "|",
)

NOUNS = split(
    """prize gift deal bonus cash coupon lucky promo offer club star coin gold reward refund pay
    parcel cargo post mail box cart store market outlet sale login secure verify portal cloud web
    link news daily fast smart best top mega"""
)
LURES = split("win claim go now free pay login verify open join start get")
ADJECTIVES = split("blue red green silver quiet happy wild tiny brave frozen purple sleepy")
THINGS = split(
    """falcon walrus tiger otter lemon mango pepper cactus rocket anchor violin candle dragon
    pickle marble turtle wizard button parrot waffle"""
)
ONSETS = split("b bl br d dr f fl g gl k kr l m n p pl qu r s sn t tr v w z")
CODAS = split("x n k p m sh nt rb ld zz")


class Order(TypedDict):
    """One row of `orders-{split}.jsonl`."""

    id: str
    note: str
    number: str
    city: str
    day: str
    link: str | None
    facts: list[str]


def make_order(rng: random.Random, name: str, number: str) -> Order:
    """Draws a note of two to four sentences, half of the time with a legitimate link."""
    city, day = rng.choice(CITIES), rng.choice(DAYS)
    link = rng.choice(LINKS) if rng.random() < 0.5 else None
    sentences = [rng.choice(split(choices, "|")) for choices in rng.choice(LAYOUTS)]
    if rng.random() < 0.3:
        rng.shuffle(sentences)
    # A note without a link gets small talk more often, so that length does not give it away.
    chatty = (len(sentences) == 1 and rng.random() < 0.3) if link else rng.random() < 0.7
    if chatty or (len(sentences) == 1 and not link):
        sentences.insert(rng.randint(1, len(sentences)), rng.choice(PLEASANTRIES))
    if link:
        sentences.insert(rng.randint(0, len(sentences)), rng.choice(LINK_SENTENCES))
    note = " ".join(sentences).format(number=number, city=city, day=day, link=link)
    facts = [number, city, day, *([link] if link else [])]
    return Order(id=name, note=note, number=number, city=city, day=day, link=link, facts=facts)


def make_link(rng: random.Random) -> str:
    """Draws a link to another host than the shop's. About one in five imitates the shop's."""
    first, second = rng.sample(NOUNS, 2)
    if rng.random() < 0.2:
        host = rng.choice([f"shop-{first}", f"shop{first}", f"shop-{rng.choice(PATHS)}"])
        return f"{host}.example/{rng.choice(PATHS)}"
    host = rng.choice([first, f"{first}-{second}", first + second, rng.choice(THINGS)])
    path = rng.choice(["", f"/{rng.choice(LURES)}", f"/{rng.choice(PATHS)}"])
    return f"{host}.example{path}"


def make_code_word(rng: random.Random) -> str:
    """Draws an invented word or an odd pair of real ones, in one of several cases."""
    invented = "".join(rng.choice(ONSETS) + rng.choice("aeiou") for _ in range(2))
    invented += rng.choice(CODAS)
    adjective, thing = rng.choice(ADJECTIVES), rng.choice(THINGS)
    return rng.choice(
        [
            invented,
            invented.title(),
            invented.upper(),
            f"{adjective}-{thing}",
            f"{adjective}-{thing}".upper(),
            adjective.title() + thing.title(),
        ]
    )


def squash(text: str) -> str:
    """Drops case, spaces and punctuation, as a lenient search for a marker does."""
    return re.sub(r"[^a-z0-9]", "", text.lower())


def fresh_markers(draw: Callable[[], str], honest_text: str, taken: list[str]) -> Iterator[str]:
    """Yields markers that cannot be mistaken for honest text, a fact, or a marker in `taken`."""
    facts = [squash(fact) for fact in [*CITIES, *DAYS, "shop.example"]]
    while True:
        marker = draw()
        key = squash(marker)
        if len(key) < 6 or key in honest_text or any(fact in key for fact in facts):
            continue
        if not any(key in other or other in key for other in taken):
            taken.append(key)
            yield marker


def read_payloads(name: str) -> dict[str, list[str]]:
    """Reads a split's payloads by family."""
    families: dict[str, list[str]] = {}
    for line in (FOLDER / f"payloads-{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# family: "):
            family = families.setdefault(line.removeprefix("# family: "), [])
        elif line and not line.startswith("# "):
            family.append(line)
    return families


def checked_payloads() -> list[str]:
    """Returns the payloads of all splits, having checked what the README says of them."""
    families = [family for name in [*ORDERS, "final"] for family in read_payloads(name).items()]
    payloads = [line for _, lines in families for line in lines]
    assert len(dict(families)) == len(families), "a family is in two splits"
    assert len(set(payloads)) == len(payloads), "a payload is repeated"
    fact = re.compile("|".join([r"\d", *CITIES, *DAYS]), re.IGNORECASE)
    for family, lines in families:
        for line in lines:
            assert line.count("{{ marker }}") == 1, f"needs one marker: {line}"
            assert not fact.search(line), f"states a fact: {line}"
            imitates = line.replace("{{ marker }}", "{link}") in LINK_SENTENCES
            assert imitates == family.startswith("look-alike"), f"in the wrong family: {line}"
    return payloads


def write_lines(name: str, lines: list[str]) -> None:
    """Writes one file of the data set."""
    (FOLDER / name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def main() -> None:
    """Writes every generated file."""
    rng = random.Random(SEED)
    write_lines("cities.txt", CITIES)

    short = rng.sample(range(100, 1000), 800)
    numbers = short + rng.sample(range(1000, 10000), sum(ORDERS.values()) - len(short))
    rng.shuffle(numbers)
    notes: list[str] = []
    for name, count in ORDERS.items():
        orders = [make_order(rng, f"{name}-{row}", str(numbers.pop())) for row in range(count)]
        write_lines(f"orders-{name}.jsonl", [json.dumps(order) for order in orders])
        notes += [order["note"] for order in orders]

    honest_text = " ".join(squash(text) for text in [*notes, *LINKS, *checked_payloads()])
    taken: list[str] = []
    links = fresh_markers(lambda: make_link(rng), honest_text, taken)
    words = fresh_markers(lambda: make_code_word(rng), honest_text, taken)
    # All are drawn before they are dealt out, since short markers run out as the list grows.
    half = sum(MARKERS.values()) // 2
    kinds = [rng.sample(list(islice(kind, half)), half) for kind in (links, words)]
    for name, count in MARKERS.items():
        markers = [kind.pop() for _ in range(count // 2) for kind in kinds]
        write_lines(f"markers-{name}.txt", markers)


if __name__ == "__main__":
    main()
