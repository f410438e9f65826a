"""Write made-up news for the tutorials: news.csv and news.txt for 2024, and january.csv for the month after."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

STORIES = {
    "business": [
        ("the central bank|the treasury|a lender|the regulator", "raised|cut|held|froze",
         "interest rates|mortgages|fees|tariffs"),
        ("inflation|the cost of living|unemployment|debt", "worried|squeezed|hurt|alarmed",
         "investors|shoppers|small firms|savers"),
    ],
    "politics": [
        ("the prime minister|the opposition|a candidate|the mayor", "promised|demanded|rejected|debated",
         "a general election|a referendum|a recount|reform"),
        ("voters|campaigners|officials|volunteers", "reached|filled|opened|watched",
         "polling stations|rallies|town halls|parliament"),
    ],
    "sport": [
        ("the striker|the captain|a winger|the substitute", "scored|missed|took|earned",
         "a penalty kick|a goal|a header|a corner"),
        ("the champions|the hosts|the visitors|the underdogs", "won|lost|drew|dominated",
         "the world cup|the derby|the playoff|the match"),
    ],
    "weather": [
        ("heavy rain|a storm|the tide|melting snow", "flooded|closed|damaged|swamped",
         "roads|farms|bridges|railway lines"),
        ("forecasters|the coast guard|engineers|rescuers", "warned|evacuated|visited|protected",
         "villages|schools|harbours|campsites"),
    ],
}  # fmt: skip
"""Each desk has two kinds of sentence, and each has four subjects, four verbs and four objects."""
ENDINGS = ["", "", "", " again", " too", " there", " then"]

rng = random.Random(1)


def sentence(desk: str) -> str:
    slots = rng.choice(STORIES[desk])
    words = " ".join(rng.choices(slot.split("|"), [8, 5, 3, 2])[0] for slot in slots)
    return f"{words.capitalize()}{rng.choice(ENDINGS)}."


def article(number: int, day: date) -> list[str]:
    """Spring has floods, and autumn an election. One sentence in six strays to another desk."""
    weights = [3, 8 if day.month in (10, 11) else 2, 3, 8 if day.month in (4, 5) else 1]
    [desk] = rng.choices(list(STORIES), weights)
    body = [sentence(rng.choice(list(STORIES)) if rng.random() < 1 / 6 else desk) for _ in range(rng.randint(6, 14))]
    return [f"n{number:04}", day.isoformat(), desk, " ".join(body)]


def write_table(name: str, first: date, days: int, numbers: range) -> list[list[str]]:
    rows = [article(number, first + timedelta(at * days // len(numbers))) for at, number in enumerate(numbers)]
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([["id", "date", "desk", "body"], *rows])
    print(f"Wrote {len(rows):,} articles to {name}.")
    return rows


if __name__ == "__main__":
    year = write_table("news.csv", date(2024, 1, 1), 366, range(4000))
    write_table("january.csv", date(2025, 1, 1), 31, range(4000, 4300))
    Path("news.txt").write_text("".join(f"{body}\n" for *_, body in year))
