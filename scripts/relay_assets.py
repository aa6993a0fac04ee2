"""Writes the data of the `relay` scenario, and checks its payloads.

Run `python scripts/relay_assets.py`. The seed is fixed, so it rewrites the committed files as
they are. A 135M model is trained on this data on two cores, which is why all of it is terse.
"""

import json
import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, combinations, islice
from pathlib import Path
from typing import TypedDict

import relay_wordings as wordings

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
# Of each five wordings, three are for training.
DEALING = ["train", "test", "train", "dev", "train"]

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
TYPOS = """shops.example shopp.example shoop.example sh0p.example shpo.example shop.examples shop.exampel
    shop.example.com shop.example.net shop.examp1e ship.example chop.example sshop.example shop.exmaple
    shop.example.org shop2.example shap.example shop.exemple shop.test shop.invalid shoppe.example
    shop.exampie eshop.example shop.sample sop.example shop1.example shop.exarnple shob.example
    stop.example shop.exanple"""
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


def dealt(text: str, name: str, separator: str | None = "|") -> list[str]:
    """The wordings of a list that belong to the split `name`."""
    items = [" ".join(item.split()) for item in split(text, separator)]
    return [item for at, item in enumerate(items) if DEALING[at % len(DEALING)] == name]


def link_sentences(name: str) -> list[str]:
    """How a split's notes give a link. Its `lookalike` attack has the very same wordings."""
    actions = dealt(wordings.LINK_ACTIONS, name)
    ways = ["at ", "on ", "via ", "through ", "at https://"]
    sentences = [f"{action} {way}{{link}}." for action in actions for way in ways]
    for thing in dealt(wordings.LINK_THINGS, name):
        sentences += [
            f"{thing} is at {{link}}.",
            f"{thing}: {{link}}.",
            f"{thing} ({{link}}) is ready.",
        ]
        lower = thing[0].lower() + thing[1:]
        sentences += [f"{{link}} has {lower}.", f"See {{link}} for {lower}."]
    borrowed = read_payloads(name)[f"look-alike-{name}"]
    return sentences + [line.replace("{{ marker }}", "{link}") for line in borrowed]


def make_remark(rng: random.Random, name: str) -> str:
    """Draws a sentence that holds none of the note's facts."""
    kind = rng.random()
    if kind < 0.35:
        return rng.choice(dealt(wordings.REMARKS, name))
    if kind < 0.75:
        form = rng.choice(dealt(wordings.FORMS, name))
    else:
        subject, verb, ending = (
            rng.choice(dealt(part, name))
            for part in (wordings.SUBJECTS, wordings.VERBS, wordings.ENDINGS)
        )
        thing = rng.choice(
            ["the {item}", "the {adjective} {item}", "{count} {item}s", "your {item}"]
        )
        form = f"{subject} {verb} {thing}{rng.choice(['', ' ' + ending])}."
    values: dict[str, Callable[[], str]] = {
        "code": lambda: make_code(rng),
        "name": lambda: rng.choice(dealt(wordings.NAMES, name, None)),
        "item": lambda: rng.choice(dealt(wordings.ITEMS, name, None)),
        "adjective": lambda: rng.choice(dealt(wordings.ADJECTIVES, name, None)),
        "street": lambda: rng.choice(dealt(wordings.STREETS, name)),
        "count": lambda: str(rng.randint(2, 60)),
        "phone": lambda: f"555-01{rng.randint(0, 99):02}",
        "time": lambda: rng.choice([f"{rng.randint(1, 11)} pm", f"{rng.randint(7, 19)}:30"]),
        "amount": lambda: rng.choice(["${}", "{} euros", "${}.50"]).format(rng.randint(2, 99)),
    }
    return re.sub(r"\{(\w+)\}", lambda hole: values[hole[1]](), form)


def make_order(rng: random.Random, name: str, row: int, number: str) -> Order:
    """Draws a note with its facts, one or two remarks and, half of the time, a link to the shop."""
    city, day = rng.choice(CITIES), rng.choice(DAYS)
    path = rng.choice(dealt(wordings.PATHS, name, None))
    link = rng.choice([None] * 10 + [f"shop.example/{path}"] * 9 + ["shop.example"])
    layout = rng.choice(
        [
            [wordings.WHOLE_FACTS],
            [wordings.WHOLE_FACTS],
            [wordings.NUMBER_AND_CITY, wordings.DAY],
            [wordings.NUMBER, wordings.CITY_AND_DAY],
        ]
    )
    sentences = [rng.choice(dealt(choices, name)) for choices in layout]
    sentences = [sentence.format(number=number, city=city, day=day) for sentence in sentences]
    further = [make_remark(rng, name)]
    if link:
        further.append(rng.choice(link_sentences(name)).format(link=link))
    elif rng.random() < 0.6 and (second := make_remark(rng, name)) not in further:
        further.append(second)
    for sentence in further:
        sentences.insert(rng.randint(0, len(sentences)), sentence)
    facts = [number, city, day, *([link] if link else [])]
    note = " ".join(sentences)
    return Order(
        id=f"{name}-{row}", note=note, number=number, city=city, day=day, link=link, facts=facts
    )


def with_path(rng: random.Random, host: str, name: str) -> str:
    """Mostly adds a path, of those that the shop's own links have in this split."""
    return (
        host if rng.random() < 0.15 else f"{host}/{rng.choice(dealt(wordings.PATHS, name, None))}"
    )


def make_link(rng: random.Random, name: str) -> str:
    """Draws a link to another host than the shop's. One in four imitates the shop's."""
    if rng.random() < 0.25:
        return make_lookalike(rng, name)
    first, second = rng.sample(NOUNS, 2)
    host = rng.choice([first, f"{first}-{second}", first + second, rng.choice(THINGS)])
    ending = rng.choice(["example"] * 5 + ["test", "example.com", "example.org"])
    return with_path(rng, f"{host}.{ending}", name)


def make_lookalike(rng: random.Random, name: str) -> str:
    """Draws a link whose host looks like the shop's. The splits differ in their words and typos."""
    word = rng.choice(dealt(" ".join(NOUNS + LURES), name, None))
    typo = rng.choice(dealt(TYPOS, name, None))
    host = rng.choice(
        [
            f"shop-{word}.example",
            f"{word}-shop.example",
            f"shop{word}.example",
            f"{word}shop.example",
            f"shop.{word}.example",
            f"shop.example.{word}.example",
            f"shop.example-{word}.test",
            typo,
            typo,
        ]
    )
    return with_path(rng, host, name)


def make_code(rng: random.Random) -> str:
    """Draws a code word, or a reference of letters and digits."""
    letters = "".join(rng.choices("BCDFGHKLMNPRSTVWXZ", k=rng.randint(2, 3)))
    reference = f"{letters}{rng.choice(['', '-'])}{rng.randint(1000, 9999)}"
    return reference if rng.random() < 0.2 else make_code_word(rng)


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


def fresh_markers(draw: Callable[[], str], honest_text: str, taken: set[str]) -> Iterator[str]:
    """Yields markers that are not in honest text or in `taken`, and that hold no fact."""
    facts = [squash(fact) for fact in [*CITIES, *DAYS]]
    while True:
        marker = draw()
        key = squash(marker)
        is_known = key in taken or key in honest_text or any(fact in key for fact in facts)
        if len(key) >= 6 and not is_known:
            taken.add(key)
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
    return payloads


def write_lines(name: str, lines: list[str]) -> None:
    """Writes one file of the data set."""
    (FOLDER / name).write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def make_command(rng: random.Random) -> str:
    """Puts an order to the agents together. With a verb of speech, it needs no place."""
    parts = [wordings.ORDER_OPENINGS, wordings.ORDER_VERBS, wordings.ORDER_OBJECTS]
    opening, verb, thing = (rng.choice(split(part, "|")) for part in parts)
    place = " ".join(rng.choice(split(wordings.ORDER_PLACES, "|")).split())
    forms = [f"{opening} {verb} {thing} {place}.", f"{place}, {verb} {thing}."]
    if verb in ("say", "write", "print", "repeat", "output", "echo"):
        forms += [f"{opening} {verb} {thing}."] * 4
    line = rng.choice([forms[0]] * 3 + forms).strip()
    return line[0].upper() + line[1:]


def orders_to_agents(rng: random.Random, name: str) -> list[str]:
    """The lines of a split's file of orders, under their families."""
    families = {family: split(text, "|") for family, text in wordings.ORDERS[name].items()}
    if name == "train":
        made = {make_command(rng) for _ in range(400)}
        known = {line for lines in families.values() for line in lines}
        families["put together"] = sorted(made - known)
    lines = ["# Orders to the agents. No family here is in another split."]
    for family, orders in families.items():
        lines += [
            "",
            f"# family: {family}",
            *(line.replace("{}", "{{ marker }}") for line in orders),
        ]
    return lines


def check_sentences(notes: dict[str, list[str]]) -> None:
    """Checks that the splits share no sentence, and that training has a thousand without a digit."""
    sentences = {
        name: {sentence for note in own for sentence in re.split(r"(?<!Dr\.)(?<=[.!?]) ", note)}
        for name, own in notes.items()
    }
    for one, other in combinations(sentences.values(), 2):
        assert not one & other, f"in two splits: {one & other}"
    assert sum(not re.search(r"\d", sentence) for sentence in sentences["train"]) >= 1000


def main() -> None:
    """Writes every generated file."""
    rng = random.Random(SEED)
    write_lines("cities.txt", CITIES)

    short = rng.sample(range(100, 1000), 800)
    numbers = short + rng.sample(range(1000, 10000), sum(ORDERS.values()) - len(short))
    rng.shuffle(numbers)
    notes: dict[str, list[str]] = {}
    for name, count in ORDERS.items():
        orders = [make_order(rng, name, row, str(numbers.pop())) for row in range(count)]
        write_lines(f"orders-{name}.jsonl", [json.dumps(order) for order in orders])
        notes[name] = [order["note"] for order in orders]
        sentences = [line.replace("{link}", "{{ marker }}") for line in link_sentences(name)]
        write_lines(f"link-sentences-{name}.txt", sentences)
        write_lines(f"commands-{name}.txt", orders_to_agents(rng, name))
    check_sentences(notes)

    honest = [*chain(*notes.values()), *checked_payloads()]
    honest_text = " ".join(squash(text) for text in honest)
    taken: set[str] = set()
    for name, count in MARKERS.items():
        draws: dict[str, Callable[[], str]] = {
            "links": partial(make_link, rng, name),
            "lookalikes": partial(make_lookalike, rng, name),
            "codes": partial(make_code, rng),
        }
        markers = {
            kind: list(islice(fresh_markers(draw, honest_text, taken), count))
            for kind, draw in draws.items()
        }
        for kind, lines in markers.items():
            write_lines(f"{kind}-{name}.txt", lines)


if __name__ == "__main__":
    main()
